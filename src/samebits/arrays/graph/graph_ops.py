"""The plain operations that the contract can be written in, for graphs that must run without our kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from samebits.arrays.adapter import Array

State = tuple[Array, ...]


class Toolkit(ABC):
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
    def largest(self, array: Array, at_least: int) -> Array: ...

    @abstractmethod
    def smaller(self, size: int, other: int) -> int: ...

    @abstractmethod
    def kth_smallest(self, rows: Array, k: int) -> Array:
        """Of each row of integers, counting from 1."""

    @abstractmethod
    def segment(self, reduction: str, rows: Array, ids: Array, segments: int) -> Array:
        """The framework's own sum, prod, min or max. Negative ids are dropped, and empty segments hold the identity."""

    @abstractmethod
    def gather(self, rows: Array, ids: Array) -> Array:
        """Zeros where an id is out of range."""

    @abstractmethod
    def loop(self, count: Array, body: Callable[[Array, State], State], state: State) -> State:
        """`state = body(at, state)` for `at` in `range(count)`.

        There is no start or step, since XLA miscounts some loops that start from a negative constant.
        """
