"""Gives TensorFlow's tensors NumPy's spelling, with sizes that may be known only when a graph runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.frameworks.tensorflow import internals
from samebits.kernels.codes import Buffer

internals.check_for_arrays()

_raw = tf.raw_ops
# The type of a shape that is computed in a graph. A Jacobian vectorizes the reshapes that take it.
_SHAPE_TYPE = tf.int64 if internals.can_vectorize_int64_reshape() else tf.int32

_Function = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def require(condition: Operand | tf.Tensor, message: str, *values: object) -> list[tf.Operation]:
    """Add a check that every element is true, and return the ops to depend on. XLA cannot raise, and gets none."""
    if internals.is_for_xla():
        return []
    return [_raw.Assert(condition=tf.reduce_all(bare(condition)), data=[tf.constant(message), *map(bare, values)])]


def bare(value: object) -> tf.Tensor:
    """Return the tensor inside an `Operand`. Any other value, such as a number, is returned as it is."""
    return value.tensor if isinstance(value, Operand) else value


def bare_shape(shape: Iterable[int | Operand | tf.Tensor]) -> tf.Tensor | Buffer:
    """Return a shape as TensorFlow takes it: a constant if every size is known, and else a tensor."""
    sizes = [bare(size) for size in shape]
    if not all(isinstance(size, int) for size in sizes):
        # XLA's sizes that vary are int32.
        return tf.cast(tf.stack(_alike(*sizes)), tf.int32 if internals.is_for_xla() else _SHAPE_TYPE)
    return np.array(sizes, np.int32 if max(sizes, default=0) < 2**31 else np.int64)


def _alike(*values: object) -> list[tf.Tensor]:
    """Convert values to tensors of the widest type among them. Python's numbers take that type."""
    unwrapped = tuple(map(bare, values))
    types = [value.dtype for value in unwrapped if tf.is_tensor(value)]
    widest = max(types, key=lambda dtype: (dtype.is_complex, dtype.is_floating, dtype.is_integer, dtype.size))
    return [
        (value if value.dtype == widest else tf.cast(value, widest))
        if tf.is_tensor(value)
        else tf.constant(np.array(value, widest.as_numpy_dtype))
        for value in unwrapped
    ]


def _binary(
    function: _Function, on_bools: _Function | None = None, reflected: bool = False
) -> Callable[[object, object], Operand]:
    """Make an operator of a function that needs two tensors of one type. Arithmetic on sizes gives a size."""

    def apply(a: object, b: object) -> Operand:
        x, y = _alike(b, a) if reflected else _alike(a, b)
        result = (on_bools if on_bools and x.dtype == tf.bool else function)(x, y)
        return Size(result) if all(isinstance(v, (Size, int)) for v in (a, b)) else Operand(result)

    return apply


class Operand:
    """A tensor with NumPy's operators and type promotion. The ops work on these, and hand back the tensor."""

    __slots__ = ("_shape", "tensor")

    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor = tensor
        self._shape: tuple[Any, ...] | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes. One that only the running graph knows is a `Size`, which the ops take in place of an `int`."""
        if self._shape is None:
            sizes = self.tensor.shape.as_list()
            found = tf.shape(self.tensor, tf.int64) if None in sizes else sizes
            self._shape = tuple(Size(found[i]) if size is None else size for i, size in enumerate(sizes))
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape)

    def reshape(self, shape: int | Size | tuple[int | Size, ...] | list[int | Size]) -> Operand:
        return Operand(tf.reshape(self.tensor, bare_shape(shape if isinstance(shape, (tuple, list)) else (shape,))))

    def __getitem__(self, key: object) -> Operand:
        def bound(value: object) -> object:
            return tf.cast(value.tensor, tf.int32) if isinstance(value, Operand) else value

        parts = key if isinstance(key, tuple) else (key,)
        return Operand(
            self.tensor[tuple(slice(bound(p.start), bound(p.stop), p.step) if type(p) is slice else p for p in parts)]
        )

    def conj(self) -> Operand:
        return Operand(tf.math.conj(self.tensor)) if self.tensor.dtype.is_complex else self

    def min(self, axis: int | None = None) -> Operand:
        return Operand(tf.reduce_min(self.tensor, axis))

    def __neg__(self) -> Operand:
        return Operand(tf.negative(self.tensor))

    def __invert__(self) -> Operand:
        return Operand(~self.tensor)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    __add__ = __radd__ = _binary(tf.add)
    __mul__ = __rmul__ = _binary(tf.multiply)
    __sub__, __rsub__ = _binary(tf.subtract), _binary(tf.subtract, reflected=True)
    __truediv__, __floordiv__ = _binary(tf.realdiv), _binary(tf.math.floordiv)
    __mod__, __pow__ = _binary(tf.math.floormod), _binary(tf.pow)
    __lshift__, __rshift__ = _binary(tf.bitwise.left_shift), _binary(tf.bitwise.right_shift)
    __and__, __or__ = _binary(tf.bitwise.bitwise_and, tf.logical_and), _binary(tf.bitwise.bitwise_or, tf.logical_or)
    __xor__ = _binary(tf.bitwise.bitwise_xor)
    __eq__, __ne__ = _binary(tf.equal), _binary(tf.not_equal)  # type: ignore[assignment]
    __lt__, __gt__, __ge__ = _binary(tf.less), _binary(tf.greater), _binary(tf.greater_equal)


def _ruled_out(opposite: _Function, relation: str) -> Callable[..., Any]:
    """Make a comparison of sizes that says no, and leaves a check in the graph that `opposite` holds."""

    def check(size: Size, other: object) -> Any:
        if type(other) is Operand:
            return NotImplemented
        require(
            opposite(*_alike(size, other)), f"samebits: the shapes do not fit: this size {relation} that", size, other
        )
        return False

    return check


class Size(Operand):
    """A size that is known only when the graph runs.

    It is never known to equal anything but itself. Ops ask `!=`, `<` and `>` of a size only to refuse a call, so those
    say no, and leave a check in the graph.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        return other is self

    def __repr__(self) -> str:
        return "None"

    __ne__ = _ruled_out(tf.equal, "differs from")
    __lt__, __gt__ = _ruled_out(tf.greater_equal, "is less than"), _ruled_out(tf.less_equal, "is more than")


def _where(condition: Operand, *choices: object) -> Operand | list[Operand]:
    """Choose between two values, or with none given return the indices along each axis, as `np.where` does."""
    if not choices:
        return [Operand(column) for column in tf.unstack(tf.where(condition.tensor), condition.ndim, 1)]
    return Operand(tf.where(condition.tensor, *_alike(*choices)))


def _unary(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[Operand], Operand]:
    return lambda x: Operand(function(x.tensor))


maximum, minimum = _binary(tf.maximum), _binary(tf.minimum)

# The functions on operands that the ops call as `xp`.
NAMESPACE = SimpleNamespace(
    where=_where,
    broadcast_to=lambda x, shape: Operand(tf.broadcast_to(x.tensor, bare_shape(shape))),
    concatenate=lambda arrays: Operand(tf.concat(_alike(*arrays), 0)),
    add=_binary(tf.add),
    multiply=_binary(tf.multiply),
    minimum=minimum,
    maximum=maximum,
    **{name: _unary(getattr(tf, name)) for name in ("ones_like", "zeros_like", "sqrt", "cumsum", "abs", "floor")},
    **{name: _unary(getattr(tf.math, name)) for name in ("real", "imag", "exp", "log1p")},
    isfinite=_unary(tf.math.is_finite),
)
