"""Calling a function on one framework's arrays, with NumPy's going in and coming out. The default is NumPy itself."""

import importlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from samebits.base.threads import threads_by
from samebits.kernels.codes import Buffer

FRAMEWORKS = "torch", "tensorflow", "jax", "numpy"

# Takes arrays by name, and gives a tuple of arrays.
Function = Callable[..., tuple[Any, ...]]
# Gives the function's results, and the gradients asked for.
Program = Callable[[], tuple[list[Buffer], list[Buffer]]]


class NoSuchDevice(LookupError):
    pass


def parsed_device(name: str) -> tuple[str, int] | None:
    """Its kind and number. "cuda" and "gpu" are one kind."""
    found = re.fullmatch(r"/?(?:device:)?([a-z]+)(?::(\d{1,4}))?", name.lower())
    return found and ("gpu" if found[1] == "cuda" else found[1], int(found[2] or 0))


class Caller:
    name = "numpy"
    module: Any = np

    def __init__(self, kind: str, number: int) -> None:
        if (kind, number) != ("cpu", 0):
            raise NoSuchDevice

    def threads(self) -> int:
        return threads_by("OMP_NUM_THREADS")

    def switched_on(self) -> AbstractContextManager[Any] | None:
        """The framework's own deterministic mode, if it has one that refuses ops."""
        return None

    def is_refusal(self, error: Exception) -> bool:
        """Whether this is how a deterministic mode declines an op."""
        return False

    def is_unsupported(self, error: Exception) -> bool:
        """Whether this is how a version or a device says that it lacks an op."""
        return isinstance(error, (NotImplementedError, AttributeError))

    def program(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> Program:
        """The gradients are those of the last result, times `cotangent`, for the arrays in `wanted`.

        A compiler must be given the values of `constants`, since they decide a shape.
        """
        return lambda: ([np.asarray(x) for x in function(**arrays)], [])


def caller_for(framework: str, kind: str = "cpu", number: int = 0) -> Caller:
    if framework == "numpy":
        return Caller(kind, number)
    caller: Caller = importlib.import_module(f"samebits.audit.callers.{framework}").CALLER(kind, number)
    return caller
