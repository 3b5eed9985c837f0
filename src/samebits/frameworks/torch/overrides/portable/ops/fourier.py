"""The three transforms from which PyTorch composes `torch.fft`, `stft` and `istft`. They take one axis at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core, lines
from samebits.frameworks.torch.overrides.portable.lines import Lines
from samebits.frameworks.torch.overrides.portable.records import covers_complex
from samebits.frameworks.torch.overrides.portable.roots import FORWARD, INVERSE

# A transform of several calls takes so many numbers for each thread at a time, to keep them in the cache.
_BLOCK, _FEWEST_LINES = 32768, 16
# It reads the first lines and writes the second, times a scale.
Pass = Callable[[Lines, Lines, float], object]
# A size, and its strides in the source and the target.
Axis = tuple[int, int, int]


def _blocks(axes: list[Axis], most: int, source: int = 0, target: int = 0) -> Iterator[tuple[int, int, list[Axis]]]:
    """The two offsets and the axes of blocks of at most `most` lines."""
    count = math.prod([axis[0] for axis in axes])
    if count <= most:
        yield source, target, axes
        return
    (size, down, across), *inner = sorted(axes, key=lambda axis: -axis[1])
    step = max(most * size // count, 1)
    for first in range(0, size, step):
        own = [(min(step, size - first), down, across)] if min(step, size - first) > 1 else []
        yield from _blocks(own + inner, most, source + first * down, target + first * across)


def _along(axis: int, run: Pass, x: Tensor, out: Tensor, scale: float) -> None:
    """One pass over all lines. The tensors have a last axis of parts, of which a real one has one."""
    shape, out_shape, x_strides, out_strides = x.shape, out.shape, x.stride(), out.stride()
    axes = [(n, x_strides[at], out_strides[at]) for at, n in enumerate(shape[:-1]) if n > 1 and at != axis]
    numbers = min(shape[axis] * shape[-1], out_shape[axis] * out_shape[-1])
    if numbers % 2 == 0 and lines.is_short(numbers // 2):
        blocks: Any = [(0, 0, axes)]
    else:
        # Unless the lines lie side by side, a long one fills the vectors by itself.
        is_alone = numbers > 8192 and all(x_strides[axis] < stride for _, stride, _ in axes)
        blocks = _blocks(axes, max(2 * _BLOCK * torch.get_num_threads() // numbers, 1 if is_alone else _FEWEST_LINES))
    for source, target, block in blocks:
        sizes, down, across = zip(*block, strict=True) if block else ((), (), ())
        run(
            Lines(x, source, shape[axis], x_strides[axis], x_strides[-1], sizes, down),
            Lines(out, target, out_shape[axis], out_strides[axis], out_strides[-1], sizes, across),
            scale,
        )


def _as_parts(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x.unsqueeze(-1)


def _transform(out: Tensor, x: Tensor, passes: list[tuple[int, Pass]], normalization: int) -> Any:
    """`normalization` is 0 for none, 1 to divide by the root of the count of terms, and 2 by that count."""
    axes = [axis for axis, _ in passes]
    if len(set(axes) & set(range(x.dim()))) < len(axes):
        return None
    if not out.numel() or not passes:
        return out if passes else out.copy_(x)
    shape = (x if out.is_complex() else out).shape
    count = math.prod([shape[axis] for axis in axes])
    source, target = _as_parts(x), _as_parts(out)
    if len(passes) > 1:
        between = target if out.is_complex() else core.empty(source.shape, source.dtype)
        for axis, run in passes[:-1]:
            _along(axis, run, source, between, 1)
            source = between
    _along(*passes[-1], source, target, 1 / (1, math.sqrt(count), count)[normalization])
    return out


def _complex_passes(axes: Sequence[int], sign: int) -> list[tuple[int, Pass]]:
    return [(axis, partial(lines.transform, sign)) for axis in reversed(axes)]


@covers_complex("_fft_c2c")
def complex_to_complex(out: Tensor, x: Tensor, axes: Sequence[int], normalization: int, is_forward: bool) -> Any:
    return _transform(out, x, _complex_passes(axes, FORWARD if is_forward else INVERSE), normalization)


@covers_complex("_fft_r2c")
def real_to_complex(out: Tensor, x: Tensor, axes: Sequence[int], normalization: int, is_onesided: bool) -> Any:
    return _transform(out, x, [(axes[-1], lines.from_real), *_complex_passes(axes[:-1], FORWARD)], normalization)


@covers_complex("_fft_c2r")
def complex_to_real(out: Tensor, x: Tensor, axes: Sequence[int], normalization: int, length: int) -> Any:
    if x.shape[axes[-1]] <= length // 2:
        return None
    return _transform(out, x, [*_complex_passes(axes[:-1], INVERSE), (axes[-1], lines.to_real)], normalization)
