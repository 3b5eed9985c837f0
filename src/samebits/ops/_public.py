"""The decorator of every public op, which converts between users' values and the arrays that ops work on."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from samebits.arrays.adapter import Array
from samebits.arrays.keras_objects import unwrap_variable

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def public(op: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Let an op take Keras's variables and JAX's refs, and hand back TensorFlow's own tensors."""

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Array:
        if "keras" in sys.modules or "jax" in sys.modules:
            args, kwargs = (
                tuple(unwrap_variable(x) for x in args),
                {name: unwrap_variable(x) for name, x in kwargs.items()},
            )
        result = op(*args, **kwargs)
        if isinstance(result, tuple):
            return type(result)(*(_unwrapped(x) for x in result))
        return _unwrapped(result)

    # AutoGraph takes this to mean that it must not rewrite the function.
    call.autograph_info__ = None  # type: ignore[attr-defined]
    return call


def _unwrapped(array: Array) -> Array:
    """Return the tensor inside the `Operand` that TensorFlow's adapter works on. Any other array stays as it is."""
    # The class belongs to a higher layer, and importing it would import TensorFlow.
    return array.tensor if type(array).__name__ == "Operand" else array
