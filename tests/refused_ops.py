"""Calls that reach the kernels that PyTorch refuses on CUDA, for the CPU's tests and the GPU's."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from samebits.frameworks.torch.overrides.fallbacks import FALLBACKS
from samebits.frameworks.torch.overrides.forms import forms_of, kernel_for

aten = torch.ops.aten


def noise(shape, seed=0) -> Tensor:
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


class Case(NamedTuple):
    function: Callable[..., Tensor]
    shapes: tuple[tuple[int, ...], ...]

    def inputs(self, device="cpu", dtype=torch.float32) -> list[Tensor]:
        return [noise(shape, seed).to(dtype).to(device).requires_grad_() for seed, shape in enumerate(self.shapes)]

    def outcome(self, inputs, change=lambda cotangent: cotangent) -> tuple[Tensor, ...]:
        """The result, and its gradients if it has any."""
        result = self.function(*inputs)
        if not result.requires_grad:
            return (result,)
        cotangent = change(noise(result.shape, 99).to(result.dtype).to(result.device))
        return result.detach(), *torch.autograd.grad(result, inputs, cotangent)

    def __call__(self, device="cpu", dtype=torch.float32) -> tuple[Tensor, ...]:
        return self.outcome(self.inputs(device, dtype))


def case(function, *shapes, **options) -> Case:
    return Case(partial(function, **options), shapes)


def fractional(x, pool, rank, output_size):
    samples = noise((math.prod(x.shape[: -rank - 1]), x.shape[-rank - 1], rank)).sigmoid() * 0.9
    return pool(x, 3, output_size, _random_samples=samples.to(x))


def unpool(x, rank):
    """Of windows that do not overlap, so that PyTorch's own result is defined."""
    pooled, indices = getattr(aten, f"max_pool{rank}d_with_indices")(x, [2] * rank)
    return getattr(F, f"max_unpool{rank}d")(pooled, indices, 2, output_size=x.shape[-rank:])


def nll_loss(x, weighted=False, **options):
    target = (noise((len(x), *x.shape[2:])).abs() * 100).long() % x.shape[1]
    weight = (noise(x.shape[1]).abs() + 0.5).to(x) if weighted else None
    return F.nll_loss(x, target.to(x.device), weight, **options)


def cumsum_of_complex(x):
    wide = x if x.itemsize > 2 else x.float()
    return torch.view_as_real(torch.complex(wide, wide.flip(0)).cumsum(1)).to(x.dtype)


LINE, IMAGE, VOLUME = (2, 3, 7), (2, 3, 7, 5), (2, 2, 5, 4, 6)

CASES: dict[str, Case] = {
    "adaptive_avg_pool1d": case(F.adaptive_avg_pool1d, LINE, output_size=3),
    "adaptive_avg_pool2d": case(F.adaptive_avg_pool2d, IMAGE, output_size=(3, 8)),
    "adaptive_avg_pool2d unbatched": case(F.adaptive_avg_pool2d, (3, 6, 8), output_size=(3, 2)),
    "adaptive_avg_pool3d": case(F.adaptive_avg_pool3d, VOLUME, output_size=(3, 5, 4)),
    "adaptive_max_pool2d": case(F.adaptive_max_pool2d, IMAGE, output_size=(4, 8)),
    "adaptive_max_pool3d": case(F.adaptive_max_pool3d, VOLUME, output_size=(3, 5, 4)),
    "adaptive_max_pool3d unbatched": case(F.adaptive_max_pool3d, VOLUME[1:], output_size=3),
    "avg_pool3d": case(F.avg_pool3d, VOLUME, kernel_size=3, stride=(1, 2, 2), padding=1, ceil_mode=True),
    "avg_pool3d without padding": case(
        F.avg_pool3d, VOLUME, kernel_size=(2, 3, 4), stride=2, padding=1, ceil_mode=True, count_include_pad=False
    ),
    "avg_pool3d with a divisor": case(F.avg_pool3d, VOLUME[1:], kernel_size=2, divisor_override=3),
    "max_pool3d": case(F.max_pool3d, VOLUME, kernel_size=3, stride=1, padding=1, dilation=(2, 1, 1)),
    "fractional_max_pool2d": case(fractional, IMAGE, pool=F.fractional_max_pool2d, rank=2, output_size=(4, 2)),
    "fractional_max_pool3d": case(fractional, (2, 2, 6, 5, 6), pool=F.fractional_max_pool3d, rank=3, output_size=2),
    "max_unpool2d": case(unpool, IMAGE, rank=2),
    "max_unpool3d": case(unpool, VOLUME, rank=3),
    "linear": case(F.interpolate, LINE, scale_factor=1.7, mode="linear"),
    "linear to one": case(F.interpolate, LINE, size=1, mode="linear", align_corners=True),
    "bilinear": case(F.interpolate, IMAGE, size=(4, 9), mode="bilinear"),
    "bicubic": case(F.interpolate, IMAGE, scale_factor=(0.6, 2.3), mode="bicubic"),
    "bicubic aligned": case(F.interpolate, IMAGE, size=(7, 12), mode="bicubic", align_corners=True),
    "trilinear": case(F.interpolate, VOLUME, size=(7, 4, 3), mode="trilinear", align_corners=True),
    # On CUDA, `F.interpolate` goes round these two kernels when PyTorch's switch is on.
    "bilinear kernel": case(lambda x: aten.upsample_bilinear2d(x, [11, 3], True), IMAGE),
    "trilinear kernel": case(lambda x: aten.upsample_trilinear3d(x, [3, 9, 7], False), VOLUME),
    "bilinear antialiased": case(F.interpolate, IMAGE, size=(3, 8), mode="bilinear", antialias=True),
    "bicubic antialiased": case(F.interpolate, (2, 2, 13, 5), scale_factor=(0.3, 1.5), mode="bicubic", antialias=True),
    **{
        f"{kind}_pad{len(pad) // 2}d {pad}": case(
            getattr(aten, f"{kind}_pad{len(pad) // 2}d"), shape, padding=list(pad)
        )
        for kind in ("reflection", "replication")
        for shape, pad in (
            (LINE, (6, 3)),
            (LINE[1:], (-2, 4)),
            (IMAGE, (4, 2, 3, -1)),
            (VOLUME, (1, 2, -1, 3, 4, 0)),
        )
    },
    **{
        f"grid_sample {len(shapes[0]) - 2}d {mode} {padding}{' aligned' * aligned}": case(
            F.grid_sample, *shapes, mode=mode, padding_mode=padding, align_corners=aligned
        )
        for shapes, modes in (
            ((IMAGE, (2, 4, 6, 2)), ("bilinear", "nearest", "bicubic")),
            ((VOLUME, (2, 3, 2, 4, 3)), ("bilinear", "nearest")),
        )
        for mode, padding, aligned in itertools.product(modes, ("zeros", "border", "reflection"), (False, True))
    },
    "nll_loss": case(nll_loss, IMAGE),
    "nll_loss weighted": case(nll_loss, IMAGE, weighted=True, ignore_index=1),
    "nll_loss sum": case(nll_loss, VOLUME, weighted=True, reduction="sum"),
    "histc": case(lambda x: torch.histc(x.detach(), 7, -1, 1.5), IMAGE),
    "histc of the data's range": case(lambda x: torch.histc(x.detach()), VOLUME),
    "cumsum": case(torch.cumsum, (3, 37, 2), dim=1),
    "cumsum in place": case(lambda x: x.clone().cumsum_(-1), (2, 16)),
    "cumsum complex": case(cumsum_of_complex, (3, 11)),
}


# Each overload that has a fallback, with its record and its form.
OVERLOADS = {form.overload: (fallback, form) for fallback in FALLBACKS for form in forms_of(fallback.op)}


def run_fallback(overload, /, *args, **kwargs):
    """Call a fallback directly, on any device and whether or not PyTorch's kernel would refuse."""
    return kernel_for(*OVERLOADS[overload])(*args, **kwargs)


def kernel_calls(action: Callable[[], object]) -> list[tuple[str, tuple, dict]]:
    """The calls that `action` makes to kernels that have a fallback, as `run_fallback` takes them."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            name = func.name().removeprefix("aten::")
            if name in OVERLOADS:
                calls.append((name, copied(args), kwargs or {}))
            return func(*args, **kwargs or {})

    with Recorder():
        action()
    return calls


def copied(args, device="cpu"):
    return tree_map_only(Tensor, lambda x: x.detach().to(device, copy=True), args)


def as_bytes(results) -> list[bytes]:
    tensors = (x.detach().cpu().contiguous().flatten() for x in tree_leaves(results) if x is not None)
    return [bytes(x.clone().view(torch.uint8).numpy()) if x.numel() else b"" for x in tensors]
