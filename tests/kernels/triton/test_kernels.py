"""Each kernel against the reference's bytes, or the CPU kernel's where the reference has no say."""

import zlib

import numpy as np
import pytest
import torch
from command_line import quick_but
from hard_inputs import FLOATS, KINDS, assert_same_bytes, hard_values

from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.kernels import _native, reference
from samebits.kernels.codes import DTYPES, TYPE_NAMES, Negative, Start
from samebits.kernels.cpu import rows, selection
from samebits.kernels.triton import launch
from samebits.kernels.triton import rows as device_rows
from samebits.kernels.triton.hashing import add_hash
from samebits.kernels.triton.others import product_of_others
from samebits.kernels.triton.rows import reduce_rows
from samebits.kernels.triton.selection import select
from samebits.kernels.triton.slots import HARD

WHOLES = [name for name in TYPE_NAMES if "int" in name or name == "bool"]


@pytest.fixture
def reduced(target):
    def call(dst, ids, src, reduction, start, negative=Negative.DROP, **more):
        dst, ids, src = (tensor_from(x).to(target) for x in (dst, ids, src))
        reduce_rows(dst, ids, src, reduction, start, negative, **more)
        return dst

    return call


@pytest.fixture
def hard_counts(monkeypatch):
    """How many results were left to each launch of a kernel for hard ones."""

    def counting(redo):
        return lambda arguments: counts.append(arguments["status"][HARD.value].item()) or redo(arguments)

    counts = []
    for name in ("redo_sums", "redo_products"):
        monkeypatch.setattr(device_rows, name, counting(getattr(device_rows, name)))
    return counts


def on_cpu(dst, ids, src, reduction, start, negative=Negative.DROP):
    out = dst.copy()
    rows.reduce_rows(out, ids, src, reduction, start, negative)
    return out


def generator(*keys):
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def every_kind(rng, type_name, count, width, segments):
    """One call's inputs, in which each kind of hard value has segments of its own."""
    src = np.concatenate([hard_values(rng, kind, (count, width), type_name) for kind in KINDS])
    dst = np.concatenate([hard_values(rng, kind, (segments, width), type_name) for kind in KINDS])
    ids = np.concatenate([rng.integers(0, segments, count) + i * segments for i in range(len(KINDS))])
    return dst, np.where(rng.random(len(ids)) < 0.1, -1, ids), src


# Rows, width and segments of each kind: the table and the tree, each with ids as slots and with hashed ones.
ROUTES = [(20, 1, 4, Start.KEEP), (3, 2, 7, Start.RESET), (6, 9, 2, Start.FRESH), (2, 16, 5, Start.KEEP)]


@pytest.mark.parametrize("reduction", ["sum", "prod", "min", "max"])
@pytest.mark.parametrize("type_name", quick_but([*FLOATS, *WHOLES], "int16", "int32", "uint16", "uint32"))
def test_the_reference_bytes_in_several_orders(type_name, reduction, reduced):
    rng = generator(type_name, reduction)
    for *shape, start in ROUTES:
        dst, ids, src = every_kind(rng, type_name, *shape)
        expected = reference.reduce_rows(dst, ids, src, reduction, start)
        for order, index_type in ((rng.permutation(len(ids)), "int32"), (np.argsort(ids), "int64")):
            actual = reduced(dst, ids[order].astype(index_type), src[order], reduction, start)
            assert_same_bytes(actual, expected, shape)


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["sum", "prod", "min", "max", "mean", "sqrt_n", "overwrite"])
@pytest.mark.parametrize("type_name", FLOATS)
def test_the_cpus_bytes_on_many_more_inputs(type_name, reduction, reduced):
    rng = generator(type_name, reduction, "more")
    for shape in [(400, 1, 60), (300, 3, 2), (60, 17, 9), (20, 1, 300), (90, 8, 1)]:
        for start in (Start.KEEP,) if reduction == "overwrite" else (Start.FRESH, Start.KEEP, Start.RESET):
            dst, ids, src = every_kind(rng, type_name, *shape)
            assert_same_bytes(reduced(dst, ids, src, reduction, start), on_cpu(dst, ids, src, reduction, start), shape)


@pytest.mark.parametrize(
    ("type_name", "reduction", "width"),
    [("float32", "sum", 1), ("float64", "sum", 8), ("float64", "prod", 1), ("int64", "max", 130), ("int32", "sum", 2)],
)
def test_a_hot_segment_among_cold_ones_over_many_programs(type_name, reduction, width, reduced, monkeypatch):
    monkeypatch.setattr(launch, "TILE", 512)
    rng, count = generator(type_name, width), 100 if width > 100 else 2500
    src, dst = hard_values(rng, "wide", (count, width), type_name), hard_values(rng, "wide", (9, width), type_name)
    if reduction == "prod":
        src = np.exp(0.02 * rng.standard_normal(src.shape))
    ids = np.where(rng.random(count) < 0.9, 3, rng.integers(0, 8, count))
    assert_same_bytes(reduced(dst, ids, src, reduction, Start.KEEP), on_cpu(dst, ids, src, reduction, Start.KEEP))


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("type_name", ["bfloat16", "float32", "float64"])
def test_sums_that_two_doubles_cannot_hold(type_name, width, trusted, reduced, hard_counts):
    big, middle, half = 2.0**120, 2.0**60, float(np.spacing(DTYPES[type_name].type(1))) / 2
    tails = [[1], [1, half], [1, half, 2.0**-120], [-1, -half, 2.0**-120], [2.0**-130], [1, -1]]
    terms = [[big, middle, *tail, -big, -middle] for tail in tails]
    ids = np.concatenate([[i] * len(group) for i, group in enumerate(terms)])
    src = np.zeros((len(ids), width), DTYPES[type_name])
    src[:, -1] = np.concatenate(terms)
    dst = np.zeros((len(terms), width), src.dtype)
    actual = reduced(dst, ids, src, "sum", Start.FRESH, trusted=trusted)
    assert_same_bytes(actual, reference.reduce_rows(dst, ids, src, "sum", Start.FRESH))
    # On a GPU, the order is chance.
    assert any(hard_counts) or actual.is_cuda


@pytest.mark.parametrize("start", [Start.FRESH, Start.KEEP])
def test_products_that_only_their_last_digits_decide(start, reduced, hard_counts):
    def just_under_a_power(n):
        return [2**n - 1, 2**n + 1, 2**n + 2 ** (n // 2 + 1) + 1, 2**n - 2 ** (n // 2 + 1) + 1]

    # The prime factors of 2**300 - 1, which needs more limbs than the first try has.
    ones = [3**2 * 5**3 * 7 * 11 * 13 * 31 * 41 * 61, 101 * 151 * 251 * 331 * 601, 1201 * 1321 * 1801 * 4051]
    ones += [8101 * 63901 * 100801, 268501 * 10567201, 13334701, 1182468601, 1133836730401]
    assert np.prod(ones, dtype=object) == 2**300 - 1
    e, f = 2.0**-52, 2.0**-23
    for dtype, groups in [
        (np.float64, [[3, 1 + e], [*just_under_a_power(47), -3, 1 + e], [*ones, 3, 1 + e], [*ones, 3, 1 + 3 * e]]),
        (np.float32, [[3, 1 + f, 1], [*just_under_a_power(23), 3, 1 + f], [2.0**-149, 0.5], [2.0**-149, 0.5, 1 + f]]),
    ]:
        ids = np.concatenate([[i] * len(group) for i, group in enumerate(groups)])
        src, dst = np.concatenate(groups).astype(dtype)[:, None], np.full((len(groups), 1), -0.5, dtype)
        assert_same_bytes(reduced(dst, ids, src, "prod", start), reference.reduce_rows(dst, ids, src, "prod", start))
    assert any(hard_counts)


@pytest.mark.parametrize(
    ("type_name", "reduction"),
    [
        *((name, kind) for name in FLOATS for kind in ("mean", "sqrt_n")),
        *((name, "mean") for name in ("int8", "int64", "uint8", "uint64", "complex64")),
        *((name, kind) for name in ("complex64", "complex128") for kind in ("sum", "prod")),
        ("int32", "truncated_mean"),
    ],
)
def test_means_and_complex_numbers_get_the_cpus_bytes(type_name, reduction, reduced):
    rng = generator(type_name, reduction)
    for *shape, start in [(8, 2, 3, Start.KEEP), (2, 1, 5, Start.FRESH)]:
        dst, ids, src = every_kind(rng, type_name, *shape)
        assert_same_bytes(reduced(dst, ids, src, reduction, start), on_cpu(dst, ids, src, reduction, start), shape)


@pytest.mark.parametrize("type_name", ["bool", "bfloat16", "float32", "complex128"])
def test_the_last_write_wins(type_name, reduced, monkeypatch):
    monkeypatch.setattr(launch, "TILE", 512)
    rng = generator(type_name)
    for count, width, segments in [(1200, 1, 50), (30, 130, 5), (40, 3, 200)]:
        src, dst = (hard_values(rng, "not-finite", (n, width), type_name) for n in (count, segments))
        ids, expected = rng.integers(-min(segments, 30), 4, count), dst.copy()
        for row, segment in zip(src, ids, strict=True):
            expected[segment] = row
        assert_same_bytes(reduced(dst, ids, src, "overwrite", Start.KEEP, Negative.WRAP), expected)


@pytest.mark.parametrize(("reduction", "width"), [("sum", 1), ("sum", 8), ("overwrite", 2), ("mean", 1), ("prod", 1)])
@pytest.mark.parametrize(
    ("negative", "bad", "segments"),
    [(Negative.REFUSE, -1, 8), (Negative.DROP, 8, 8), (Negative.WRAP, -901, 900), (Negative.DROP, 2**32, 900)],
)
def test_a_bad_id_is_found_before_anything_is_written(reduction, width, negative, bad, segments, target):
    ids = torch.arange(100, device=target) % 8
    ids[90] = ids[95] = bad
    dst = torch.full((segments, width), 7, dtype=torch.complex64 if reduction == "prod" else None, device=target)
    with pytest.raises(rows.BadIndex) as caught:
        reduce_rows(dst, ids, dst.new_full((100, width), 2), reduction, Start.KEEP, negative)
    assert (caught.value.position, caught.value.value) == ("[90]", bad)
    assert (dst == 7).all()


@pytest.mark.parametrize("width", [3, 19])
def test_strided_rows_leave_the_memory_between_them_alone(width, target):
    rng = generator(width)
    whole, src = hard_values(rng, "not-finite", (40, 30), "float32"), hard_values(rng, "wide", (50, 60), "float32")
    ids, expected, part = rng.integers(-20, 20, 30), whole.copy(), np.s_[::2, 3 : 3 + width]
    expected[part] = reference.reduce_rows(whole[part], ids % 20, src.T[::2, :width], "sum", Start.KEEP)
    whole, ids, src = (tensor_from(x).to(target) for x in (whole, ids, src))
    reduce_rows(whole[part], ids, src.T[::2, :width], "sum", Start.KEEP, Negative.WRAP)
    assert_same_bytes(whole, expected)


@pytest.mark.parametrize("type_name", [*FLOATS, "complex64"])
def test_the_product_of_the_others_has_the_cpus_bytes(type_name, target):
    rng = generator(type_name)
    _, ids, src = every_kind(rng, type_name, 8, 2, 3)
    if type_name == "complex64":
        src = hard_values(rng, "normal", src.shape, type_name)
    if type_name == "float64":
        ids[:6], src[:6, 0] = 99, [2**47 - 1, 2**47 + 1, 2**47 + 2**24 + 1, 2**47 - 2**24 + 1, 3, 1 + 2.0**-52]
    expected = np.empty_like(src)
    rows.product_of_others(expected, ids, src)
    assert_same_bytes(product_of_others(tensor_from(ids).to(target), tensor_from(src).to(target)), expected)


@pytest.mark.parametrize("type_name", [*FLOATS, "int8", "uint64", "bool"])
def test_selection_gives_the_first_of_equal_values(type_name, target):
    rng = generator(type_name)
    choices = [-2, -0.0, 0.0, 1, np.inf, np.nan, -np.nan] if type_name in FLOATS else [0, 1, 2, 100, -1]
    for shape in [(2, 30, 6), (2, 300)]:
        values = rng.choice(choices, shape).astype(DTYPES[type_name])
        for op, k in [("kthvalue", 1), ("kthvalue", 4), ("kthvalue", shape[-1]), ("median", 1), ("nanmedian", 1)]:
            assert_same_bytes(select(tensor_from(values).to(target), op, k), selection.select(values, op, k), op)


def test_the_hash_is_the_cpus_at_any_length_and_alignment(target):
    data = torch.randint(256, (300_000,), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    block = 32 * launch.TILE
    parts = [(0, 1), (0, 8), (3, 16), (8, 23), (0, block - 8), (0, block - 3), (0, block), (1, 2 * block + 5)]
    totals = torch.zeros(len(parts), dtype=torch.int64, device=target)
    for at, (start, size) in enumerate(parts):
        add_hash(totals, at, data.to(target)[start : start + size])
    expected = [_native.hash_memory(data.data_ptr() + start, size, 1) for start, size in parts]
    assert [total % 2**64 for total in totals.tolist()] == expected
