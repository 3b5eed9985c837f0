"""`kthvalue` and `median`, with PyTorch's arguments."""

import math
from typing import NamedTuple

from samebits.arrays.adapter import Array
from samebits.ops._arguments import Arguments
from samebits.ops._public import public


class Selected(NamedTuple):
    """The values that were selected along an axis, and their indices along it."""

    values: Array
    indices: Array


def _select(args: Arguments, input: Array, k: int, dim: int, keepdim: bool) -> Selected:
    """Select along `dim` by the rule of the op that `args` names, which is also the name of an index step."""
    adapter, axis = args.adapter, args.axis(dim, input)
    args.check_ordered("input", input)
    rows = adapter.moveaxis(input if input.ndim else input.reshape((1,)), axis, -1)
    length, count = rows.shape[-1], math.prod(rows.shape[:-1])
    if length == 0:
        raise IndexError(f"{args.op}: input has shape {tuple(input.shape)}, with nothing along dim {dim}")
    if k < 1 or k > length:
        raise ValueError(f"{args.op}: k is {k}, but must be from 1 to {length}, the size of dim {dim}")
    positions = adapter.index_step(args.op, rows.reshape((count, length)), (k,), args.op)
    values = adapter.take_rows(rows.reshape((count * length, 1)), adapter.arange(count, rows) * length + positions)
    shape = (*input.shape[:axis], 1, *input.shape[axis + 1 :]) if keepdim and input.ndim else rows.shape[:-1]
    return Selected(values.reshape(shape), positions.reshape(shape))


@public
def kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> Selected:
    """The k-th smallest value along `dim`, counting from 1, and its index. Among equal values, the first. NaN is last.

    >>> kthvalue([[3, 1, 3, 3]], 3)
    Selected(values=array([3]), indices=array([0]))
    """
    args = Arguments("kthvalue", input)
    return _select(args, args.array("input", input), args.integer("k", k), dim, keepdim)


@public
def median(input: Array, dim: int | None = None, keepdim: bool = False) -> Array | Selected:
    """The lower middle value, or the first NaN. Among equal values, the first. With `dim`, also its index.

    >>> median([4.0, 1.0, 3.0, 2.0])
    array(2.)
    """
    args = Arguments("median", input)
    input = args.array("input", input)
    if dim is not None:
        return _select(args, input, 1, dim, keepdim)
    flat = input.reshape((math.prod(input.shape),))
    if flat.shape[0] == 0 and "float" in args.adapter.type_name(input):
        return args.array_like("input", math.nan, input)
    return _select(args, flat, 1, 0, False).values
