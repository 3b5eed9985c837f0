"""TensorFlow's tensors with NumPy's spelling, and sizes that are known only when a graph runs."""

import importlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

_raw = tf.raw_ops
# Older versions cannot vectorize a reshape, as in a Jacobian, if its sizes are int64.
_reshape = getattr(importlib.import_module("tensorflow.python.ops.parallel_for.pfor"), "_convert_reshape", None)
_SIZE = tf.int32 if _reshape and "cast" not in _reshape.__code__.co_names else tf.int64


def is_for_xla() -> bool:
    return not tf.executing_eagerly() and control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())


def require(condition: Any, message: str, *values: Any) -> list[Any]:
    """Checks when the graph runs. XLA cannot raise."""
    if is_for_xla():
        return []
    return [_raw.Assert(condition=tf.reduce_all(bare(condition)), data=[tf.constant(message), *map(bare, values)])]


def unfolded(tensor: Any) -> Any:
    """Hides a tensor from XLA's constant folding, whose bitcast ignores that a constant was transposed."""
    if not is_for_xla():
        return tensor
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    if not hasattr(gen_xla_ops, "xla_optimization_barrier"):
        return tensor
    hidden = gen_xla_ops.xla_optimization_barrier([tf.stop_gradient(tensor)])[0]
    hidden.op.pfor_converter = lambda call: [x._replace(t=unfolded(x.t)) for x in call.inputs]
    return hidden


def bare(value: Any) -> Any:
    return value.tensor if isinstance(value, Operand) else value


def bare_shape(shape: Any) -> Any:
    sizes = [bare(size) for size in shape]
    if not all(isinstance(size, int) for size in sizes):
        # XLA's sizes that vary are int32.
        return tf.cast(tf.stack(_alike(*sizes)), tf.int32 if is_for_xla() else _SIZE)
    return np.array(sizes, np.int32 if max(sizes, default=0) < 2**31 else np.int64)


def _alike(*values: Any) -> list[Any]:
    """Tensors of the widest type among them. Python's numbers take that type."""
    values = tuple(map(bare, values))
    types = [value.dtype for value in values if tf.is_tensor(value)]
    widest = max(types, key=lambda dtype: (dtype.is_complex, dtype.is_floating, dtype.is_integer, dtype.size))
    return [
        (value if value.dtype == widest else tf.cast(value, widest))
        if tf.is_tensor(value)
        else tf.constant(np.array(value, widest.as_numpy_dtype))
        for value in values
    ]


def _binary(function: Callable[..., Any], on_bools: Any = None, reflected: bool = False) -> Callable[..., Any]:
    def apply(a: Any, b: Any) -> "Operand":
        x, y = _alike(b, a) if reflected else _alike(a, b)
        result = (on_bools if on_bools and x.dtype == tf.bool else function)(x, y)
        return Size(result) if all(isinstance(v, (Size, int)) for v in (a, b)) else Operand(result)

    return apply


class Operand:
    """The ops work on these, and hand back the tensor."""

    __slots__ = ("_shape", "tensor")

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self._shape: tuple[Any, ...] | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        if self._shape is None:
            sizes = self.tensor.shape.as_list()
            found = tf.shape(self.tensor, tf.int64) if None in sizes else sizes
            self._shape = tuple(Size(found[i]) if size is None else size for i, size in enumerate(sizes))
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.tensor.shape)

    def reshape(self, shape: Any) -> "Operand":
        return Operand(tf.reshape(self.tensor, bare_shape(shape if isinstance(shape, (tuple, list)) else (shape,))))

    def __getitem__(self, key: Any) -> "Operand":
        def bound(value: Any) -> Any:
            return tf.cast(value.tensor, tf.int32) if isinstance(value, Operand) else value

        parts = key if isinstance(key, tuple) else (key,)
        return Operand(
            self.tensor[tuple(slice(bound(p.start), bound(p.stop), p.step) if type(p) is slice else p for p in parts)]
        )

    def conj(self) -> "Operand":
        return Operand(tf.math.conj(self.tensor)) if self.tensor.dtype.is_complex else self

    def min(self, axis: int | None = None) -> "Operand":
        return Operand(tf.reduce_min(self.tensor, axis))

    def __neg__(self) -> "Operand":
        return Operand(tf.negative(self.tensor))

    def __invert__(self) -> "Operand":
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
    __eq__, __ne__ = _binary(tf.equal), _binary(tf.not_equal)
    __lt__, __gt__, __ge__ = _binary(tf.less), _binary(tf.greater), _binary(tf.greater_equal)


def _ruled_out(opposite: Callable[..., Any], relation: str) -> Callable[..., Any]:
    def check(size: "Size", other: Any) -> Any:
        if type(other) is Operand:
            return NotImplemented
        require(
            opposite(*_alike(size, other)), f"samebits: the shapes do not fit: this size {relation} that", size, other
        )
        return False

    return check


class Size(Operand):
    """It is never known to equal anything. Ops ask `!=`, `<` and `>` of a size only to refuse a call, so those say
    no, and leave a check in the graph.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is self

    def __repr__(self) -> str:
        return "None"

    __ne__ = _ruled_out(tf.equal, "differs from")
    __lt__, __gt__ = _ruled_out(tf.greater_equal, "is less than"), _ruled_out(tf.less_equal, "is more than")


def _where(condition: Operand, *choices: Any) -> Any:
    if not choices:
        return [Operand(column) for column in tf.unstack(tf.where(condition.tensor), condition.ndim, 1)]
    return Operand(tf.where(condition.tensor, *_alike(*choices)))


def _unary(function: Callable[..., Any]) -> Callable[[Operand], Operand]:
    return lambda x: Operand(function(x.tensor))


NAMESPACE = SimpleNamespace(
    where=_where,
    broadcast_to=lambda x, shape: Operand(tf.broadcast_to(x.tensor, bare_shape(shape))),
    concatenate=lambda arrays: Operand(tf.concat(_alike(*arrays), 0)),
    **{name: _binary(getattr(tf, name)) for name in ("add", "multiply", "minimum", "maximum")},
    **{name: _unary(getattr(tf, name)) for name in ("ones_like", "zeros_like", "sqrt", "cumsum", "abs", "floor")},
    **{name: _unary(getattr(tf.math, name)) for name in ("real", "imag", "exp", "log1p")},
    isfinite=_unary(tf.math.is_finite),
)
