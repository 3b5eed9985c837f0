"""The adapter for NumPy."""

from collections.abc import Sequence

import numpy as np

from samebits.arrays.adapter import Adapter
from samebits.arrays.numpy.dense import NumPyDense
from samebits.kernels.codes import DTYPES, NAMES, Buffer
from samebits.kernels.cpu import primitives
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import Reduce, check_fits


class NumPyAdapter(Adapter):
    xp = np
    dense = NumPyDense()

    def owns(self, value: object) -> bool:
        return type(value) is np.ndarray and value.dtype.isnative

    def type_name(self, array: Buffer) -> str:
        return NAMES[array.dtype]

    def to_numpy(self, array: Buffer) -> Buffer:
        return array

    def from_numpy(self, array: Buffer) -> Buffer:
        return array

    def astype(self, array: Buffer, type_name: str) -> Buffer:
        return array.astype(DTYPES[type_name], copy=False)

    def arange(self, count: int, like: Buffer) -> Buffer:
        return np.arange(count, dtype=np.int64)

    def scalar(self, value: complex, type_name: str, like: Buffer) -> Buffer:
        return cast(value, DTYPES[type_name])

    def moveaxis(self, array: Buffer, source: int | tuple[int, ...], destination: int | tuple[int, ...]) -> Buffer:
        return np.moveaxis(array, source, destination)

    def contiguous(self, array: Buffer) -> Buffer:
        return np.asarray(array, order="C")

    def is_constant_along(self, array: Buffer, axis: int) -> bool:
        return bool(array.shape[axis] == 1 or array.strides[axis] == 0)

    def reduce_rows(self, base: Buffer | None, ids: Buffer, src: Buffer, segments: int, how: Reduce) -> Buffer:
        check_fits(segments, src.shape[1] * src.itemsize, how)
        out = np.empty((segments, src.shape[1]), src.dtype)
        primitives.reduce_into(out, base, ids, src, how, 0)
        return out

    def take_rows(self, rows: Buffer, ids: Buffer, some_negative: bool = False) -> Buffer:
        assert not some_negative, "only gradients take dropped rows"
        return rows.take(ids, axis=0)

    def product_of_others(self, ids: Buffer, src: Buffer, segments: int) -> Buffer:
        raise NotImplementedError("only gradients need it, and NumPy has none")

    def index_step(self, step: str, x: Buffer, numbers: Sequence[int], op: str, argument: str = "") -> Buffer:
        return primitives.index_step(step, np.asarray(x), numbers, op, argument, 0)


NUMPY = NumPyAdapter()
