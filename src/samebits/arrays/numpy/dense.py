"""NumPy's ordinary functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samebits.arrays.dense import Dense, in_blocks
from samebits.arrays.numpy.zeta import hurwitz_zeta
from samebits.kernels.codes import Buffer


class NumPyDense(Dense):
    xp = np
    default_float = "float64"

    def fused(self, function: Callable[..., Any], *arrays: Buffer, **settings: Any) -> Any:
        # No other framework warns of an infinity, or turns a 0-dimensional array into a number.
        with np.errstate(all="ignore"):
            found = function(*arrays, **settings)
        return tuple(map(np.asarray, found)) if isinstance(found, tuple) else np.asarray(found)

    def by_rows(self, function: Callable[..., Buffer], *arrays: Buffer) -> Any:
        return in_blocks(function, arrays, 1 << 17, lambda like, shape: np.empty(shape, like.dtype))

    def known(self, x: Buffer) -> Buffer:
        return np.asarray(x)

    def copied(self, x: Buffer) -> Buffer:
        return np.array(x, order="C")

    def flipped(self, x: Buffer, axes: Sequence[int]) -> Any:
        kept = max(axes, default=x.ndim) + 1
        if kept >= x.ndim or not x.flags.c_contiguous or not 0 < (run := x[(slice(1),) * kept].nbytes) < 256:
            return super().flipped(x, axes)
        # NumPy copies a few channels much faster as one element.
        runs = x.reshape(-1).view(f"V{run}").reshape(x.shape[:kept])
        return super().flipped(runs, axes).view(x.dtype).reshape(x.shape)

    def padded(self, x: Buffer, widths: Sequence[tuple[int, int]]) -> Buffer:
        out = np.zeros([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)], x.dtype)
        out[tuple(slice(before, -after or None) for before, after in widths)] = x
        return out

    def matmul(self, a: Buffer, b: Buffer) -> Any:
        # BLAS has no 16-bit types.
        return a.astype(np.float32) @ b.astype(np.float32) if a.itemsize == 2 else a @ b

    def log_softmax(self, x: Buffer) -> Any:
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
        return shifted

    def zeta(self, x: Buffer, q: Buffer) -> Buffer:
        return hurwitz_zeta(x, q)
