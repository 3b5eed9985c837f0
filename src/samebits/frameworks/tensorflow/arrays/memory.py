"""Eager tensors as NumPy arrays and back, without a copy."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.kernels.codes import Buffer

_ALIGNMENT = 64
_WORTH_SHARING = 1 << 16


def values(tensor: Any) -> Buffer:
    """Read-only. `numpy()` would copy."""
    return np.asarray(tensor._numpy() if hasattr(tensor, "_numpy") else tensor.numpy())


def uninitialized(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    """An array that is aligned as TensorFlow's kernels need."""
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _ALIGNMENT)


def tensor_over(array: Buffer) -> Any:
    """For an `unwritten` array that will not be touched again."""
    if array.nbytes < _WORTH_SHARING or array.dtype.kind not in "fiu":
        return tf.convert_to_tensor(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def thread_count() -> int:
    return max(int(tf.config.threading.get_intra_op_parallelism_threads()), 0)
