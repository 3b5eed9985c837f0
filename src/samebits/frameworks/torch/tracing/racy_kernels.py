"""PyTorch's CPU kernels whose threads may write to one element, and how each shares out its writes.

Each walks its writes in one order, and gives every thread one stretch of that walk. The rules here follow
`IndexKernel.cpp`, `MaxUnpoolKernel.cpp` and `ParallelOpenMP.h` in ATen. Its other scatters give each thread elements of
its own, and so do not race.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# ATen gives a thread at least about this many elements: in most loops, and in `index_put_` and `put_`.
_GRAIN = 32768
_INDEX_GRAIN = 3000


class Walk(NamedTuple):
    """A parallel kernel's writes, as vectors in the order in which one thread would make them."""

    # How far in memory each written element is from the destination's first.
    places: Tensor
    values: Tensor
    # The number of writes that each thread makes, but for the last thread.
    stretch: int
    accumulates: bool = False


class RacyKernel(NamedTuple):
    """One kernel that may race."""

    # The overload under which the dispatcher holds it.
    overload: str
    # It takes the destination and then the op's arguments, and returns None if the call cannot race.
    walk: Callable[..., Walk | None]


def walk_order(operands: Sequence[Tensor]) -> list[int]:
    """The axes of a `TensorIterator` over operands of one shape, from its outermost loop to its innermost."""
    shape = operands[0].shape

    def compare(inner: int, outer: int) -> int:
        """Positive if the axes should change places, negative if not, and 0 if no operand tells."""
        for operand in operands:
            a, b = operand.stride(inner), operand.stride(outer)
            if a and b and (a != b or shape[inner] > shape[outer]):
                return a - b or 1
        return 0

    # The comparison is no total order, so the result depends on this being an insertion sort, as ATen's is.
    axes = list(reversed(range(len(shape))))
    for start in range(1, len(axes)):
        moving = start
        for earlier in reversed(range(start)):
            sign = compare(axes[earlier], axes[moving])
            if sign < 0:
                break
            if sign > 0:
                axes[earlier], axes[moving], moving = axes[moving], axes[earlier], earlier
    return axes[::-1]


def _stretch(count: int, grain: int) -> int:
    """How many of `count` steps each thread takes."""
    return math.ceil(count / min(torch.get_num_threads(), math.ceil(count / grain)))


def _is_parallel(dst: Tensor, count: int, grain: int, accumulate: bool) -> bool:
    """Whether `index_put_` or `put_` shares out its writes. Only float32 is added atomically."""
    return count >= _GRAIN and dst.dtype is torch.float32 if accumulate else count > grain


def _has_repeats(places: Tensor) -> bool:
    return len(places.unique()) < places.numel()


def _flattened(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return tensor.permute(tuple(order)).reshape(-1)


def _offsets(shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Each element's distance from the first, in a tensor that broadcasts to `shape`."""
    offsets = torch.zeros((), dtype=torch.int64, device="cpu")
    for size, stride in zip(shape, strides, strict=True):
        offsets = offsets[..., None] + torch.arange(size if stride else 1, device="cpu") * stride
    return offsets


def _by_axis(indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The integer index of each axis that has one. A mask becomes the coordinates of its true elements."""
    expanded: list[Tensor | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        expanded += index.nonzero().unbind(1) if index is not None and is_mask else [index]
    return {axis: index.long() for axis, index in enumerate(expanded) if index is not None}


def _index_put(
    dst: Tensor,
    _: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
    grain: int = _INDEX_GRAIN,
) -> Walk | None:
    if torch.are_deterministic_algorithms_enabled() or values.numel() <= 1:
        return None
    by_axis = _by_axis(indices)
    axes, spread = list(by_axis), torch.broadcast_tensors(*by_axis.values())
    others = [axis for axis in range(dst.ndim) if axis not in by_axis]
    count = spread[0].numel() * math.prod(dst.shape[axis] for axis in others)
    if not _is_parallel(dst, count, grain, accumulate):
        return None
    rows = torch.zeros(spread[0].shape, dtype=torch.int64, device="cpu")
    for axis, index in by_axis.items():
        rows += index % dst.shape[axis] * dst.stride(axis)
    if not _has_repeats(rows):
        return None

    # The indices' axes stand where the indices do if those are adjacent, and else come first.
    lead = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    shape, strides = [dst.shape[axis] for axis in others], [dst.stride(axis) for axis in others]
    shape[lead:lead], strides[lead:lead] = rows.shape, [0] * rows.ndim
    padding = (..., *[None] * (len(others) - lead))
    values = values.expand(shape)
    order = walk_order([dst.as_strided(shape, strides), values, *(index[padding].expand(shape) for index in spread)])
    places = _offsets(shape, strides) + rows[padding]
    return Walk(_flattened(places.expand(shape), order), _flattened(values, order), _stretch(count, grain), accumulate)


def _index_copy(dst: Tensor, _: Tensor, dim: int, index: Tensor, source: Tensor) -> Walk | None:
    if not dst.ndim:
        return None
    return _index_put(dst, dst, [*[None] * (dim % dst.ndim), index.reshape(-1)], source, grain=_GRAIN)


def _put(dst: Tensor, _: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Walk | None:
    # The deterministic switch refuses an overwrite, and with `warn_only` lets it race.
    if accumulate and torch.are_deterministic_algorithms_enabled():
        return None
    if not _is_parallel(dst, source.numel(), _INDEX_GRAIN, accumulate):
        return None
    index = index.reshape(source.shape)
    order = walk_order([source, index])
    rest = _flattened(index, order) % dst.numel()
    if not _has_repeats(rest):
        return None
    places = torch.zeros_like(rest)
    for size, stride in zip(reversed(dst.shape), reversed(dst.stride()), strict=True):
        places += rest % size * stride
        rest = rest // size
    return Walk(places, _flattened(source, order), _stretch(len(places), _INDEX_GRAIN), accumulate)


def _max_unpool(dst: Tensor, source: Tensor, indices: Tensor, output_size: Sequence[int], *_: Any) -> Walk | None:
    if not source.numel():
        return None
    leading = dst.ndim - len(output_size)
    is_channels_last = not dst.is_contiguous()
    if is_channels_last and not (leading == 2 and dst.is_contiguous(memory_format=torch.channels_last)):
        return None
    planes = _offsets(source.shape, [*dst.stride()[:leading], *[0] * len(output_size)])
    places = planes + indices * dst.stride(-1)
    # With channels last, one step takes all the channels of a pixel.
    order, step = ((0, 2, 3, 1), dst.shape[1]) if is_channels_last else (tuple(range(dst.ndim)), 1)
    stretch = _stretch(source.numel() // step, 1) * step
    if stretch % math.prod(source.shape[1 if is_channels_last else leading :]) == 0:
        return None
    return Walk(_flattened(places, order), _flattened(source, order), stretch)


_INDEX_PUT = RacyKernel("aten::_index_put_impl_", _index_put)
# By the name of the op, without the underscore of its in-place form.
RACY_KERNELS = {
    "index_put": _INDEX_PUT,
    "_index_put_impl": _INDEX_PUT,
    "_unsafe_index_put": _INDEX_PUT,
    "index_copy": RacyKernel("aten::index_copy_", _index_copy),
    "put": RacyKernel("aten::put_", _put),
    "max_unpool2d": RacyKernel("aten::max_unpool2d", _max_unpool),
    "max_unpool3d": RacyKernel("aten::max_unpool3d", _max_unpool),
}
