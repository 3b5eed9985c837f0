"""The interface through which PyTorch's ops reach the kernels, on the CPU or on another device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from samebits.kernels.codes import Buffer, Negative, Start
from samebits.kernels.layout import Rows
from samebits.kernels.reductions import Reduce

# A tensor's memory as a backend's kernels take it: a NumPy array on the CPU, and a tensor on a device. Code that
# serves both uses only what the two spell alike.
View = Any


class Backend(ABC):
    """The exact kernels for the tensors of one kind of device."""

    # NumPy or PyTorch: the module whose functions take this backend's views.
    xp: Any

    def try_dense(self, dst: Tensor, index: Tensor, src: Tensor, reduction: str, *, wrap: bool, flat: bool) -> bool:
        """Reduce `src[i]` into `dst[index[i]]` by a short way, if the backend has one for this call.

        It returns False, with nothing written, for any other call, and for any that is wrong. With `wrap`, an index
        of -1 is the last. With `flat`, all three tensors count as vectors.
        """
        return False

    @abstractmethod
    def reduce(
        self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool
    ) -> Tensor:
        """A new matrix of `base`, or of empty segments, with the rows of `src` reduced into it."""

    @abstractmethod
    def product_of_others(self, ids: Tensor, src: Tensor) -> Tensor:
        """For each row, the product of the other rows that have its id."""

    @abstractmethod
    def index_step(self, step: str, x: Tensor, numbers: Sequence[int], op: str, argument: str) -> Tensor:
        """Check indices or select positions: see `kernels.cpu.primitives.index_step`."""

    @abstractmethod
    def scalar(self, value: Tensor, like: Tensor) -> Tensor:
        """A CPU scalar on the device of `like`."""

    @abstractmethod
    def is_any_wrong(self, is_wrong: Tensor) -> bool:
        """Whether any element is true, and so an error must be raised."""

    @abstractmethod
    def view(self, tensor: Tensor) -> View:
        """A tensor's own memory."""

    @abstractmethod
    def copy(self, x: View) -> View: ...

    @abstractmethod
    def on_host(self, index: View) -> Buffer:
        """An index as a NumPy array, for the wording of an error."""

    @abstractmethod
    def as_rows(
        self, dst: View, src: View, follows: Sequence[int | None], indices: Sequence[tuple[int, View]], wrap: bool
    ) -> Rows:
        """A scatter as rows: see `kernels.cpu.strided.as_rows`. A bad index may be found only by `reduce_rows`."""

    @abstractmethod
    def as_flat_rows(self, dst: View, index: View, src: View) -> Rows:
        """A scatter by positions in the row-major order of `dst`, as rows."""

    @abstractmethod
    def first_repeat(self, scatter: Rows) -> tuple[int, int] | None:
        """The two positions of the first id that repeats. The ids are checked first."""

    @abstractmethod
    def reduce_rows(
        self, dst: View, ids: View, src: View, reduction: str, start: Start, negative: Negative, trusted: bool
    ) -> None:
        """Reduce row r of `src` into row `ids[r]` of `dst`. For `trusted` ids, a device is not waited for."""

    @abstractmethod
    def scaled(self, x: View, alpha: complex) -> View:
        """The rounded `alpha * x`."""

    @abstractmethod
    def as_double(self, x: View) -> View: ...

    @abstractmethod
    def multiply(self, x: View, factors: View) -> None:
        """Multiply real floats in place."""

    @abstractmethod
    def divide(self, matrix: View, counts: View) -> None:
        """Divide each row of real floats by its count, in place."""

    @abstractmethod
    def write_nan(self, x: View, where: View) -> None:
        """Set real floats to the contract's one NaN."""
