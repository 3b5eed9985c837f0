"""Deterministic fallbacks for the kernels that PyTorch refuses, each with the signature of its aten kernel.

A fallback gives the same bits on every device. Besides the exact kernels it uses only integer ops, gathers and single
IEEE operations: no `alpha`, `addcmul` or `lerp`, which CUDA fuses, no division by a Python number, which CUDA turns
into a multiplication, and no floating-point `sum`, whose order is the device's.

It runs whatever `allow` and `on_nondeterministic` say: they decide what is refused, and change no bits.
"""

import pkgutil
from functools import partial
from typing import Any

from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.override import Override, Result, When


def _fallback(
    op: str, function: str, *, when: When = When.REFUSED, keys: tuple[str, ...] = ("CUDA",), **fixed: object
) -> Override:
    """The record for "module:function" of this package, which gets the op's arguments and the keywords `fixed`."""
    return Override(op, partial(_run, op.partition(".")[0], function, fixed), when, keys, takes_backend=False)


def _run(op: str, function: str, fixed: dict[str, object], /, *args: Any, **kwargs: Any) -> Result:
    devices = sorted({str(arg.device) for arg in args if isinstance(arg, Tensor)})
    if len(devices) != 1:
        raise RuntimeError(f"{op}: the tensors must be on one device, but they are on {devices}")
    # Most runs need no fallback, and should not wait for their import.
    kernel = pkgutil.resolve_name(f"{__name__}.{function}")
    with internals.without_autocast():
        result: Result = kernel(*args, **kwargs, **fixed)
    return result


def _max_pooling(op: str, rank: int, keeps_layout: bool, when: When = When.REFUSED) -> Override:
    return _fallback(op, "pooling:max_backward", when=when, name=op, rank=rank, keeps_layout=keeps_layout)


def _interpolation(op: str, rank: int, kind: str, keeps_layout: bool) -> Override:
    return _fallback(op, "interpolation:interpolate_backward", name=op, rank=rank, kind=kind, keeps_layout=keeps_layout)


FALLBACKS = (
    _fallback("max_unpool2d", "unpooling:max_unpool2d", keys=("CPU", "CUDA")),
    _fallback("max_unpool3d", "unpooling:max_unpool3d", keys=("CPU", "CUDA")),
    _fallback("_adaptive_avg_pool2d_backward", "pooling:adaptive_average_backward", rank=2),
    _fallback("_adaptive_avg_pool3d_backward", "pooling:adaptive_average_backward", rank=3),
    _fallback("adaptive_avg_pool3d_backward.grad_input", "pooling:adaptive_average_backward", rank=3),
    _fallback("avg_pool3d_backward", "pooling:avg_pool3d_backward"),
    _max_pooling("adaptive_max_pool2d_backward", 2, keeps_layout=True),
    _max_pooling("adaptive_max_pool3d_backward", 3, keeps_layout=False, when=When.SWITCH_ON),
    _max_pooling("max_pool3d_with_indices_backward", 3, keeps_layout=True),
    _max_pooling("fractional_max_pool2d_backward", 2, keeps_layout=False),
    _max_pooling("fractional_max_pool3d_backward", 3, keeps_layout=False),
    *(
        _fallback(f"{kind}_pad{rank}d_backward", "padding:pad_backward", kind=kind, rank=rank)
        for kind in ("reflection", "replication")
        for rank in (1, 2, 3)
    ),
    _interpolation("upsample_linear1d_backward", 1, "linear", keeps_layout=False),
    _interpolation("upsample_bilinear2d_backward", 2, "linear", keeps_layout=True),
    _interpolation("upsample_trilinear3d_backward", 3, "linear", keeps_layout=True),
    _interpolation("upsample_bicubic2d_backward", 2, "cubic", keeps_layout=False),
    _interpolation("_upsample_bilinear2d_aa_backward", 2, "antialiased linear", keeps_layout=True),
    _interpolation("_upsample_bicubic2d_aa_backward", 2, "antialiased cubic", keeps_layout=False),
    _fallback("grid_sampler_2d_backward", "grid_sampling:grid_sample_backward", rank=2),
    _fallback("grid_sampler_3d_backward", "grid_sampling:grid_sample_backward", rank=3),
    # `grid_sample` goes to cuDNN when it is bilinear, padded with zeros, and aligns corners.
    _fallback("cudnn_grid_sampler_backward", "grid_sampling:cudnn_grid_sample_backward", when=When.SWITCH_ON),
    _fallback("nll_loss2d_forward", "losses:nll_loss2d_forward"),
    _fallback("histc", "histograms:histc"),
    _fallback("cumsum", "scans:cumsum"),
)
