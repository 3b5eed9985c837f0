import numpy as np
import pytest
from hard_inputs import FLOATS, KINDS, assert_same_bytes, hard_values

from samebits.kernels import reference
from samebits.kernels.codes import DTYPES, TYPE_NAMES, Negative, Start
from samebits.kernels.cpu.rows import product_of_others, reduce_rows
from samebits.kernels.cpu.selection import select


def reduced(dst, ids, src, reduction, start, threads=1):
    out = dst.copy()
    reduce_rows(out, ids, src, reduction, start, Negative.DROP, threads)
    return out


@pytest.mark.parametrize("reduction", ["prod", "min", "max"])
@pytest.mark.parametrize("type_name", [name for name in TYPE_NAMES if "complex" not in name])
def test_the_reference_bytes_in_any_order_on_any_threads(type_name, reduction, eager_threads):
    rng = np.random.default_rng(0)
    for kind in KINDS if type_name in FLOATS else ["any"]:
        for rows, width, segments in [(90, 1, 30), (20, 2, 700), (8, 70, 3), (60, 2, 2)]:
            src = hard_values(rng, kind, (rows, width), type_name)
            dst = hard_values(rng, kind, (segments, width), type_name)
            ids = rng.integers(-1, segments, rows)
            for start in (Start.FRESH, Start.KEEP, Start.RESET):
                expected = reference.reduce_rows(dst, ids, src, reduction, start)
                for order, threads in [(rng.permutation(rows), 1), (rng.permutation(rows), 3), (np.argsort(ids), 8)]:
                    assert_same_bytes(reduced(dst, ids[order], src[order], reduction, start, threads), expected, kind)


@pytest.mark.parametrize("type_name", FLOATS)
def test_long_products_near_one_are_exact(type_name):
    rng = np.random.default_rng(1)
    src, ids = np.exp(0.02 * rng.standard_normal((1500, 2))).astype(DTYPES[type_name]), rng.integers(0, 3, 1500)
    dst = np.ones((3, 2), src.dtype)
    expected = reference.reduce_rows(dst, ids, src, "prod", Start.FRESH)
    assert np.isfinite(expected.astype(float)).all()
    assert (expected != 0).all()
    assert_same_bytes(reduced(dst, ids, src, "prod", Start.FRESH), expected)


def test_products_that_only_their_last_digits_decide():
    e = 2.0**-52
    for factors, dtype in [
        ([3, 1 + e], np.float64),
        # 2^188 - 1 in four factors, times a tie: the first 128 bits cannot tell the side.
        ([2**47 - 1, 2**47 + 1, 2**47 + 2**24 + 1, 2**47 - 2**24 + 1, 3, 1 + e], np.float64),
        ([3, 1 + 2.0**-23, 1, 1, 1], np.float32),
        ([2**23 - 1, 2**23 + 1, 2**23 + 2**12 + 1, 2**23 - 2**12 + 1, 3, 1 + 2.0**-23], np.float32),
        ([2.0**-149, 0.5], np.float32),
        ([2.0**-149, 0.5, 1 + 2.0**-23], np.float32),
        ([2.0**127] * 40 + [2.0**-127] * 40, np.float32),
    ]:
        src, ids, dst = np.array(factors, dtype)[:, None], np.zeros(len(factors), int), np.ones((1, 1), dtype)
        assert_same_bytes(
            reduced(dst, ids, src, "prod", Start.FRESH), reference.reduce_rows(dst, ids, src, "prod", Start.FRESH)
        )


def test_complex_products_go_in_index_order():
    rng = np.random.default_rng(2)
    src = hard_values(rng, "normal", (40, 1), "complex64")
    real, imag = src[0, 0].real, src[0, 0].imag
    for x in src[1:, 0]:
        real, imag = real * x.real - imag * x.imag, real * x.imag + imag * x.real
    out = reduced(src[:2], np.zeros(40, int), src, "prod", Start.FRESH)
    assert_same_bytes(out, np.array([[complex(real, imag)], [1]], np.complex64))


@pytest.mark.parametrize("reduction", ["mean", "sqrt_n"])
@pytest.mark.parametrize("type_name", [*FLOATS, "complex64"])
def test_a_mean_is_the_exact_sum_and_one_division(type_name, reduction):
    rng = np.random.default_rng(3)
    for kind, segments in [("wide", 5), ("not-finite", 40), ("subnormal", 900)]:
        src, dst = hard_values(rng, kind, (50, 2), type_name), hard_values(rng, kind, (segments, 2), type_name)
        ids = rng.integers(-1, segments, 50)
        for start in (Start.FRESH, Start.KEEP, Start.RESET):
            expected = reference.reduce_rows(dst, ids, src, "sum", start)
            parts = expected.view(np.float32) if type_name == "complex64" else expected
            wide = np.float64 if type_name == "float64" else np.float32
            for segment in set(ids[ids >= 0]):
                count = wide((ids == segment).sum() + (start == Start.KEEP))
                parts[segment] = parts[segment].astype(wide) / (np.sqrt(count) if reduction == "sqrt_n" else count)
            assert_same_bytes(reduced(dst, ids, src, reduction, start), expected, kind)


@pytest.mark.parametrize("width", [1, 3, 40])
def test_the_last_write_wins_on_any_threads(width, eager_threads):
    rng = np.random.default_rng(4)
    src, dst = hard_values(rng, "not-finite", (900, width), "float32"), np.zeros((50, width), np.float32)
    ids, expected = rng.integers(0, 45, 900), dst.copy()
    for row, segment in zip(src, ids, strict=True):
        expected[segment] = row
    for threads in (1, 2, 5, 8):
        assert_same_bytes(reduced(dst, ids, src, "overwrite", Start.KEEP, threads), expected)


def test_the_product_of_the_others_neither_overflows_nor_minds_zeros():
    src = np.float32([1e-30, 1e-30, 2, 0, 3, 5, 0, 0, 7, np.inf, -2, 9])[:, None]
    ids, out = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, -1]), np.empty_like(src)
    product_of_others(out, ids, src)
    assert_same_bytes(out, np.float32([2e-30, 2e-30, 0, 15, 0, 0, 0, 0, 0, -2, np.inf, 0])[:, None])


@pytest.mark.parametrize("type_name", [*FLOATS, "int8", "uint64"])
def test_selection_gives_the_first_of_equal_values(type_name, eager_threads):
    rng = np.random.default_rng(5)
    choices = [-2, -0.0, 0.0, 1, np.inf, np.nan, -np.nan] if type_name in FLOATS else [0, 1, 2, 100]
    rows = rng.choice(choices, (200, 6)).astype(DTYPES[type_name])

    def first(row, value):
        return int(np.argmax(np.isnan(row) if np.isnan(value) else row == value))

    wide = rows.astype(float)
    for k in (1, 4, 6):
        assert select(rows, "kthvalue", k, 3).tolist() == [first(row, np.sort(row)[k - 1]) for row in wide]
    medians = [first(row, np.nan if np.isnan(row).any() else np.sort(row)[2]) for row in wide]
    assert select(rows, "median", 0, 3).tolist() == medians
    skipping = [first(row, np.sort(row)[max((~np.isnan(row)).sum() - 1, 0) // 2]) for row in wide]
    assert select(rows, "nanmedian", 0, 3).tolist() == skipping
