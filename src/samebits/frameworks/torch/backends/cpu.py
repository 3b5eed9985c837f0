"""The backend that runs the native kernels on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.backends import memory
from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.memory import tensor_from, uninitialized, values
from samebits.kernels import repeats
from samebits.kernels._native import scatter_dense
from samebits.kernels.codes import REDUCTIONS, Buffer, Negative, Start
from samebits.kernels.cpu import arithmetic, primitives, rows, strided
from samebits.kernels.indices import check_range
from samebits.kernels.layout import Rows
from samebits.kernels.reductions import Reduce, check_fits

# DLPack's table of C functions. A PyTorch that has none gets the general way for every call.
EXCHANGE = getattr(Tensor, "__dlpack_c_exchange_api__", False)


class CpuBackend(Backend):
    """Works on NumPy views of the tensors.

    `reduce`, `product_of_others` and `index_step` also take another device's tensors, by copying them here and back.
    """

    xp = np
    view = staticmethod(memory.view)
    scaled = staticmethod(arithmetic.scaled)

    def try_dense(self, dst: Tensor, index: Tensor, src: Tensor, reduction: str, *, wrap: bool, flat: bool) -> bool:
        # For a small call, NumPy's views of the tensors would cost more than all the rest.
        return scatter_dense(
            EXCHANGE,
            dst,
            dst.storage_offset(),
            index,
            index.storage_offset(),
            src,
            src.storage_offset(),
            flat,
            REDUCTIONS[reduction],
            wrap,
            torch.get_num_threads(),
        )

    def reduce(
        self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool
    ) -> Tensor:
        width = src.shape[1]
        check_fits(segments, width * src.itemsize, how)
        out = uninitialized((segments, width), src.dtype)
        old = None if base is None else values(base)
        primitives.reduce_into(self.view(out), old, values(ids), values(src), how, torch.get_num_threads())
        return out if src.is_cpu else out.to(src.device)

    def product_of_others(self, ids: Tensor, src: Tensor) -> Tensor:
        out = uninitialized(src.shape, src.dtype)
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
        check_range(scatter.ids, len(scatter.dst), scatter.negative == Negative.WRAP)
        return repeats.first_repeat(scatter.ids.astype(np.int64) % len(scatter.dst))

    def reduce_rows(
        self, dst: Buffer, ids: Buffer, src: Buffer, reduction: str, start: Start, negative: Negative, trusted: bool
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


CPU = CpuBackend()
