"""Choosing elements by index, by condition and by rank, and the shape to which two arrays broadcast."""

import math

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.numpy.adapter import NUMPY
from samebits.arrays.sizes import shapes_differ
from samebits.kernels.reductions import Reduce
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments
from samebits.tfops._lookup import look_up


@public
def gather(params: Array, indices: Array, axis: int | None = None, batch_dims: int = 0) -> Array:
    """The slices of `params` at `indices` along `axis`, which is `batch_dims` unless given. The gradient is exact.

    The result's shape is `params.shape[:axis] + indices.shape[batch_dims:] + params.shape[axis + 1:]`.

    >>> gather([[1, 2, 3], [4, 5, 6]], [2, 0], batch_dims=1)
    array([3, 4])
    """
    args = TfArguments("gather", params, indices)
    params, indices = args.array("params", params), args.index("indices", indices)
    batch = args.static_integer("batch_dims", batch_dims)
    if not -indices.ndim <= batch <= indices.ndim:
        raise ValueError(f"gather: batch_dims is {batch}, but indices has shape {tuple(indices.shape)}")
    if batch < 0:
        batch += indices.ndim
    (axis,) = args.axes("axis", batch if axis is None else args.static_integer("axis", axis), params, "params")
    if axis < batch:
        raise ValueError(f"gather: axis is {axis}, which is among the {batch} batch_dims")
    if shapes_differ(params.shape[:batch], indices.shape[:batch]):
        raise ValueError(
            f"gather: params has shape {tuple(params.shape)} and indices {tuple(indices.shape)}, "
            f"but batch_dims says that they share {batch} axes"
        )
    args.check_result_size("indices", (*params.shape[:axis], *indices.shape[batch:], *params.shape[axis + 1 :]), params)
    positions = args.adapter.index_step("within", indices, params.shape[axis : axis + 1], "gather", "indices")
    return args.run(look_up, params, positions, start=axis, stop=axis + 1, batch=batch, may_stray=True)


@public
def where(condition: Array, x: Array | None = None, y: Array | None = None) -> Array:
    """`x` where the bools of `condition` are true and else `y`, all broadcast.

    With a condition alone, of any type, a row of coordinates for each element that is not zero.

    >>> where([[0.0, 1.5], [float("nan"), -0.0]])
    array([[0, 1],
           [1, 0]])
    """
    args = TfArguments("where", x, y, condition)
    adapter = args.adapter
    if (x is None) != (y is None):
        raise ValueError(f"where: {'y' if y is None else 'x'} is missing: give both x and y, or neither")
    if x is None:
        if (found := adapter.dense.coordinates(args.array("condition", condition))) is None:
            raise TypeError("where: the result's size depends on condition, which JAX is tracing")
        return found
    (x, y), condition = args.arrays_of_one_type(x=x, y=y), args.array("condition", condition)
    if (kind := adapter.type_name(condition)) != "bool":
        raise TypeError(f"where: condition must hold bools to choose between x and y, but its type is {kind}")
    args.check_broadcastable(condition=condition, x=x, y=y)
    return args.run(_choose, condition, x, y)


def _choose(condition: Array, x: Array, y: Array, *, adapter: Adapter) -> Array:
    return adapter.xp.where(condition, x, y)


@public
def nth_element(input: Array, n: int, reverse: bool = False) -> Array:
    """The value that would stand at `n`, counting from 0, if the last axis were sorted. NaN is the greatest.

    Equal values share the gradient equally.

    >>> nth_element([[3, 1, 2], [4, 6, 5]], 0, reverse=True)
    array([3, 6])
    """
    args = TfArguments("nth_element", input)
    adapter, input, n = args.adapter, args.array("input", input), args.count("n", n)
    args.check_ordered("input", input)
    if input.ndim == 0:
        raise ValueError("nth_element: input must have an axis, but it is a scalar")
    count, length = math.prod(input.shape[:-1]), input.shape[-1]
    if length < n + 1:
        raise ValueError(f"nth_element: n is {n}, but input has only {length} elements along its last axis")
    k = length - n if args.flag("reverse", reverse) else n + 1
    positions = adapter.index_step("kthvalue", input.reshape((count, length)), (k,), "nth_element")
    shared = "float" in adapter.type_name(input) and adapter.needs_gradient(input)
    return args.run(_values_at, input, positions, shared=shared)


def _values_at(x: Array, positions: Array, *, adapter: Adapter, shared: bool) -> Array:
    """Return each row's value at its position. With `shared`, the row's equal values share the gradient."""
    dense, xp = adapter.dense, adapter.xp
    count, length = positions.shape[0], x.shape[-1]
    rows = x.reshape((count, length))
    values = look_up(dense.stop_gradient(rows), positions[:, None], adapter=adapter, start=1, stop=2, batch=1)
    if shared:
        # The greatest of the equal values has the gradient that is wanted. It may be another zero than the one found.
        equal = (rows == values) | ((rows != rows) & (values != values))
        ids = xp.where(equal, adapter.arange(count, x)[:, None], -1).reshape((count * length,))
        greatest = adapter.reduce_rows(None, ids, x.reshape((count * length, 1)), count, Reduce("max", "nth_element"))
        values = xp.where(values == 0, values - (dense.stop_gradient(greatest) - greatest), greatest)
    return values.reshape(x.shape[:-1])


@public
def broadcast_dynamic_shape(shape_x: Array, shape_y: Array) -> Array:
    """The shape to which arrays of these two shapes broadcast. Inside XLA, which cannot raise, a clash gives -1.

    >>> broadcast_dynamic_shape([4], [2, 0, 1])
    array([2, 0, 4])
    """
    args = TfArguments("broadcast_dynamic_shape", shape_x, shape_y)
    adapter = args.adapter
    first, second = args.index("shape_x", shape_x), args.index("shape_y", shape_y)
    args.check_rank("shape_x", first, "sizes")
    args.check_rank("shape_y", second, "sizes")
    # The result has the wider type of the shapes that were given as arrays.
    kinds = [adapter.type_name(shape) for shape, given in ((first, shape_x), (second, shape_y)) if adapter.owns(given)]
    kind = max(kinds, default="int64")
    x, y = adapter.dense.static_value(first), adapter.dense.static_value(second)
    if x is None or y is None:
        found = args.run(_broadcast, adapter.astype(first, kind), adapter.astype(second, kind))
        return adapter.dense.require(found >= 0, f"{args.op}: shape_x and shape_y do not broadcast", found)
    found = _broadcast(x, y, adapter=NUMPY)
    if (found < 0).any():
        raise ValueError(f"{args.op}: shape_x is {x.tolist()} and shape_y is {y.tolist()}, which do not broadcast")
    return args.array("shape_x", found.astype(kind if found.max(initial=0) < 2**31 else "int64"))


def _broadcast(x: Array, y: Array, *, adapter: Adapter) -> Array:
    """Return the shape to which two shapes broadcast, with -1 for each axis where they clash."""
    xp, rank = adapter.xp, adapter.dense.max_size(x.shape[0], y.shape[0])
    # The shorter shape gets ones in front.
    x, y = (s if s.shape[0] == rank else adapter.dense.padded(s - 1, [(rank - s.shape[0], 0)]) + 1 for s in (x, y))
    return xp.where((x == y) | (y == 1), x, xp.where(x == 1, y, -1))
