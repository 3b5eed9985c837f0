"""Scatter and index ops, with PyTorch's arguments and conventions. Each returns a new array."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import cannot_broadcast, shapes_clash, shapes_differ
from samebits.kernels.reductions import Reduce
from samebits.kernels.repeats import repeats_refused
from samebits.ops._arguments import Arguments
from samebits.ops._public import public

_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amin": "min", "amax": "max"}
_SCATTER_REDUCTIONS = {None: "overwrite", "add": "sum", "multiply": "prod"}
# What an error calls the limit of the indices.
_LIMIT = "input's size"


def _write(adapter: Adapter, base: Array, rank: int, ids: Array, src: Array, how: Reduce) -> Array:
    """Reduce `src` into `base`, whose first `rank` axes are addressed by the flat positions `ids`."""
    if how.reduction == "overwrite" and repeats_refused(how.op):
        ids = adapter.index_step("unique", ids, base.shape[:rank] or (1,), how.op)
    segments, width = math.prod(base.shape[:rank]), math.prod(base.shape[rank:])
    rows = src.reshape((math.prod(ids.shape), width))
    return adapter.reduce_rows(base.reshape((segments, width)), ids, rows, segments, how).reshape(base.shape)


def _without_strays(adapter: Adapter, ids: Array, *indices: Array) -> Array:
    """Return `ids`, with -1 for each position that was worked out from an index that was out of range."""
    if adapter.masks_bad_indices:
        for index in indices:
            ids = adapter.xp.where(index < 0, -1, ids)
    return ids


def _at_least_1d(array: Array) -> Array:
    return array if array.ndim else array.reshape((1,))


def _along_axis(
    op: str, input: Array, dim: int, index: Array, source: Array, reduction: str, alpha: complex = 1
) -> Array:
    """Check the arguments of `index_add` or `index_copy`, and reduce whole slices of `source` into `input`."""
    args = Arguments(op, input, source, index)
    input = args.array("input", input)
    axis, index, source = args.axis(dim, input), args.index("index", index), args.array_like("source", source, input)
    if index.ndim > 1:
        raise ValueError(f"{op}: index must be a vector, but it has shape {tuple(index.shape)}")
    base, src, index = _at_least_1d(input), _at_least_1d(source), _at_least_1d(index)
    expected = (*base.shape[:axis], index.shape[0], *base.shape[axis + 1 :])
    if shapes_differ(tuple(src.shape), expected):
        raise ValueError(f"{op}: source has shape {tuple(source.shape)}, but input, dim and index call for {expected}")
    adapter = args.adapter
    ids = adapter.index_step("within", index, base.shape[axis : axis + 1], op, "index")
    how = Reduce(reduction, op, _LIMIT, alpha=_checked_alpha(alpha, adapter.type_name(input)))
    out = _write(adapter, adapter.moveaxis(base, axis, 0), 1, ids, adapter.moveaxis(src, axis, 0), how)
    return adapter.contiguous(adapter.moveaxis(out, 0, axis)).reshape(input.shape)


def _checked_alpha(alpha: Any, type_name: str) -> complex:
    """Return `alpha`, a number or an array with no axes, as a Python number that can be cast to the type."""
    if not isinstance(alpha, (int, float, complex)) and getattr(alpha, "shape", None) == ():
        # TensorFlow's tensors have no `item`.
        alpha = (alpha if hasattr(alpha, "item") else alpha.numpy()).item()
    if isinstance(alpha, complex):
        if "complex" in type_name:
            return alpha
    elif isinstance(alpha, (int, float)):
        stays_float = isinstance(alpha, float) and ("float" in type_name or "complex" in type_name)
        if stays_float or -(2**63) <= alpha < 2**63:
            return alpha
    raise TypeError(f"index_add: alpha must be a number that can be cast to {type_name}, but it is {alpha!r}")


@public
def index_add(input: Array, dim: int, index: Array, source: Array, *, alpha: complex = 1) -> Array:
    """`input` with `alpha * source` added at `index` along `dim`: the exact sum, old value included, rounded once.

    >>> index_add([1.0, 7.0], 0, [0, 0], [1e30, -1e30])
    array([1., 7.])
    """
    return _along_axis("index_add", input, dim, index, source, "sum", alpha)


@public
def index_copy(input: Array, dim: int, index: Array, source: Array) -> Array:
    """`input` with `source` written at `index` along `dim`. Where an index repeats, the last one wins.

    >>> index_copy([0, 0, 0], 0, [2, 2], [5, 6])
    array([0, 0, 6])
    """
    return _along_axis("index_copy", input, dim, index, source, "overwrite")


def _scatter(
    op: str, input: Array, dim: int, index: Array, src: Array, reduction: str, include_self: bool = True
) -> Array:
    """Check the arguments of a scatter op, and reduce each element of `src` into `input`."""
    args = Arguments(op, input, src, index)
    adapter, input = args.adapter, args.array("input", input)
    axis, index, values = args.axis(dim, input), args.index("index", index), args.array_like("src", src, input)
    if reduction in ("min", "max"):
        args.check_ordered("input", input)
    if reduction == "mean" and adapter.type_name(input) == "bool":
        raise TypeError(f"{op}: input has type bool, which has no mean")
    if op == "scatter" and isinstance(src, numbers.Number):
        values = adapter.xp.broadcast_to(values, index.shape)
    base, places, values = _at_least_1d(input), _at_least_1d(index), _at_least_1d(values)
    how = Reduce(reduction, op, _LIMIT, bool(include_self))
    if 0 in places.shape:
        return _write(adapter, input, input.ndim, places, values.reshape((-1,))[:0], how)
    for name, other, free_axis in (("input", base, axis), ("src", values, None)):
        if not _fits_in(places.shape, other.shape, free_axis):
            raise ValueError(
                f"{op}: index has shape {tuple(index.shape)}, which does not fit in {name}'s, {tuple(other.shape)}"
            )
    values = values[tuple(slice(size) for size in places.shape)]

    # An index that is only broadcast along the last axes moves whole rows.
    rank = base.ndim
    while rank > axis + 1 and places.shape[-1] == base.shape[rank - 1] and adapter.is_constant_along(places, rank - 1):
        rank, places = rank - 1, places[..., 0]
    places = adapter.index_step("within", places, base.shape[axis : axis + 1], op, "index")
    ids = _flat_positions(adapter, places, axis, base.shape[:rank])
    return _write(adapter, base, rank, ids, values, how).reshape(input.shape)


def _fits_in(shape: Sequence[int], other: Sequence[int], free_axis: int | None) -> bool:
    """Whether a shape has the rank of `other`, and is no larger along any axis but `free_axis`."""
    return len(shape) == len(other) and not any(shape[i] > other[i] for i in range(len(shape)) if i != free_axis)


def _flat_positions(adapter: Adapter, places: Array, axis: int, shape: Sequence[int]) -> Array:
    """Return the row-major position in `shape` of each element of `places`, moved along `axis` to where it says."""
    rank = len(shape)
    ids = places * math.prod(shape[axis + 1 :])
    for i in range(rank):
        if i != axis:
            along = adapter.arange(places.shape[i], places) * math.prod(shape[i + 1 :])
            ids = ids + along.reshape((-1, *[1] * (rank - 1 - i)))
    return _without_strays(adapter, ids, places)


@public
def scatter(
    input: Array, dim: int, index: Array, src: Array = None, *, value: complex | None = None, reduce: str | None = None
) -> Array:
    """`input` with each element of `src`, or the number `value`, written where `index` says along `dim`.

    Where an index repeats, the last one wins. `reduce` may be "add" or "multiply" instead, both exact.

    >>> scatter([[0, 0], [0, 0]], 1, [[1, 1], [0, 1]], [[1, 2], [3, 4]])
    array([[0, 2],
           [3, 4]])
    """
    if (src is None) == (value is None):
        raise TypeError("scatter: exactly one of src and value must be given")
    if reduce not in (None, "add", "multiply"):
        raise ValueError(f"scatter: reduce must be None, 'add' or 'multiply', but it is {reduce!r}")
    return _scatter("scatter", input, dim, index, value if src is None else src, _SCATTER_REDUCTIONS[reduce])


@public
def scatter_add(input: Array, dim: int, index: Array, src: Array) -> Array:
    """`input` with each element of `src` added where `index` says along `dim`: the exact sum, rounded once.

    >>> scatter_add([1.0, 7.0], 0, [0, 0], [1e30, -1e30])
    array([1., 7.])
    """
    return _scatter("scatter_add", input, dim, index, src, "sum")


@public
def scatter_reduce(
    input: Array, dim: int, index: Array, src: Array, reduce: str, *, include_self: bool = True
) -> Array:
    """Like `scatter_add`, for "sum", "prod", "mean", "amin" or "amax". An integer mean rounds down.

    Without `include_self`, the old value counts only where nothing is scattered.

    >>> scatter_reduce([9.0, 7.0], 0, [0, 0], [1.0, 2.0], "mean", include_self=False)
    array([1.5, 7. ])
    """
    if not isinstance(reduce, str) or reduce not in _REDUCTIONS:
        raise ValueError(f"scatter_reduce: reduce must be one of {', '.join(_REDUCTIONS)}, but it is {reduce!r}")
    return _scatter("scatter_reduce", input, dim, index, src, _REDUCTIONS[reduce], include_self)


def _index_terms(args: Arguments, input: Array, indices: Sequence[Array | None]) -> list[tuple[int, Array]]:
    """Return each indexed axis with its checked index. A mask becomes the coordinates of its true elements."""
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"index_put: indices must be a tuple of arrays, but it is a {type(indices).__name__}")
    terms, axis = [], 0
    for position, given in enumerate(indices):
        name = f"indices[{position}]"
        if axis >= input.ndim:
            raise IndexError(f"index_put: {name} is one too many for input's shape, {tuple(input.shape)}")
        if given is None or (isinstance(given, slice) and given == slice(None)):
            axis += 1
        elif args.adapter.type_name(mask := args.array(name, given)) not in ("bool", "uint8"):
            index = args.index(name, given)
            terms.append((axis, args.adapter.index_step("wrapped", index, input.shape[axis : axis + 1], args.op, name)))
            axis += 1
        elif mask.ndim and not shapes_differ(mask.shape, input.shape[axis : axis + mask.ndim]):
            coordinates = args.adapter.xp.where(args.adapter.astype(mask, "bool"))
            terms += [(axis + i, along) for i, along in enumerate(coordinates)]
            axis += mask.ndim
        else:
            raise IndexError(
                f"index_put: {name} is a mask of shape {tuple(mask.shape)}, but input has shape {tuple(input.shape)}"
            )
    if not terms:
        raise ValueError(f"index_put: indices must hold at least one array, but it is {indices!r}")
    return terms


def _broadcast(adapter: Adapter, values: Array, shape: tuple[int, ...]) -> Array:
    """Broadcast `index_put`'s values to the indexed shape, with a gradient that is an exact sum."""
    have = tuple(values.shape)
    if len(have) > len(shape) or any(cannot_broadcast(a, b) for a, b in zip(have[::-1], shape[::-1], strict=False)):
        raise ValueError(f"index_put: values has shape {have}, which does not broadcast to the indexed shape, {shape}")
    if have == shape or not adapter.needs_gradient(values):
        return adapter.xp.broadcast_to(values, shape)
    # The framework's own broadcast would sum the gradient inexactly.
    sources = adapter.xp.broadcast_to(adapter.arange(math.prod(have), values).reshape(have), shape)
    return adapter.take_rows(values.reshape((-1, 1)), sources.reshape((-1,))).reshape(shape)


@public
def index_put(input: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False) -> Array:
    """`input` after `input[indices] = values`, where the last write wins, or with `values` summed exactly.

    `indices` holds integer arrays, masks, and None for an axis that is taken whole.

    >>> index_put([[0, 0], [0, 0]], ([0, 0, -1], [1, 1, 0]), [1, 2, 3], accumulate=True)
    array([[0, 3],
           [3, 0]])
    """
    args = Arguments("index_put", input, values, *(indices if isinstance(indices, (tuple, list)) else ()))
    adapter, input = args.adapter, args.array("input", input)
    values, terms = args.array_like("values", values, input), _index_terms(args, input, indices)
    axes, ids = tuple(axis for axis, _ in terms), terms[0][1]
    for axis, index in terms[1:]:
        if shapes_clash(ids.shape, index.shape):
            raise IndexError(
                f"index_put: indices have shapes {[tuple(i.shape) for _, i in terms]}, which do not broadcast"
            )
        ids = ids * input.shape[axis] + index
    if len(terms) > 1:
        ids = _without_strays(adapter, ids, *(index for _, index in terms))
    front = tuple(range(len(axes)))
    base = adapter.moveaxis(input, axes, front)
    # As in NumPy, the indices' axes stand where the indices do if those are adjacent, and else come first.
    are_adjacent = axes[-1] - axes[0] == len(axes) - 1
    lead = axes[0] if are_adjacent else 0
    rest = base.shape[len(axes) :]
    src = _broadcast(adapter, values, (*rest[:lead], *ids.shape, *rest[lead:]))
    src = adapter.moveaxis(src, tuple(range(lead, lead + ids.ndim)), tuple(range(ids.ndim)))
    how = Reduce("sum" if accumulate else "overwrite", args.op, _LIMIT)
    out = _write(adapter, base, len(axes), ids, src, how)
    return adapter.contiguous(adapter.moveaxis(out, front, axes))


@public
def put(input: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
    """`input` with `source` written, or summed exactly, at the row-major positions `index`. The last write wins.

    >>> put([[0, 0], [0, 0]], [-1, 0, 3], [1, 2, 3])
    array([[2, 0],
           [0, 3]])
    """
    args = Arguments("put", input, source, index)
    input = args.array("input", input)
    index, source = args.index("index", index), args.array_like("source", source, input)
    if math.prod(index.shape) != math.prod(source.shape):
        raise IndexError(f"put: source has {math.prod(source.shape)} elements, but index has {math.prod(index.shape)}")
    ids = args.adapter.index_step("wrapped", index, (math.prod(input.shape),), "put", "index")
    how = Reduce("sum" if accumulate else "overwrite", "put", _LIMIT)
    return _write(args.adapter, input.reshape((-1,)), 1, ids, source, how).reshape(input.shape)


@public
def take(input: Array, index: Array) -> Array:
    """The elements at the row-major positions `index`. The gradient is an exact sum.

    >>> take([[1, 2], [3, 4]], [-1, 0])
    array([4, 1])
    """
    args = Arguments("take", input, index)
    input, index = args.array("input", input), args.index("index", index)
    size = math.prod(input.shape)
    ids = args.adapter.index_step("wrapped", index, (size,), "take", "index")
    return args.adapter.take_rows(input.reshape((size, 1)), ids.reshape((-1,))).reshape(index.shape)
