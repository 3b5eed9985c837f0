"""Defining and launching kernels, and the scratch memory that they work in."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from samebits.kernels.cpu.arithmetic import in_ieee_mode
from samebits.kernels.triton import internals
from samebits.kernels.triton.arguments import Arguments

# Whether Triton's interpreter runs the kernels. Any function will do to find out.
INTERPRETED = not isinstance(triton.jit(in_ieee_mode), triton.JITFunction)

# The elements that one program takes: four for each of its 128 threads. The interpreter pays by the program.
TILE = 4096 if INTERPRETED else 512

# A fused product would round once less.
OPTIONS = {"enable_fp_fusion": False}

_RAW_TYPES = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# The interpreter patches Triton's modules while it runs.
_interpreter = threading.RLock()

# A kernel's integers are annotated `tl.int64` or, in quotes, with this: never `int`, which Triton cuts to 32 bits.
# A kernel is compiled again for an extent that is 1 or a multiple of 16, and gains by it.
Extent = int


def inlined(function: Callable[..., object]) -> Any:
    """Mark a function as one that kernels call."""
    jitted = triton.jit(function)
    return internals.without_repatching(jitted) if INTERPRETED else jitted


class Kernel:
    """A Triton kernel that takes its arguments by name, from one mapping that the kernels of a call share."""

    def __init__(self, function: Callable[..., None]) -> None:
        parameters = inspect.signature(function).parameters
        self.name, self._names = function.__name__, list(parameters)
        counts = [name for name, p in parameters.items() if p.annotation is tl.int64]
        self.jitted = triton.jit(function, do_not_specialize=counts)

    def __call__(self, programs: int, arguments: Mapping[str, object], **more: object) -> None:
        """Launch this many programs. `more` adds to `arguments`, or overrules them."""
        self.run(programs, [more[name] if name in more else arguments[name] for name in self._names])

    def run(self, programs: int, values: list[Any]) -> None:
        """Launch with the values in the parameters' order. The first is a tensor, on the device to launch on."""
        if INTERPRETED:
            with _interpreter:
                in_ieee_mode(lambda: self.jitted[programs,](*values))
        else:
            # Triton launches on the current device, whatever the tensors are on.
            with torch.cuda.device(values[0].get_device()):
                self.jitted[programs,](*values, **OPTIONS)


def blocks(count: int, size: int) -> int:
    """How many blocks of `size` it takes to hold `count`."""
    return -(-count // size)


def power_of_two_from(count: int) -> int:
    """The least power of two that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


def tiling(width: int) -> Arguments:
    """How a program's tile is laid over a matrix."""
    columns = min(power_of_two_from(width), 128, TILE)
    return {"width": width, "TILE": TILE, "LINES": TILE // columns, "COLUMNS": columns}


def tiles(lines: int, arguments: Arguments) -> int:
    """How many programs it takes to cover a matrix with this many lines, as `tiling` has laid them."""
    return blocks(lines, arguments["LINES"]) * blocks(arguments["width"], arguments["COLUMNS"])


def raw(tensor: Tensor) -> Tensor:
    """The same memory as signed integers. Kernels take every real type so, and never trust a cast of 16-bit floats."""
    return tensor.view(_RAW_TYPES[tensor.itemsize])


def zeros(device: torch.device, *sizes: int) -> tuple[Tensor, ...]:
    """int64 vectors, cleared by one launch. Each is padded to start at a multiple of 16 bytes."""
    padded = [size + size % 2 for size in sizes]
    return torch.zeros(sum(padded), dtype=torch.int64, device=device).split_with_sizes(padded)


def scratch(device: torch.device, size: int) -> Tensor:
    """An int64 vector, without the fill that PyTorch's deterministic switch gives `empty`."""
    if not torch.are_deterministic_algorithms_enabled():
        return torch.empty(size, dtype=torch.int64, device=device)
    return torch.empty(0, dtype=torch.int64, device=device).set_(torch.UntypedStorage(8 * size, device=device))


def new_tensor(
    device: torch.device, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None
) -> Tensor:
    """A tensor that is not filled. `order` lists its axes from the outermost in memory."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], step = step, step * max(shape[axis], 1)
    return internals.unfilled(device, tuple(shape), tuple(strides), dtype)


def is_capturing(tensor: Tensor) -> bool:
    """Whether launches are being recorded into a CUDA graph, in which the host cannot wait for the device."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()
