import math
import zlib

import numpy as np
import pytest
from hard_inputs import FLOATS, KINDS, assert_same_bytes, hard_values

from samebits.kernels import reference
from samebits.kernels.codes import DTYPES, STRATEGIES, TYPE_NAMES, Negative, Start
from samebits.kernels.cpu.rows import reduce_rows
from samebits.kernels.indices import BadIndex

# Rows, width, segments: short and long groups, every kind of tail, and sparse ids.
SHAPES = [(120, 1, 30), (400, 1, 2), (40, 2, 9), (40, 3, 900), (30, 4, 5), (24, 8, 6), (150, 7, 2), (12, 21, 4)]
SHAPES += [(9, 119, 3), (70, 35, 1), (5, 16, 70), (1, 1, 1), (0, 3, 2)]


def summed(dst, ids, src, start=Start.FRESH, threads=1, strategy=0, negative=Negative.DROP):
    out = dst.copy()
    reduce_rows(out, ids, src, "sum", start, negative, threads, b"", strategy)
    return out


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("type_name", FLOATS)
def test_every_route_gives_the_reference_bytes(type_name, kind, instruction_sets, eager_threads):
    rng = np.random.default_rng(zlib.crc32(f"{type_name} {kind}".encode()))
    for rows, width, segments in SHAPES:
        src = hard_values(rng, kind, (rows, width), type_name)
        dst = hard_values(rng, kind, (segments, width), type_name)
        ids = rng.integers(-1, segments, rows)
        for start in (Start.FRESH, Start.KEEP, Start.RESET):
            expected = reference.reduce_rows(dst, ids, src, "sum", start)
            for isa in instruction_sets():
                for name, strategy in STRATEGIES.items():
                    for order, threads in ((rng.permutation(rows), 1), (np.argsort(ids), 2)):
                        shuffled = ids[order].astype(rng.choice(["int32", "int64"]))
                        actual = summed(dst, shuffled, src[order], start, threads, strategy)
                        assert_same_bytes(actual, expected, (isa, name, start, rows, width, segments))


@pytest.mark.parametrize("type_name", TYPE_NAMES)
def test_one_to_eight_threads_give_the_reference_bytes(type_name, eager_threads):
    rng = np.random.default_rng(1)
    for rows, width, segments in [(700, 1, 20), (100, 18, 7)]:
        src = hard_values(rng, "cancelling", (rows, width), type_name)
        dst = hard_values(rng, "wide", (segments, width), type_name)
        ids = rng.integers(-1, segments - 1, rows)
        for start in (Start.FRESH, Start.KEEP, Start.RESET):
            expected = reference.reduce_rows(dst, ids, src, "sum", start)
            for threads in range(1, 9):
                for name, strategy in STRATEGIES.items():
                    assert_same_bytes(summed(dst, ids, src, start, threads, strategy), expected, (name, threads))


@pytest.mark.parametrize("kind", ["normal", "wide", "ties", "cancelling", "not-finite"])
@pytest.mark.parametrize("type_name", FLOATS)
def test_strategies_agree_across_blocks_pages_and_buckets(type_name, kind, instruction_sets):
    rng = np.random.default_rng(2)
    for rows, width, segments in [(200_000, 1, 70_000), (30_000, 5, 900), (3_000, 40, 2_000), (200, 2_100, 2)]:
        src, ids = hard_values(rng, kind, (rows, width), type_name), rng.integers(0, segments, rows)
        dst = hard_values(rng, kind, (segments, width), type_name)
        first = summed(dst, ids, src, Start.KEEP)
        for segment, column in zip(rng.integers(0, segments, 8), rng.integers(0, width, 8), strict=True):
            one = np.s_[segment : segment + 1, column : column + 1]
            assert_same_bytes(
                first[one], reference.reduce_rows(dst[one], ids - segment, src[:, one[1]], "sum", Start.KEEP)
            )
        for isa in instruction_sets():
            for name, strategy in STRATEGIES.items():
                assert_same_bytes(summed(dst, ids, src, Start.KEEP, 2, strategy), first, (isa, name, width))


def test_the_reference_agrees_with_fsum_and_with_known_answers():
    rng = np.random.default_rng(3)
    src, ids = hard_values(rng, "wide", (300, 1), "float64"), rng.integers(0, 40, 300)
    expected = np.array([[math.fsum(src[ids == segment, 0])] for segment in range(40)])
    assert_same_bytes(reference.reduce_rows(expected * 0, ids, src, "sum", Start.FRESH), expected)

    for terms, answer in [
        ([1, 2.0**-24], 1),
        ([1, 2.0**-24, 2.0**-140], 1 + 2.0**-23),
        ([1 + 2.0**-23, 2.0**-24], 1 + 2.0**-22),
        ([2.0**127, 2.0**127, -(2.0**127)], 2.0**127),
        ([2.0**127, 2.0**127], np.inf),
        ([np.inf, -np.inf], np.nan),
        ([-0.0, -0.0], -0.0),
        ([-1, 1], 0.0),
        ([2.0**-149, 2.0**-149], 2.0**-148),
    ]:
        column = np.array(terms, np.float32)[:, None]
        actual = reference.reduce_rows(column[:1], np.zeros(len(terms) - 1), column[1:], "sum", Start.KEEP)
        assert_same_bytes(actual, np.array([[answer]], np.float32), terms)


@pytest.mark.parametrize("strategy", STRATEGIES.values())
def test_strided_rows_leave_the_memory_between_them_alone(strategy):
    rng = np.random.default_rng(4)
    whole, src = hard_values(rng, "not-finite", (40, 30), "float32"), hard_values(rng, "wide", (60, 50), "float32")
    ids, expected = rng.integers(-20, 20, 30), whole.copy()
    expected[::2, 3:22] = reference.reduce_rows(whole[::2, 3:22], ids % 20, src[::-2, 1:20], "sum", Start.KEEP)
    reduce_rows(whole[::2, 3:22], ids, src[::-2, 1:20], "sum", Start.KEEP, Negative.WRAP, 2, b"", strategy)
    assert_same_bytes(whole, expected)


@pytest.mark.parametrize("type_name", ["float32", "int32"])
@pytest.mark.parametrize(
    ("negative", "bad"),
    [(Negative.REFUSE, -1), (Negative.DROP, 8), (Negative.WRAP, -9), (Negative.DROP, 2**32), (Negative.WRAP, -(2**63))],
)
@pytest.mark.parametrize("start", [Start.KEEP, Start.RESET])
def test_a_bad_id_is_found_before_anything_is_written(type_name, negative, bad, start):
    ids = np.arange(100_000) % 8
    ids[[99_990, 99_995]] = bad
    dst = np.full(8, 7, DTYPES[type_name])
    with pytest.raises(BadIndex) as caught:
        reduce_rows(dst, ids, np.ones(len(ids), dst.dtype), "sum", start, negative, 2)
    assert (caught.value.position, caught.value.value) == ("[99990]", bad)
    assert (dst == 7).all()
