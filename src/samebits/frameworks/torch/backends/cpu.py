"""The kernels as PyTorch's ops use them, behind one interface for the host and for a device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends import memory
from samebits.frameworks.torch.backends.memory import tensor_from, unwritten, values
from samebits.kernels import repeats
from samebits.kernels.codes import WRAP, Buffer
from samebits.kernels.cpu import arithmetic, primitives, rows, strided
from samebits.kernels.cpu.primitives import Reduce
from samebits.kernels.cpu.strided import Rows

# A tensor's memory as a core's kernels take it: a NumPy array on the host, and a tensor on a device.
View = Any


class Core(ABC):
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


class HostCore(Core):
    """The first three methods also take another device's tensors, and copy them to the host and back."""

    xp = np
    view = staticmethod(memory.view)
    scaled = staticmethod(arithmetic.scaled)

    def reduce(
        self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool
    ) -> Tensor:
        width = src.shape[1]
        primitives.check_fits(segments, width * src.itemsize, how)
        out = unwritten((segments, width), src.dtype)
        old = None if base is None else values(base)
        primitives.reduce_into(self.view(out), old, values(ids), values(src), how, torch.get_num_threads())
        return out if src.is_cpu else out.to(src.device)

    def product_of_others(self, ids: Tensor, src: Tensor) -> Tensor:
        out = unwritten(src.shape, src.dtype)
        rows.product_of_others(self.view(out), values(ids), values(src), torch.get_num_threads())
        return out.to(src.device)

    def index_step(self, step: str, x: Tensor, numbers: Sequence[int], op: str, argument: str) -> Tensor:
        found = primitives.index_step(step, values(x), numbers, op, argument, torch.get_num_threads())
        return tensor_from(found).to(x.device)

    def scalar(self, value: Tensor, like: Tensor) -> Tensor:
        return value

    def is_any_wrong(self, is_wrong: Tensor) -> bool:
        return bool(is_wrong.any())

    def copy(self, x: Buffer) -> Buffer:
        return x.copy()

    def on_host(self, index: Buffer) -> Buffer:
        return index

    def as_rows(
        self, dst: View, src: View, follows: Sequence[int | None], indices: Sequence[tuple[int, View]], wrap: bool
    ) -> Rows:
        return strided.as_rows(dst, src, follows, indices, wrap, torch.get_num_threads())

    def as_flat_rows(self, dst: Buffer, index: Buffer, src: Buffer) -> Rows:
        return strided.as_flat_rows(dst, index, src, torch.get_num_threads())

    def first_repeat(self, scatter: Rows) -> tuple[int, int] | None:
        strided.check_range(scatter.ids, len(scatter.dst), scatter.negative == WRAP)
        return repeats.first_repeat(scatter.ids.astype(np.int64) % len(scatter.dst))

    def reduce_rows(
        self, dst: Buffer, ids: Buffer, src: Buffer, reduction: str, start: int, negative: int, trusted: bool
    ) -> None:
        rows.reduce_rows(dst, ids, src, reduction, start, negative, torch.get_num_threads())

    def as_double(self, x: Buffer) -> Buffer:
        return x if x.dtype == np.float64 else arithmetic.cast(x, np.dtype(np.float64))

    def multiply(self, x: Buffer, factors: Buffer) -> None:
        arithmetic.in_ieee_mode(lambda: np.multiply(x, factors, out=x))

    def divide(self, matrix: Buffer, counts: Buffer) -> None:
        arithmetic.divided(matrix, counts, out=matrix)

    def write_nan(self, x: Buffer, where: Buffer) -> None:
        np.copyto(x, np.array(np.nan, x.dtype), where=where)


HOST = HostCore()
