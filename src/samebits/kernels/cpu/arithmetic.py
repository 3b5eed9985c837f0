"""The single IEEE operations that the contract puts before or after a sum."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from samebits.kernels import _native
from samebits.kernels.codes import Buffer, Negative, Start, is_inexact

_Result = TypeVar("_Result")


def in_ieee_mode(compute: Callable[[], _Result]) -> _Result:
    """Run NumPy arithmetic rounding to nearest and keeping subnormals, whatever the thread's own mode is."""
    with np.errstate(all="ignore"):
        return _native.in_ieee_mode(compute)


def cast(values: ArrayLike, dtype: np.dtype[Any]) -> Buffer:
    """An array of this type from an array, a number or a list, each element rounded once."""
    return in_ieee_mode(lambda: np.array(values, dtype))


def scaled(x: Buffer, alpha: complex) -> Buffer:
    """The rounded `alpha * x`, where `alpha` is first cast to the array's type."""
    if not is_inexact(x.dtype):
        factor = bool(alpha) if x.dtype == bool else int(alpha.real) % 2**64
        return in_ieee_mode(lambda: np.asarray(x * np.array(factor, np.uint64).astype(x.dtype)))
    if x.dtype.kind != "c":
        return in_ieee_mode(lambda: np.asarray(x * np.array(float(alpha.real)).astype(x.dtype)))

    def by_parts() -> Buffer:
        # NumPy's own complex product fuses its multiplications on some CPUs.
        factor, out = np.array(alpha, x.dtype), np.empty(x.shape, x.dtype)
        out.real, out.imag = factor.real * x.real, factor.real * x.imag
        if alpha.imag:
            out.real -= factor.imag * x.imag
            out.imag += factor.imag * x.real
        return out

    return in_ieee_mode(by_parts)


def divided(rows: Buffer, counts: Buffer, kind: str = "mean", out: Buffer | None = None) -> Buffer:
    """Each row over its count, or for "sqrt_n" over the count's square root.

    An integer "mean" rounds down, as in PyTorch; a "truncated_mean" rounds toward zero, as in TensorFlow.
    """
    result = np.empty_like(rows) if out is None else out
    counts = counts.reshape(-1, *[1] * (rows.ndim - 1))
    if not is_inexact(rows.dtype):
        quotient, rest = np.divmod(rows, counts.astype(np.uint64 if rows.dtype.kind == "u" else np.int64))
        result[...] = quotient + ((rest > 0) & (rows < 0) & (kind == "truncated_mean"))
        return result

    def divide() -> Buffer:
        for part, to in (
            [(rows.real, result.real), (rows.imag, result.imag)] if rows.dtype.kind == "c" else [(rows, result)]
        ):
            divisor = counts.astype(np.float64 if part.itemsize == 8 else np.float32)
            divisor = np.sqrt(divisor) if kind == "sqrt_n" else divisor
            np.divide(part, divisor, out=to, dtype=divisor.dtype, casting="unsafe")
        return result

    return in_ieee_mode(divide)


def divide_by_counts(dst: Buffer, ids: Buffer, kind: str, start: Start, negative: Negative) -> None:
    """Turn the sums in the rows that `ids` hit into means. The ids are known to be in range."""
    ids = ids.reshape(-1)
    if ids.size and ids.min() < 0:
        ids = ids.astype(np.int64) % len(dst) if negative == Negative.WRAP else ids[ids >= 0]
    if len(dst) > 8 * len(ids):
        hit, counts = np.unique(ids, return_counts=True)
    else:
        counts = np.bincount(ids, minlength=len(dst))
        if start == Start.FRESH or counts.all():
            divided(dst, np.maximum(counts + (start == Start.KEEP), 1), kind, out=dst)
            return
        hit = np.flatnonzero(counts)
        counts = counts[hit]
    sums = dst[hit]
    dst[hit] = divided(sums, counts + (start == Start.KEEP), kind, out=sums)
