"""Seeded inputs that a merely accurate reduction gets wrong."""

import ml_dtypes
import numpy as np

from samebits.arrays.lookup import adapter_of
from samebits.kernels.codes import DTYPES

FLOATS = ["float16", "bfloat16", "float32", "float64"]
KINDS = ["normal", "wide", "any-exponent", "cancelling", "ties", "subnormal", "huge", "zeros", "not-finite"]


def hard_values(rng, kind, shape, type_name):
    dtype = DTYPES[type_name]
    if dtype.kind == "c":
        parts = hard_values(rng, kind, (*shape, 2), f"float{4 * dtype.itemsize}")
        return parts.view(dtype)[..., 0]
    if dtype.kind == "b":
        return rng.random(shape) < 0.3
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    info = ml_dtypes.finfo(dtype)
    digits, top = int(info.nmant), (1 << int(info.nexp)) - 1
    fraction = rng.integers(0, 1 << digits, shape, np.uint64)
    exponent = np.full(shape, top // 2)
    if kind == "normal":
        return rng.standard_normal(shape).astype(dtype)
    if kind == "wide":
        exponent = np.maximum(exponent - rng.integers(0, 70, shape), 0)
    elif kind == "any-exponent":
        exponent = rng.integers(0, top, shape)
    elif kind == "cancelling":
        # A few magnitudes, far apart and of either sign, so that the large ones often vanish.
        pick = rng.integers(0, 3, shape)
        exponent, fraction = rng.integers(0, top, 3)[pick], rng.integers(0, 1 << digits, 3, np.uint64)[pick]
    elif kind == "ties":
        # One, half of its last place, and terms far too small to matter except by breaking a tie.
        drop = rng.choice([0, digits + 1, digits + 1, 54, 2 * digits + 60], shape)
        exponent, fraction = np.maximum(exponent - drop, 0), fraction % 2 * (drop == 0)
    elif kind == "subnormal":
        exponent = rng.integers(0, 2, shape)
    elif kind == "huge":
        exponent = top - rng.integers(1, 3, shape)
    elif kind == "zeros":
        exponent, fraction = exponent * (rng.random(shape) < 0.1), fraction * 0
    elif kind == "not-finite":
        exponent = np.where(rng.random(shape) < 0.15, top, exponent)
        fraction = fraction * (rng.random(shape) < 0.4)
    negative = rng.random(shape) < (0.8 if kind == "zeros" else 0.5)
    bits = negative.astype(np.uint64) << np.uint64(info.bits - 1) | exponent.astype(np.uint64) << np.uint64(digits)
    return (bits | fraction).astype(f"u{dtype.itemsize}").view(dtype)


def as_numpy(array):
    return np.asarray(adapter_of(array).to_numpy(array))


def assert_same_bytes(actual, expected, note=""):
    actual, expected = as_numpy(actual), as_numpy(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    if actual.tobytes() != expected.tobytes():
        flat = zip(actual.reshape(-1, 1), expected.reshape(-1, 1), strict=True)
        at, (a, b) = next((i, pair) for i, pair in enumerate(flat) if pair[0].tobytes() != pair[1].tobytes())
        raise AssertionError(f"element {at} is {a} ({a.tobytes().hex()}), not {b} ({b.tobytes().hex()}) {note}")
