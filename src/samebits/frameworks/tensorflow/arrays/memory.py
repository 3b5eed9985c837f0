"""Turns eager tensors into NumPy arrays and back, without a copy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from samebits.frameworks.tensorflow import internals
from samebits.kernels.codes import Buffer

_ALIGNMENT = 64
_WORTH_SHARING = 1 << 16


def values(tensor: tf.Tensor) -> Buffer:
    """Return an eager tensor's elements, which must not be written to."""
    return np.asarray(internals.numpy_without_copy(tensor))


def uninitialized(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Buffer:
    """Return a new array that is aligned as TensorFlow's kernels need."""
    size = math.prod(shape) * dtype.itemsize
    block = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % _ALIGNMENT)


def tensor_over(array: Buffer) -> tf.Tensor:
    """Make a tensor of an array that came from `uninitialized` and will not be touched again."""
    if array.nbytes < _WORTH_SHARING or array.dtype.kind not in "fiu":
        return tf.convert_to_tensor(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def thread_count() -> int:
    """Return the number of threads that the user has asked for within an op, or 0 if they have not."""
    return max(int(tf.config.threading.get_intra_op_parallelism_threads()), 0)
