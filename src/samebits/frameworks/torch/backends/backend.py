"""The interface through which PyTorch's ops reach the kernels, on the CPU or on another device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from samebits.kernels.codes import Buffer
from samebits.kernels.layout import Rows
from samebits.kernels.reductions import Reduce

# A tensor's memory as a backend's kernels take it: a NumPy array on the host, and a tensor on a device.
View = Any


class Backend(ABC):
    # The module whose functions take views.
    xp: Any

    @abstractmethod
    def reduce(
        self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool
    ) -> Tensor:
        """A new matrix: see `primitives.reduce_into`."""

    @abstractmethod
    def product_of_others(self, ids: Tensor, src: Tensor) -> Tensor: ...

    @abstractmethod
    def index_step(self, step: str, x: Tensor, numbers: Sequence[int], op: str, argument: str) -> Tensor:
        """See `primitives.index_step`."""

    @abstractmethod
    def scalar(self, value: Tensor, like: Tensor) -> Tensor:
        """A CPU scalar beside `like`."""

    @abstractmethod
    def is_any_wrong(self, is_wrong: Tensor) -> bool: ...

    @abstractmethod
    def view(self, tensor: Tensor) -> View: ...

    @abstractmethod
    def copy(self, x: View) -> View: ...

    @abstractmethod
    def on_host(self, index: View) -> Buffer:
        """For the wording of an error."""

    @abstractmethod
    def as_rows(
        self, dst: View, src: View, follows: Sequence[int | None], indices: Sequence[tuple[int, View]], wrap: bool
    ) -> Rows:
        """See `strided.as_rows`. A bad index may be found only by `reduce_rows`."""

    @abstractmethod
    def as_flat_rows(self, dst: View, index: View, src: View) -> Rows: ...

    @abstractmethod
    def first_repeat(self, scatter: Rows) -> tuple[int, int] | None:
        """See `repeats.first_repeat`. The ids are checked first."""

    @abstractmethod
    def reduce_rows(
        self, dst: View, ids: View, src: View, reduction: str, start: int, negative: int, trusted: bool
    ) -> None:
        """See `rows.reduce_rows`. For `trusted` ids, a device is not waited for."""

    @abstractmethod
    def scaled(self, x: View, alpha: complex) -> View: ...

    @abstractmethod
    def as_double(self, x: View) -> View: ...

    @abstractmethod
    def multiply(self, x: View, factors: View) -> None:
        """In place, as the next two are. All three take real floating types."""

    @abstractmethod
    def divide(self, matrix: View, counts: View) -> None: ...

    @abstractmethod
    def write_nan(self, x: View, where: View) -> None: ...
