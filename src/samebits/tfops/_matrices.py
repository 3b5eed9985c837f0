"""Products and determinants."""

import math
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.sizes import shapes_differ
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, working_type


@public
def tensordot(a: Array, b: Array, axes: int | Sequence[int | Sequence[int]] | Array) -> Array:
    """Sums the products of `a` and `b` over pairs of axes. The result has a's other axes, then b's.

    `axes` is a count, for a's last axes and b's first, or else an axis or a list of them for each.

    >>> tensordot([[1, 2], [3, 4]], [10, 1], [[0], [0]])
    array([13, 24])
    """
    args = TfArguments("tensordot", a, b)
    a, b = args.arrays_of_one_type(a=a, b=b)
    if args.adapter.type_name(a) == "bool":
        raise TypeError("tensordot: a and b must hold numbers, but their type is bool")
    axes = args.as_python("axes", axes)
    if not isinstance(axes, (list, tuple)):
        if not 0 <= (count := args.static_integer("axes", axes)) <= min(a.ndim, b.ndim):
            raise ValueError(f"tensordot: axes is {count}, but a has shape {tuple(a.shape)} and b {tuple(b.shape)}")
        axes = [list(range(a.ndim - count, a.ndim)), list(range(count))]
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be a count or a pair, but it is {reprlib.repr(axes)}")
    of_a, of_b = args.axes("axes[0]", axes[0], a, "a"), args.axes("axes[1]", axes[1], b, "b")
    sizes_a, sizes_b = [a.shape[axis] for axis in of_a], [b.shape[axis] for axis in of_b]
    if shapes_differ(sizes_a, sizes_b):
        raise ValueError(f"tensordot: axes pairs a's sizes {sizes_a} with b's sizes {sizes_b}")
    args.check_result_size("axes", [x.shape[axis] for x, of in ((a, of_a), (b, of_b)) for axis in _free_axes(x, of)], a)
    return args.run(_tensordot, a, b, of_a=of_a, of_b=of_b)


def _free_axes(x: Array, axes: tuple[int, ...]) -> list[int]:
    """Return the axes that are not summed over."""
    return [axis for axis in range(x.ndim) if axis not in axes]


def _tensordot(a: Array, b: Array, *, adapter: Adapter, of_a: tuple[int, ...], of_b: tuple[int, ...]) -> Array:
    dense, kind = adapter.dense, adapter.type_name(a)
    rows, columns = [a.shape[axis] for axis in _free_axes(a, of_a)], [b.shape[axis] for axis in _free_axes(b, of_b)]
    shared = math.prod([a.shape[axis] for axis in of_a])
    a = dense.permuted(a, [*_free_axes(a, of_a), *of_a]).reshape((math.prod(rows), shared))
    b = dense.permuted(b, [*of_b, *_free_axes(b, of_b)]).reshape((shared, math.prod(columns)))
    # Every framework multiplies int64, and the result wraps to the same narrower integer.
    wide = "int64" if "int" in kind else kind
    product = dense.matmul(adapter.astype(a, wide), adapter.astype(b, wide)).reshape((*rows, *columns))
    return adapter.astype(product, kind)


class LogDeterminant(NamedTuple):
    """The sign of each matrix's determinant, and the logarithm of its magnitude."""

    sign: Array
    log_abs_determinant: Array


@public
def log_matrix_determinant(input: Array) -> LogDeterminant:
    """The sign of each square matrix's determinant, and the logarithm of its magnitude.

    A singular matrix gives 0 and -inf, and one that is not finite gives NaN for both.

    >>> log_matrix_determinant([[0.0, 1.0], [1.0, 0.0]])
    LogDeterminant(sign=array(-1.), log_abs_determinant=array(0.))
    """
    args = TfArguments("log_matrix_determinant", input)
    is_complex = "complex" in args.adapter.type_name(args.array("input", input))
    (input,) = args.arrays_of_one_type(input=input, floating=not is_complex)
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise ValueError(f"{args.op}: input must hold square matrices, but it has shape {tuple(input.shape)}")
    return LogDeterminant(*args.run(_log_determinant, input))


def _log_determinant(x: Array, *, adapter: Adapter) -> tuple[Array, Array]:
    dense, xp, kind = adapter.dense, adapter.xp, adapter.type_name(x)
    x = adapter.astype(x, working_type(kind))
    if x.shape[-1] == 0:
        # An empty matrix has determinant 1. These zeros have the batch's shape, and a gradient.
        zeros = dense.sum(dense.sum(x, -1), -1)
        return adapter.astype(dense.stop_gradient(zeros) + 1, kind), adapter.astype(zeros, kind)
    sign, logarithm = dense.slogdet(x)
    if "complex" not in kind:
        sign = dense.stop_gradient(sign)
    if dense.may_be_true(~xp.isfinite(logarithm)):
        # TensorFlow would call such a matrix singular.
        broken = dense.sum(dense.sum(adapter.astype(~xp.isfinite(dense.absolute(x)), "int32"), -1), -1) > 0
        sign, logarithm = xp.where(broken, math.nan, sign), xp.where(broken, math.nan, logarithm)
    return adapter.astype(sign, kind), adapter.astype(logarithm, kind)
