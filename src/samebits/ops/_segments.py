"""Segment reductions and `bincount`, with TensorFlow's arguments and conventions.

Each op reads and checks its arguments once. The functions that compute then take an adapter, and check nothing.
"""

import math

import numpy as np

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import shapes_differ
from samebits.kernels.codes import TYPE_NAMES
from samebits.kernels.reductions import Reduce
from samebits.ops._arguments import Arguments
from samebits.ops._public import public


def _unsorted(reduction: str, data: Array, segment_ids: Array, num_segments: int) -> Array:
    """Check the arguments of `unsorted_segment_<reduction>`, and compute it."""
    op = f"unsorted_segment_{reduction}"
    args = Arguments(op, data, segment_ids)
    data, ids = args.array("data", data), args.index("segment_ids", segment_ids)
    adapter, segments = args.adapter, args.count("num_segments", num_segments)
    is_integer_mean = False
    if reduction in ("mean", "sqrt_n") and not _is_inexact(kind := adapter.type_name(data)):
        if reduction == "sqrt_n" or kind == "bool":
            raise TypeError(f"{op}: data must have a floating or complex type, but its type is {kind}")
        is_integer_mean = True
    _check_rows(args, data, ids, reduction)

    if is_integer_mean:
        return _integer_mean(adapter, data, ids, segments, op)
    return _reduce(adapter, data, ids, segments, Reduce(reduction, op))


def _sorted(reduction: str, data: Array, segment_ids: Array) -> Array:
    """Check the arguments of `segment_<reduction>`, and compute it."""
    op = f"segment_{reduction}"
    args = Arguments(op, data, segment_ids)
    adapter, data, ids = args.adapter, args.array("data", data), args.index("segment_ids", segment_ids)
    if ids.ndim != 1:
        raise ValueError(f"{op}: segment_ids must be a vector, but it has shape {tuple(ids.shape)}")
    if reduction == "mean" and not _is_inexact(kind := adapter.type_name(data)):
        if kind == "bool":
            raise TypeError(f"{op}: data must hold numbers, but its type is bool")
        reduction = "truncated_mean"
    ids = adapter.index_step("sorted", ids, (), op, "segment_ids")
    segments = adapter.size_for(ids, 0, None, op, "segment_ids")
    _check_rows(args, data, ids, reduction)

    how = Reduce(reduction, op, "the last of segment_ids plus one", empty_is_zero=True)
    return _reduce(adapter, data, ids, segments, how)


def _check_rows(args: Arguments, data: Array, ids: Array, reduction: str) -> None:
    """Check that each row of `data` has an id, and that a min or max can compare the rows."""
    if shapes_differ(data.shape[: ids.ndim], ids.shape):
        raise ValueError(
            f"{args.op}: segment_ids has shape {tuple(ids.shape)}, "
            f"which is not the start of data's, {tuple(data.shape)}"
        )
    if reduction in ("min", "max"):
        args.check_ordered("data", data)


def _reduce(adapter: Adapter, data: Array, ids: Array, segments: int, how: Reduce) -> Array:
    """Reduce data of any rank, as a matrix with one row for each id."""
    if data.ndim == 2 and ids.ndim == 1:
        return adapter.reduce_rows(None, ids, data, segments, how)
    row_shape = data.shape[ids.ndim :]
    rows = data.reshape((math.prod(ids.shape), math.prod(row_shape)))
    return adapter.reduce_rows(None, ids, rows, segments, how).reshape((segments, *row_shape))


def _integer_mean(adapter: Adapter, data: Array, ids: Array, segments: int, op: str) -> Array:
    """Divide each segment's sum by its count, in the floating type that TensorFlow's `truediv` gives."""
    how = Reduce("sum", op)
    totals = _reduce(adapter, data, ids, segments, how)
    counts = _reduce(adapter, adapter.astype(ids >= 0, "int64"), ids, segments, how)
    counts = adapter.xp.where(counts > 0, counts, 1).reshape((segments, *[1] * (totals.ndim - 1)))
    wide = "float32" if adapter.type_name(data).endswith(("8", "16")) else "float64"
    return adapter.astype(totals, wide) / adapter.astype(counts, wide)


def _is_inexact(type_name: str) -> bool:
    return "float" in type_name or "complex" in type_name


@public
def segment_sum(data: Array, segment_ids: Array) -> Array:
    """Sum the rows of `data` by sorted segment: the exact sum, rounded once. An empty segment is 0.

    >>> segment_sum([1e30, 1.0, -1e30, 5.0], [0, 0, 0, 2])
    array([1., 0., 5.])
    """
    return _sorted("sum", data, segment_ids)


@public
def segment_mean(data: Array, segment_ids: Array) -> Array:
    """The exact sum of each sorted segment, divided once by its count. Integers round toward zero.

    >>> segment_mean([-3, 0, 7], [0, 0, 2])
    array([-1,  0,  7])
    """
    return _sorted("mean", data, segment_ids)


@public
def segment_prod(data: Array, segment_ids: Array) -> Array:
    """The exact product of each sorted segment, rounded once. An empty segment is 1.

    >>> segment_prod([2.0**1000, 2.0**1000, 2.0**-999, 2.0**-999], [1, 1, 1, 1])
    array([1., 4.])
    """
    return _sorted("prod", data, segment_ids)


@public
def segment_min(data: Array, segment_ids: Array) -> Array:
    """The least of each sorted segment. NaN propagates, -0 is below +0, and an empty segment is 0.

    >>> segment_min([0.0, -0.0, 3.0], [0, 0, 2])
    array([-0.,  0.,  3.])
    """
    return _sorted("min", data, segment_ids)


@public
def segment_max(data: Array, segment_ids: Array) -> Array:
    """The greatest of each sorted segment. NaN propagates, -0 is below +0, and an empty segment is 0.

    >>> segment_max([-2, -1, 3], [0, 0, 2])
    array([-1,  0,  3])
    """
    return _sorted("max", data, segment_ids)


@public
def unsorted_segment_sum(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """Sum the rows of `data` by segment: the exact sum, rounded once.

    The shape of `segment_ids` is the start of `data`'s. Rows with a negative id are dropped.

    >>> unsorted_segment_sum([1e30, 5.0, 1.0, -1e30], [0, 2, 0, 0], 3)
    array([1., 0., 5.])
    """
    return _unsorted("sum", data, segment_ids, num_segments)


@public
def unsorted_segment_mean(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """The exact sum of each segment, divided once by its count. An empty segment is 0, and integers give floats.

    >>> unsorted_segment_mean([1.0, 5.0, 2.0], [0, -1, 0], 2)
    array([1.5, 0. ])
    """
    return _unsorted("mean", data, segment_ids, num_segments)


@public
def unsorted_segment_sqrt_n(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """The exact sum of each segment, divided once by the square root of its count. An empty segment is 0.

    >>> unsorted_segment_sqrt_n([1.0, 2.0, 3.0, 4.0], [1, 1, 1, 1], 2)
    array([0., 5.])
    """
    return _unsorted("sqrt_n", data, segment_ids, num_segments)


@public
def unsorted_segment_prod(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """The exact product of each segment, rounded once. An empty segment is 1.

    >>> unsorted_segment_prod([2.0, 5.0, 3.0], [0, 2, 0], 3)
    array([6., 1., 5.])
    """
    return _unsorted("prod", data, segment_ids, num_segments)


@public
def unsorted_segment_min(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """The least of each segment. NaN propagates, and an empty segment is the type's largest finite value.

    >>> unsorted_segment_min(np.int8([4, 2]), [0, 0], 2)
    array([  2, 127], dtype=int8)
    """
    return _unsorted("min", data, segment_ids, num_segments)


@public
def unsorted_segment_max(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """The greatest of each segment. NaN propagates, and an empty segment is the type's lowest finite value.

    >>> unsorted_segment_max([1.0, np.nan, 2.0], [0, 1, 1], 2)
    array([ 1., nan])
    """
    return _unsorted("max", data, segment_ids, num_segments)


@public
def bincount(
    arr: Array,
    weights: Array | None = None,
    minlength: int | None = None,
    maxlength: int | None = None,
    dtype: object = "int32",
    *,
    axis: int | None = None,
    binary_output: bool = False,
) -> Array:
    """How often each value occurs in `arr`, or the exact sum of its weights, rounded once.

    Values from `maxlength` up are dropped. `dtype` is the type of counts; sums have the weights' type.
    With `axis=-1`, each row of a matrix is counted alone.

    >>> bincount([1, 1, 3], weights=[0.5, 0.25, 2.0])
    array([0.  , 0.75, 0.  , 2.  ])
    """
    args = Arguments("bincount", arr, weights)
    adapter, bins = args.adapter, args.index("arr", arr)
    least = 0 if minlength is None else args.count("minlength", minlength)
    most = None
    if maxlength is not None:
        # One tensor that is given for both must stay one size, or a compiler could not tell that they are equal.
        most = least if maxlength is minlength else args.count("maxlength", maxlength)
    if most is not None and most < least:
        raise ValueError(f"bincount: maxlength is {most}, which is less than minlength, {least}")
    if axis not in (None, 0, -1) or (axis == -1 and bins.ndim > 2):
        raise ValueError(f"bincount: axis is {axis!r}, but must be None or 0, or -1 if arr is a matrix or a vector")
    if weights is None:
        weights = adapter.astype(adapter.xp.ones_like(bins), "int64")
        result_type = _count_type(dtype)
    elif binary_output:
        raise ValueError("bincount: weights and binary_output cannot both be given")
    else:
        weights = args.array("weights", weights)
        result_type = adapter.type_name(weights)
    if shapes_differ(weights.shape, bins.shape):
        raise ValueError(f"bincount: weights has shape {tuple(weights.shape)}, but arr has shape {tuple(bins.shape)}")

    ids = adapter.index_step("natural", bins, (), "bincount", "arr")
    count = math.prod(bins.shape)
    size = adapter.size_for(ids, least, most, "bincount", "arr")
    batch_shape = tuple(bins.shape[:1]) if axis == -1 and bins.ndim == 2 else ()

    places = _bin_places(adapter, ids, batch_shape, size, most)
    rows = weights.reshape((count, 1))
    how = Reduce("sum", "bincount", "the number of bins for arr and minlength")
    totals = adapter.reduce_rows(None, places, rows, math.prod(batch_shape) * size, how)
    return adapter.astype(totals > 0 if binary_output else totals, result_type).reshape((*batch_shape, size))


def _bin_places(adapter: Adapter, ids: Array, batch_shape: tuple[int, ...], size: int, most: int | None) -> Array:
    """Return each value's flat position in a result with `size` bins to a row, or -1 if the value is dropped."""
    places = ids
    if batch_shape:
        places = ids + adapter.arange(batch_shape[0], ids)[:, None] * size
    if most is not None:
        places = adapter.xp.where(ids < most, places, -1)
    if batch_shape and adapter.masks_bad_indices:
        places = adapter.xp.where(ids < 0, -1, places)
    return places


def _count_type(dtype: object) -> str:
    """Return NumPy's name for `bincount`'s `dtype`, which is a name, a Python type or any framework's type."""
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    name = np.dtype(name).name if name in ("int", "float") else name
    if name not in TYPE_NAMES:
        raise TypeError(f"bincount: dtype must be a type of numbers, but it is {dtype!r}")
    return str(name)
