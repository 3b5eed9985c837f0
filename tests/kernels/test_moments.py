"""The three sums by which `compare` knows a tensor again."""

import math

import numpy as np
import pytest

from samebits.kernels import _native


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 7, 8, 4097, 50_001])
def test_moments_are_accurate_and_the_same_on_any_instruction_set_and_threads(dtype, count):
    x = np.random.default_rng(count).normal(1, 3, count).astype(dtype)
    kept = x.astype(np.float64)
    x[1::5], x[2::5], kept[1::5], kept[2::5] = np.nan, -1e9, 0, 0
    found = set()
    try:
        for threads, name in enumerate(_native.instruction_sets(), 1):
            _native.use_instruction_set(name)
            found.add(_native.moments(x.ctypes.data, count, x.itemsize, threads))
    finally:
        _native.use_instruction_set(_native.instruction_sets()[-1])
    (moments,) = found
    assert moments == pytest.approx([math.fsum(terms) for terms in (kept, abs(kept), kept * kept)], rel=1e-14)
