"""The tables of products, of extremes and of sums that keep rounding, on inputs large enough to reach each of them."""

import zlib

import numpy as np
import pytest
from hard_inputs import FLOATS, KINDS, assert_same_bytes, hard_values

from samebits.kernels import reference
from samebits.kernels.codes import DTYPES, STRATEGIES, Negative, Start
from samebits.kernels.cpu.rows import reduce_rows
from samebits.kernels.indices import BadIndex

ROUTES = [STRATEGIES[name] for name in ("automatic", "table", "groups")]


def reduced(dst, ids, src, reduction, start, threads=1, strategy=0):
    out = dst.copy()
    reduce_rows(out, ids, src, reduction, start, Negative.DROP, threads, b"", strategy)
    return out


def assert_every_route_is_exact(rng, dst, ids, src, reduction, start, instruction_sets):
    expected = reference.reduce_rows(dst, ids, src, reduction, start)
    for order, threads in [(rng.permutation(len(ids)), 1), (np.argsort(ids), 3)]:
        shuffled, rows = ids[order].astype(rng.choice(["int32", "int64"])), src[order]
        for isa in instruction_sets():
            for strategy in ROUTES:
                actual = reduced(dst, shuffled, rows, reduction, start, threads, strategy)
                assert_same_bytes(actual, expected, (isa, strategy, start, threads, src.shape))


@pytest.mark.parametrize("reduction", ["prod", "min", "max"])
@pytest.mark.parametrize("type_name", FLOATS)
def test_hard_values_give_the_reference_bytes(type_name, reduction, instruction_sets, eager_threads):
    rng = np.random.default_rng(zlib.crc32(f"{type_name} {reduction}".encode()))
    shapes = [(70, 1, 19), (90, 1, 2), (24, 3, 11), (10, 7, 3), (4, 39, 3)]
    for i, kind in enumerate(KINDS):
        for j, (rows, width, segments) in enumerate(shapes):
            src = hard_values(rng, kind, (rows, width), type_name)
            dst = hard_values(rng, rng.choice([kind, "not-finite"]), (segments, width), type_name)
            ids = rng.integers(-1, segments, rows)
            assert_every_route_is_exact(rng, dst, ids, src, reduction, Start((i + j) % 3), instruction_sets)


@pytest.mark.parametrize("width", [1, 9])
@pytest.mark.parametrize("type_name", FLOATS)
def test_products_that_leave_the_range_and_come_back(type_name, width, instruction_sets, eager_threads):
    rng = np.random.default_rng(1)
    form = reference.Format(DTYPES[type_name])
    lowest, segments = 1 - form.smallest.denominator.bit_length(), 72 // width
    reach = -lowest - form.fraction_bits
    # Each product ends near 1 or among the subnormals, after factors from the ends of the range.
    ends = rng.choice([0, lowest + 1, lowest + 3, -reach], (1, segments, width))
    up = rng.integers(reach // 4, reach, (9, segments, width))
    powers = np.concatenate([up, -up, ends // 2, ends - ends // 2])
    digits = np.where(rng.random(powers.shape) < 0.15, rng.uniform(-1.5, 1.5, powers.shape), 1)
    src = np.ldexp(digits, powers).astype(DTYPES[type_name]).reshape(-1, width)
    ids, dst = np.tile(np.arange(segments), len(powers)), np.full((segments, width), 1.5, src.dtype)
    assert_every_route_is_exact(rng, dst, ids, src, "prod", Start.KEEP, instruction_sets)


@pytest.mark.parametrize("width", [1, 2, 17])
@pytest.mark.parametrize(
    ("type_name", "factors"),
    [
        ("float32", [3, 1 + 2.0**-23]),
        ("float32", [3, 1 + 2.0**-23, 1, 1]),
        ("float64", [3, 1 + 2.0**-52, 1, 1]),
        # A tie, times 2^92 - 1 or 2^188 - 1.
        ("float32", [2**23 - 1, 2**23 + 1, 2**23 + 2**12 + 1, 2**23 - 2**12 + 1, 3, 1 + 2.0**-23]),
        ("float64", [2**47 - 1, 2**47 + 1, 2**47 + 2**24 + 1, 2**47 - 2**24 + 1, 3, 1 + 2.0**-52]),
        # Just above half of the least subnormal, by less than a first rounding would keep.
        ("float64", [2.0**-537 * (1 + 2.0**-52), 2.0**-538 * (1 - 2.0**-53)]),
        ("bfloat16", [2.0**-100, 2.0**-52, 5, 13, 37, 109]),
        ("float32", [2.0**-100, 2.0**-50 * 3, 1, 1]),
    ],
)
def test_products_at_or_next_to_a_tie(type_name, factors, width, instruction_sets, eager_threads):
    rng = np.random.default_rng(2)
    src = rng.uniform(1, 2, (len(factors), 9, width)).astype(DTYPES[type_name])
    src[:, 5, width // 2] = factors
    ids = np.tile(np.arange(9), len(factors) - 1)
    assert_every_route_is_exact(rng, src[0], ids, src[1:].reshape(-1, width), "prod", Start.KEEP, instruction_sets)


# Rows, width and segments for each way to account for errors: tagged, sized, and kept.
@pytest.mark.parametrize(
    ("type_name", "rows", "width", "segments"),
    [
        *(("float32", 1_100_000 // width, width, 140_000 // width) for width in (1, 3, 8, 11)),
        *(("float32", 20_000, width, segments) for width, segments in [(1, 100), (4, 2_000), (7, 100)]),
        *((name, 9_000, width, 4_000) for name in ("float32", "float64") for width in (1, 2, 4, 11)),
    ],
)
def test_sums_that_keep_rounding(type_name, rows, width, segments, instruction_sets):
    rng = np.random.default_rng(3)
    src = np.ldexp(rng.random((rows, width), np.dtype(type_name)) - 0.5, rng.integers(-50, 0, (rows, width), np.int8))
    ids, dst = rng.integers(len(KINDS) + 1, segments, rows), hard_values(rng, "wide", (segments, width), type_name)
    ids[2::50] = -1
    # Hard values, in rows that the sample of the input leaves out, and a segment with no rows.
    for segment, kind in enumerate(KINDS):
        ids[1 + 3 * segment : 4 + 3 * segment] = segment
        src[ids == segment] = hard_values(rng, kind, (3, width), type_name)
    dst[: len(KINDS) + 1] = hard_values(rng, "zeros", (len(KINDS) + 1, width), type_name)
    first = ids < 12
    for start, threads in [(Start.FRESH, 1), (Start.KEEP, 2)]:
        by_groups = reduced(dst, ids, src, "sum", start, 1, STRATEGIES["groups"])
        assert_same_bytes(by_groups[:12], reference.reduce_rows(dst[:12], ids[first], src[first], "sum", start))
        for isa in instruction_sets():
            assert_same_bytes(reduced(dst, ids, src, "sum", start, threads, STRATEGIES["table"]), by_groups, isa)


@pytest.mark.parametrize("reduction", ["prod", "max"])
@pytest.mark.parametrize("type_name", ["bfloat16", "float32", "float64"])
def test_large_tables_agree_with_the_other_way(type_name, reduction, instruction_sets):
    rng = np.random.default_rng(4)
    for rows, width, segments in [(400_000, 1, 90_000), (70_000, 1, 30), (9_000, 5, 900), (60, 1_100, 7)]:
        src = np.exp(0.1 * rng.standard_normal((rows, width))).astype(DTYPES[type_name])
        ids, dst = rng.integers(-1, segments, rows), hard_values(rng, "normal", (segments, width), type_name)
        ids = np.sort(ids) if segments == 30 else ids
        other = reduced(dst, ids, src, reduction, Start.KEEP, 2, STRATEGIES["groups"])
        assert_same_bytes(
            other[:1, :2], reference.reduce_rows(dst[:1, :2], ids, src[:, :2], reduction, Start.KEEP), width
        )
        for isa in instruction_sets():
            assert_same_bytes(reduced(dst, ids, src, reduction, Start.KEEP, 2, STRATEGIES["table"]), other, isa)


@pytest.mark.parametrize("reduction", ["prod", "min"])
@pytest.mark.parametrize("width", [1, 3, 19])
def test_strided_rows_leave_the_memory_between_them_alone(width, reduction, instruction_sets):
    rng = np.random.default_rng(5)
    old, src = hard_values(rng, "not-finite", (40, 30), "float32"), hard_values(rng, "normal", (140, 50), "float32")
    ids, expected, to, rows = rng.integers(-20, 12, 70), old.copy(), np.s_[::2, 3 : 3 + width], src[::-2, 1 : 1 + width]
    expected[to] = reference.reduce_rows(old[to], ids % 20, rows, reduction, Start.KEEP)
    for isa in instruction_sets():
        for strategy in ROUTES:
            whole = old.copy()
            reduce_rows(whole[to], ids, rows, reduction, Start.KEEP, Negative.WRAP, 2, b"", strategy)
            assert_same_bytes(whole, expected, (isa, strategy))


@pytest.mark.parametrize("reduction", ["prod", "max"])
@pytest.mark.parametrize(
    ("negative", "bad"), [(Negative.REFUSE, -1), (Negative.DROP, 8), (Negative.WRAP, -9), (Negative.DROP, 2**32)]
)
@pytest.mark.parametrize("start", list(Start))
def test_a_bad_id_is_found_before_anything_is_written(reduction, negative, bad, start):
    ids, dst = np.arange(100_000) % 8, np.full(8, 7, np.float32)
    ids[[99_990, 99_995]] = bad
    with pytest.raises(BadIndex) as caught:
        reduce_rows(dst, ids, np.full(len(ids), 9, np.float32), reduction, start, negative, 2)
    assert (caught.value.position, caught.value.value) == ("[99990]", bad)
    assert (dst == 7).all()
