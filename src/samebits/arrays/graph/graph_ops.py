"""The plain ops that the exact primitives are written in, for graphs that must run without our kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from samebits.arrays.adapter import Array

# The arrays that a loop carries from one pass to the next.
LoopState = tuple[Array, ...]


class GraphOps(ABC):
    """A framework's own ops, which any of its compilers and devices can run.

    Types have NumPy's names. A size is an `int`, or the framework's stand-in for one that a graph learns as it runs.
    """

    # The framework's functions with NumPy's spelling, such as `where` and `maximum`.
    xp: Any

    @abstractmethod
    def type_name(self, array: Array) -> str: ...

    @abstractmethod
    def astype(self, array: Array, type_name: str) -> Array: ...

    @abstractmethod
    def arange(self, count: int, like: Array) -> Array: ...

    @abstractmethod
    def bitcast(self, array: Array, type_name: str) -> Array: ...

    @abstractmethod
    def complex(self, real: Array, imag: Array) -> Array: ...

    @abstractmethod
    def largest(self, array: Array, at_least: int) -> Array:
        """Return the largest element, or `at_least` if that is larger or the array is empty."""

    @abstractmethod
    def smaller(self, size: int, other: int) -> int:
        """Return the smaller of two sizes."""

    @abstractmethod
    def kth_smallest(self, rows: Array, k: int) -> Array:
        """Return the k-th smallest of each row of integers, counting from 1."""

    @abstractmethod
    def segment(self, reduction: str, rows: Array, ids: Array, segments: int) -> Array:
        """Reduce rows by id, with the framework's own sum, prod, min or max.

        Negative ids are dropped, and empty segments hold the identity.
        """

    @abstractmethod
    def gather(self, rows: Array, ids: Array) -> Array:
        """Return the row of each id, or zeros where an id is out of range."""

    @abstractmethod
    def loop(self, count: Array, body: Callable[[Array, LoopState], LoopState], state: LoopState) -> LoopState:
        """Run `state = body(at, state)` for `at` in `range(count)`, and return the last state.

        There is no start or step, since XLA miscounts some loops that start from a negative constant.
        """
