"""Tests a device before its first use: our kernels, and those of PyTorch's own that `stock_kernels.py` relies on."""

import math
import threading
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.devices import backend_for
from samebits.frameworks.torch.overrides.portable import self_test
from samebits.frameworks.torch.overrides.portable.devices import current

if TYPE_CHECKING:
    from samebits.frameworks.torch.overrides.portable.devices.primitives import Primitives

_tested: "dict[torch.device, Primitives | None]" = {}
# The test's own ops come back here.
_under_test: "dict[torch.device, Primitives | None]" = {}
_lock = threading.RLock()


def primitives_for(device: torch.device) -> "Primitives | None":
    """None if our kernels cannot be used there. Every op that computes then runs on the CPU."""
    if device not in _tested:
        with _lock:
            if device in _under_test:
                return _under_test[device]
            if device not in _tested:
                _test(device)
    return _tested[device]


def _test(device: torch.device) -> None:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"portable mode tests {device} at its first use. Run the step once before capturing it.")
    _under_test[device] = None
    try:
        with internals.without_dispatch_modes(), internals.without_torch_function(), internals.without_autocast():
            if wrong := _wrong_stock_kernels(device):
                raise RuntimeError(
                    f"portable mode failed its self-test on {device}: PyTorch's own kernels there differ from the "
                    f"CPU's in {', '.join(wrong)}. Please report the GPU and PyTorch's version."
                )
            # It has warned if Triton does not work.
            _tested[device] = None if backend_for(device) in (None, CPU) else _with_right_bits(device)
    finally:
        del _under_test[device]


def _with_right_bits(device: torch.device) -> "Primitives | None":
    try:
        from samebits.frameworks.torch.overrides.portable.devices.primitives import Primitives

        _under_test[device] = primitives = Primitives(device)
        if not (wrong := current.call_with(primitives, self_test.wrong_primitives)):
            return primitives
        fault = f"give other bits for {', '.join(wrong)}"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        fault = f"failed with {type(error).__name__}: {error}"
    warnings.warn(
        f"samebits: portable mode's kernels for {device} {fault}. Its ops run on the CPU instead, which gives the same "
        "bits and is slow.",
        stacklevel=2,
    )
    return None


def _wrong_stock_kernels(device: torch.device) -> list[str]:
    """Try hard cases of each kind of kernel that could round or break a tie otherwise, and list those that do."""
    near_ties = [1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-30, 1 + 3 * 2**-8, 2**-25, 2**-140, 65520, 2.5, -0.5, 0.1]
    doubles = torch.tensor([*near_ties, -0.0, 0.0, -math.inf, 0.1, 2.5, 2.5, -0.0], dtype=torch.float64, device="cpu")
    ties = (torch.arange(2 * 3 * 9 * 9, device="cpu") * 7 // 5 % 3).float().view(2, 3, 9, 9)
    ties[0, 0, :4] = -math.inf
    ties[1, 2, 4, 3:5] = math.nan
    grad = doubles.float().repeat(10)[:150].view(2, 3, 5, 5).nan_to_num(neginf=1e8)
    here, there = (
        [
            (name, self_test.bytes_of(result))
            for name, result in _stock_calls(*(x.to(to) for x in (doubles, ties, grad)))
        ]
        for to in ("cpu", device)
    )
    return sorted({ours[0] for ours, theirs in zip(here, there, strict=True) if ours != theirs})


def _stock_calls(doubles: Tensor, ties: Tensor, grad: Tensor) -> Iterator[tuple[str, Tensor]]:
    def stock(op: str, *args: object, **kwargs: object) -> Any:
        return internals.call_backend(internals.operator_named(op), [ties], args, kwargs)

    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        yield from (("casts", x) for x in (doubles.to(dtype), doubles.float().to(dtype).double()))
        yield "comparisons", (doubles.to(dtype) == 0.1) | (doubles.to(dtype) > 0)
    yield from (("rounding", x) for x in (doubles.float().round(), doubles.float().floor(), doubles.float().ceil()))
    yield from (("ties", x) for x in (ties.argmax(-1), ties.flatten(1).argmin(1), ties.max(2).indices))
    yield "ties", stock("aten::sort.stable", ties, stable=True)[1]
    window = [3, 3], [2, 2], [1, 1], [1, 1], False
    places = stock("aten::max_pool2d_with_indices", ties, *window)[1]
    yield "max pooling", places
    yield "max pooling", stock("aten::max_pool2d_with_indices_backward", grad, ties, *window, places)
