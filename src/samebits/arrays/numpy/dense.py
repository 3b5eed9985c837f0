"""NumPy's ordinary array functions."""

from collections.abc import Callable, Sequence

import numpy as np

from samebits.arrays.adapter import Array
from samebits.arrays.dense import Dense, in_blocks
from samebits.arrays.numpy.zeta import hurwitz_zeta
from samebits.kernels.codes import Buffer

_BLOCK_BYTES = 1 << 17
_SHORT_RUN_BYTES = 256


class NumPyDense(Dense):
    xp = np
    default_float = "float64"

    def fused(self, function: Callable[..., Array], *arrays: Buffer, **settings: object) -> Array:
        # No other framework warns of an infinity, or turns a 0-dimensional array into a number.
        with np.errstate(all="ignore"):
            found = function(*arrays, **settings)
        return tuple(map(np.asarray, found)) if isinstance(found, tuple) else np.asarray(found)

    def by_rows(self, function: Callable[..., Buffer], *arrays: Buffer) -> Buffer:
        out: Buffer = in_blocks(function, arrays, _BLOCK_BYTES, lambda like, shape: np.empty(shape, like.dtype))
        return out

    def static_value(self, x: Buffer) -> Buffer:
        return np.asarray(x)

    def copied(self, x: Buffer) -> Buffer:
        return np.array(x, order="C")

    def flipped(self, x: Buffer, axes: Sequence[int]) -> Buffer:
        # The axes after the last flipped one move as a whole. NumPy copies a few channels much faster as one element.
        rank = max(axes, default=x.ndim) + 1
        if rank < x.ndim and x.flags.c_contiguous:
            run_bytes = x[(slice(1),) * rank].nbytes
            if 0 < run_bytes < _SHORT_RUN_BYTES:
                runs = x.reshape(-1).view(f"V{run_bytes}").reshape(x.shape[:rank])
                return self.copied(np.flip(runs, tuple(axes))).view(x.dtype).reshape(x.shape)
        return self.copied(np.flip(x, tuple(axes)))

    def padded(self, x: Buffer, widths: Sequence[tuple[int, int]]) -> Buffer:
        out = np.zeros([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)], x.dtype)
        out[tuple(slice(before, -after or None) for before, after in widths)] = x
        return out

    def matmul(self, a: Buffer, b: Buffer) -> Buffer:
        # BLAS has no 16-bit types.
        return a.astype(np.float32) @ b.astype(np.float32) if a.itemsize == 2 else a @ b

    def log_softmax(self, x: Buffer) -> Buffer:
        shifted: Buffer = x - x.max(-1, keepdims=True, initial=-np.inf)
        shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
        return shifted

    def zeta(self, x: Buffer, q: Buffer) -> Buffer:
        return hurwitz_zeta(x, q)
