"""Which backend a tensor gets. A device gets the Triton kernels only once they have given the CPU's bits there."""

import os
import threading
import warnings

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.triton_needs import describe_failure, find_lack
from samebits.kernels.reductions import Reduce

VARIABLE = "SAMEBITS_KERNELS"

_checked: dict[torch.device, Backend | None] = {}
_lock = threading.RLock()


def is_triton_forced() -> bool:
    """Whether the user has asked for the Triton kernels on CPU tensors too."""
    choice = os.environ.get(VARIABLE, "")
    if choice not in ("", "auto", "triton"):
        raise ValueError(f"{VARIABLE} must be 'triton' or 'auto', but it is {choice!r}")
    return choice == "triton"


def backend_for(device: torch.device) -> Backend | None:
    """The backend for a device's tensors, or None if PyTorch's own kernels must do there."""
    if not is_triton_forced() and device.type != "cuda":
        return CPU if device.type == "cpu" else None
    if device not in _checked:
        # The check must wait for the device, which would spoil a graph's capture.
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"samebits checks its kernels at their first use on {device}, which cannot be done while a CUDA graph "
                "is captured. Run the step once before capturing it, as PyTorch advises."
            )
        with _lock:
            if device not in _checked:
                _check(device)
    return _checked[device]


def reduce_now(
    base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool = False
) -> Tensor:
    """`Backend.reduce` on any device. With `trusted`, no id is too large, so a GPU need not be waited for."""
    return (backend_for(src.device) or CPU).reduce(base, ids, src, segments, how, trusted)


def _check(device: torch.device) -> None:
    try:
        from samebits.frameworks.torch.backends.triton import TRITON
        from samebits.kernels.triton.self_check import find_fault

        fault = find_lack(device) or find_fault(device)
    except torch.OutOfMemoryError:
        # It says nothing of the kernels, and a verdict that depended on free memory would not repeat.
        raise
    except Exception as error:
        fault = describe_failure(error)
    is_cpu = device.type == "cpu"
    _checked[device] = TRITON if fault is None else CPU if is_cpu else None
    if fault is not None:
        instead = (
            "The CPU's own exact kernels run instead. Triton runs on a CPU only with TRITON_INTERPRET=1."
            if is_cpu
            else "PyTorch's own deterministic kernels stay in place, whose bits differ from the CPU's, "
            "and samebits.ops computes on the CPU."
        )
        warnings.warn(
            f"samebits: the Triton kernels are not used on {device}, because {fault}. {instead}", stacklevel=2
        )
