"""Slicing, reversing and mirroring."""

from collections.abc import Sequence

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import has_no_value
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, Widths
from samebits.tfops._lookup import look_up

# One entry of an index: a slice, an integer, or None for a new axis. A slice is held as a tuple, which can be hashed.
_Part = tuple[int | None, int | None, int] | int | None
_WHOLE = None, None, 1


@public
def strided_slice(
    input: Array,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Array:
    """A copy of `input[begin[0]:end[0]:strides[0], ...]`. Bit i of a mask changes entry i.

    An ellipsis wins over a new axis, and that over a shrunk axis, which reads only `begin[i]`.

    >>> strided_slice([[1, 2, 3], [4, 5, 6]], [1, 0], [0, 0], [1, -2], begin_mask=2, end_mask=2, shrink_axis_mask=1)
    array([6, 4])
    """
    args = TfArguments("strided_slice", input)
    input, begin = args.array("input", input), args.integers("begin", begin)
    end = args.integers("end", end, len(begin))
    steps = (1,) * len(begin) if strides is None else args.integers("strides", strides, len(begin))
    from_start, to_end = (
        _read_mask(args, "begin_mask", begin_mask, begin),
        _read_mask(args, "end_mask", end_mask, begin),
    )
    ellipsis = _read_mask(args, "ellipsis_mask", ellipsis_mask, begin)
    new = _read_mask(args, "new_axis_mask", new_axis_mask, begin)
    shrunk = _read_mask(args, "shrink_axis_mask", shrink_axis_mask, begin)
    if sum(ellipsis) > 1:
        raise ValueError(f"strided_slice: ellipsis_mask is {ellipsis_mask}, but may have only one bit set")
    # The axes that no entry names, which an ellipsis stands for.
    spare = input.ndim - sum(not (dots or added) for dots, added in zip(ellipsis, new, strict=True))
    if spare < 0:
        raise IndexError(f"strided_slice: begin is {list(begin)}, too long for input's shape, {tuple(input.shape)}")

    key: list[_Part] = []
    axis = 0
    for at in range(len(begin)):
        if ellipsis[at]:
            key += [_WHOLE] * spare
            axis += spare
            continue
        if new[at]:
            key.append(None)
            continue
        size = input.shape[axis]
        if shrunk[at]:
            if size < (begin[at] + 1 if begin[at] >= 0 else -begin[at]):
                raise IndexError(
                    f"strided_slice: begin[{at}] is {begin[at]}, which is out of range for a size of {size}"
                )
            key.append(begin[at])
        elif steps[at] == 0:
            raise ValueError(f"strided_slice: strides[{at}] is 0")
        else:
            start = None if from_start[at] else begin[at]
            stop = None if to_end[at] else end[at]
            key.append(_clamped(start, stop, steps[at], size))
        axis += 1
    return args.run(_slice, input, key=tuple(key))


def _read_mask(args: TfArguments, name: str, mask: object, entries: Sequence[int]) -> list[bool]:
    """Read a mask as one bool for each entry."""
    if (bits := args.static_integer(name, mask)) < 0:
        raise ValueError(f"{args.op}: {name} is {bits}, but it cannot be negative")
    return [bool(bits >> at & 1) for at in range(len(entries))]


def _clamped(start: int | None, stop: int | None, step: int, size: int) -> _Part:
    """Return the same slice with its bounds inside the axis, since frameworks differ on what lies beyond it."""
    if has_no_value(size):
        return start, stop, step
    start, stop, step = slice(start, stop, max(-size - 1, min(step, size + 1))).indices(size)
    return (start, stop if stop >= 0 else None, step) if (stop - start) * step > 0 else (0, 0, 1)


def _slice(x: Array, *, adapter: Adapter, key: tuple[_Part, ...]) -> Array:
    return adapter.dense.sliced(x, tuple(slice(*part) if isinstance(part, tuple) else part for part in key))


@public
def reverse(input: Array, axis: int | Sequence[int]) -> Array:
    """A copy of `input`, reversed along each of the axes in `axis`.

    >>> reverse([[1, 2], [3, 4]], [-1])
    array([[2, 1],
           [4, 3]])
    """
    args = TfArguments("reverse", input)
    input = args.array("input", input)
    return args.run(_reverse, input, axes=args.axes("axis", axis, input, "input"))


def _reverse(x: Array, *, adapter: Adapter, axes: tuple[int, ...]) -> Array:
    return adapter.dense.flipped(x, axes)


@public
def mirror_pad(input: Array, paddings: Sequence[Sequence[int]], mode: str = "REFLECT") -> Array:
    """`input` padded with its mirror image, which repeats the edge if `mode` is "SYMMETRIC" and not if "REFLECT".

    `paddings` holds the widths before and after each axis. The gradient is an exact sum.

    >>> mirror_pad([1, 2, 3], [[2, 1]], "REFLECT")
    array([3, 2, 1, 2, 3, 2])
    """
    args = TfArguments("mirror_pad", input)
    input, mode = args.array("input", input), args.one_of("mode", mode, ("REFLECT", "SYMMETRIC"))
    widths = args.pairs("paddings", paddings, input.ndim, "each axis of input")
    # How many elements at the edge the mirror image leaves out.
    skipped = 1 if mode == "REFLECT" else 0
    for axis, pair in enumerate(widths):
        if max(pair) and input.shape[axis] < max(pair) + skipped:
            raise ValueError(
                f"mirror_pad: paddings[{axis}] is {list(pair)}, but with a size of {input.shape[axis]}, "
                f"{mode} allows at most {max(input.shape[axis] - skipped, 0)}"
            )
    args.check_result_size(
        "paddings", [size + sum(pair) for size, pair in zip(input.shape, widths, strict=True)], input
    )
    return args.run(_mirror_pad, input, widths=widths, skipped=skipped)


def _mirror_pad(x: Array, *, adapter: Adapter, widths: Widths, skipped: int) -> Array:
    padded = [axis for axis, pair in enumerate(widths) if max(pair)]
    if not padded:
        return adapter.dense.copied(x)

    def mirrored(x: Array) -> Array:
        positions = None
        for axis in range(padded[0], padded[-1] + 1):
            size, (before, after) = x.shape[axis], widths[axis]
            along = adapter.arange(size + before + after, x) - before
            along = adapter.xp.where(along >= size, 2 * size - 1 - skipped - along, along)
            along = adapter.xp.where(along < 0, skipped - 1 - along, along)
            positions = along if positions is None else positions[..., None] * size + along
        return look_up(x, positions, adapter=adapter, start=padded[0], stop=padded[-1] + 1)

    mode = "REFLECT" if skipped else "SYMMETRIC"
    return adapter.dense.by_own_kernel("mirror_pad", mirrored, x, paddings=widths, mode=mode)
