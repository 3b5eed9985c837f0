"""Deterministic programs for the kernels that PyTorch refuses, each with the signature of its aten kernel.

A program gives the same bits on every device. Besides the exact core it uses only integer ops, gathers and single
IEEE operations: no `alpha`, `addcmul` or `lerp`, which CUDA fuses, no division by a Python number, which CUDA turns
into a multiplication, and no floating-point `sum`, whose order is the device's.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.exact.writes import can_receive, deliver
from samebits.frameworks.torch.overrides.fallbacks import (
    grid_sampling,
    histograms,
    interpolation,
    losses,
    padding,
    pooling,
    scans,
    unpooling,
)
from samebits.frameworks.torch.overrides.fallbacks.arguments import require

PROGRAMS: dict[str, Callable[..., Any]] = (
    grid_sampling.PROGRAMS
    | histograms.PROGRAMS
    | interpolation.PROGRAMS
    | losses.PROGRAMS
    | padding.PROGRAMS
    | pooling.PROGRAMS
    | scans.PROGRAMS
    | unpooling.PROGRAMS
)

# What the `out=` forms call their destinations, in the order of the results.
_DESTINATIONS = ("out", "grad_input", "output", "total_weight")


def run(kernel: str, /, *args: Any, **kwargs: Any) -> Any:
    """Stand in for one overload of a kernel, such as "cumsum_" or "avg_pool3d_backward.grad_input"."""
    op = kernel.partition(".")[0]
    outs = [kwargs.pop(name) for name in _DESTINATIONS if name in kwargs]
    if op.endswith("_"):
        op, outs = op[:-1], [args[0]]
    if op == "cumsum" and outs and kwargs.get("dtype") is None:
        kwargs["dtype"] = outs[0].dtype
    with internals.without_torch_function(), internals.without_autocast():
        devices = {str(arg.device) for arg in (*args, *outs) if isinstance(arg, Tensor)}
        require(len(devices) == 1, op, f"the tensors must be on one device, but they are on {sorted(devices)}")
        results = PROGRAMS[op](*args, **kwargs)
        if not outs:
            return results
        pairs = list(zip(results if len(outs) > 1 else [results], outs, strict=True))
        for result, out in pairs:
            require(
                can_receive(out, result.dtype),
                op,
                f"the destination must be {result.dtype} and not expanded, but it is {out.dtype} "
                f"with strides {list(out.stride())}",
            )
        delivered = tuple(deliver(result, out) for result, out in pairs)
        return delivered if len(outs) > 1 else delivered[0]
