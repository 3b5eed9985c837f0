"""The primitives in a framework's plain ops, for XLA, for saved graphs and for accelerators.

Every result has the bits of our own kernels, but for floating products, and complex values scaled by `alpha`.
"""

from collections.abc import Callable
from functools import partial

from samebits.arrays.adapter import Array
from samebits.arrays.graph.digit_sums import exact_sums
from samebits.arrays.graph.float_bits import FloatFormat, divided, multiplied
from samebits.arrays.graph.graph_ops import GraphOps
from samebits.kernels.codes import DTYPES
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import Reduce

# It is called as `backend(base, ids, src, segments, how)`, for a sum, product, min, max or overwrite with no `alpha`.
Backend = Callable[[Array | None, Array, Array, int, Reduce], Array]

_MEANS = ("mean", "truncated_mean", "sqrt_n")
_LOWEST = -(2**63)


def reduce_rows(
    ops: GraphOps,
    base: Array | None,
    ids: Array,
    src: Array,
    segments: int,
    how: Reduce,
    backend: Backend | None = None,
) -> Array:
    """Reduce rows as `Adapter.reduce_rows` does, for a vector of ids.

    Scaling and means are done here. The reduction itself is left to `backend`, or else done in plain ops too.
    """
    backend = backend or partial(_reduce_in_plain_ops, ops)
    if how.alpha != 1:
        src, how = _scaled(ops, src, how.alpha), how._replace(alpha=1)
    if how.reduction not in _MEANS:
        return backend(base, ids, src, segments, how)
    totals = backend(base, ids, src, segments, how._replace(reduction="sum"))
    counts = _hits(ops, ids, segments) + int(base is not None and how.include_self)
    counts, kind = ops.xp.maximum(counts, 1), ops.type_name(src)
    if "int" in kind:
        wide = "uint64" if kind == "uint64" else "int64"
        totals, counts = ops.astype(totals, wide), ops.astype(counts, wide)
        if how.reduction == "truncated_mean" and kind.startswith("int"):
            totals = ops.xp.where(totals < 0, totals + (counts - 1), totals)
        return ops.astype(totals // counts, kind)
    return _by_parts(ops, lambda fmt, bits: divided(fmt, bits, counts, how.reduction == "sqrt_n"), totals)


def _hits(ops: GraphOps, ids: Array, segments: int) -> Array:
    """Count the ids of each segment, as a column."""
    return ops.segment("sum", ops.xp.ones_like(ops.astype(ids, "int64")), ids, segments)[:, None]


def _by_parts(ops: GraphOps, compute: Callable[..., Array], *arrays: Array | None) -> Array:
    """Call `compute(fmt, *patterns)` on real arrays, or on each part of complex ones."""
    given: Array = arrays[-1]
    if "complex" in (kind := ops.type_name(given)):
        parts = ([x if x is None else part(x) for x in arrays] for part in (ops.xp.real, ops.xp.imag))
        return ops.complex(*(_by_parts(ops, compute, *part) for part in parts))
    fmt = FloatFormat(ops, kind)
    return fmt.floats(compute(fmt, *(x if x is None else fmt.bits(x) for x in arrays)))


def _scaled(ops: GraphOps, src: Array, alpha: complex) -> Array:
    """Multiply by `alpha`, and round to the type of `src`."""
    kind = ops.type_name(src)
    if "int" in kind or kind == "bool":
        return ops.astype(ops.astype(src, "int64") * int(bool(alpha) if kind == "bool" else alpha.real), kind)
    if alpha.imag:
        return src * alpha

    def scale(fmt: FloatFormat, bits: Array) -> Array:
        factor = int(cast(alpha.real, DTYPES[fmt.name]).view(f"int{fmt.size}"))
        return bits ^ fmt.sign if alpha == -1 else multiplied(fmt, bits, ops.xp.zeros_like(bits) + factor)

    return _by_parts(ops, scale, src)


def _reduce_in_plain_ops(
    ops: GraphOps, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce
) -> Array:
    """Do the work of a `Backend` with the framework's own ops."""
    kind, xp = ops.type_name(src), ops.xp
    is_inexact = "float" in kind or "complex" in kind
    counted = base if how.include_self else None
    hit = _hits(ops, ids, segments) > 0
    if is_inexact and how.reduction == "prod":
        wide = "complex128" if "complex" in kind else "float64"
        product = ops.segment("prod", ops.astype(src, wide), ids, segments)
        product = ops.astype(product if counted is None else product * ops.astype(counted, wide), kind)
        return product if base is None else xp.where(hit, product, base)

    def reduce(fmt: FloatFormat | None, old: Array | None, rows: Array) -> Array:
        """Reduce the patterns of floats, or int64 values if there is no format."""
        start = None if counted is None else old
        if how.reduction == "overwrite":
            new = ops.gather(rows, ops.segment("max", ops.arange(rows.shape[0], rows), ids, segments))
        elif fmt and how.reduction == "sum":
            new = _sums_of_those_hit(fmt, start, ids, rows, segments)
        else:
            new = _fold(ops, fmt, kind, start, ids, rows, segments, how.reduction)
        if old is None and how.reduction in ("min", "max"):
            return xp.where(hit, new, 0 if how.empty_is_zero else _limit(fmt, kind, how.reduction))
        return new if old is None else xp.where(hit, new, old)

    if is_inexact:
        return _by_parts(ops, reduce, base, src)
    return ops.astype(reduce(None, base if base is None else ops.astype(base, "int64"), ops.astype(src, "int64")), kind)


def _sums_of_those_hit(fmt: FloatFormat, base: Array | None, ids: Array, src: Array, segments: int) -> Array:
    """Sum exactly, leaving out the empty segments if they are many, so that the work follows the number of rows."""
    ops, rows = fmt.ops, src.shape[0]
    if isinstance(rows, int) and isinstance(segments, int) and segments <= 2 * rows:
        return exact_sums(fmt, base, ids, src, segments)
    hit, count = _hits(ops, ids, segments)[:, 0] > 0, ops.smaller(rows, segments)
    numbers = ops.xp.where(hit, ops.xp.cumsum(ops.astype(hit, "int64")), 0)
    slots = ops.gather(numbers, ids) - 1
    base = base if base is None else ops.gather(base, ops.segment("max", ids, slots, count))
    return ops.gather(exact_sums(fmt, base, slots, src, count), numbers - 1)


def _fold(
    ops: GraphOps,
    fmt: FloatFormat | None,
    kind: str,
    base: Array | None,
    ids: Array,
    src: Array,
    segments: int,
    how: str,
) -> Array:
    """Do a reduction that integers do exactly: any of integers or bools, and the min or max of floats."""
    xp = ops.xp
    if kind == "bool":
        how = {"sum": "max", "prod": "min"}.get(how, how)
    # With its top bit flipped, a uint64 is in order as an int64.
    flip = _LOWEST if kind == "uint64" and how in ("min", "max") else 0

    def keys(x: Array) -> Array:
        if fmt is None:
            return x ^ flip
        return xp.where(fmt.is_nan(x), ~fmt.sign if how == "max" else fmt.sign, fmt.ordered(x))

    found = ops.segment(how, keys(src), ids, segments)
    if base is not None:
        found = {"min": xp.minimum, "max": xp.maximum, "sum": xp.add, "prod": xp.multiply}[how](found, keys(base))
    if fmt is None:
        return xp.maximum(found, 0) if kind == "bool" else found ^ flip
    found = fmt.ordered(found)
    return xp.where(fmt.is_nan(found), fmt.nan, found)


def _limit(fmt: FloatFormat | None, kind: str, reduction: str) -> int:
    """Return the min or max of an empty segment: the type's finite limit, as a pattern or an integer."""
    if fmt:
        return fmt.infinity - 1 | (fmt.sign if reduction == "max" else 0)
    if kind.startswith("int"):
        half_range = 1 << int(kind.removeprefix("int")) - 1
        return -half_range if reduction == "max" else half_range - 1
    return 0 if reduction == "max" else -1


def product_of_others(ops: GraphOps, ids: Array, src: Array, segments: int) -> Array:
    """Return, for each row, the product of the other rows with its id."""
    xp, kind = ops.xp, ops.type_name(src)
    wide = ops.astype(src, "complex128" if "complex" in kind else "float64")
    zero = wide == 0
    nonzero, zeros = xp.where(zero, 1, wide), ops.astype(zero, "int32")
    others = ops.gather(ops.segment("prod", nonzero, ids, segments), ids) / nonzero
    return ops.astype(xp.where(ops.gather(ops.segment("sum", zeros, ids, segments), ids) > zeros, 0, others), kind)


def select(ops: GraphOps, rows: Array, op: str, k: int) -> Array:
    """Find the position of each row's k-th value or median, as `kernels.cpu.selection.select` does.

    It needs no 64-bit types unless the values have one.
    """
    xp, kind, length = ops.xp, ops.type_name(rows), rows.shape[1]
    if "float" in kind:
        fmt = FloatFormat(ops, kind)
        bits = fmt.bits(rows)
        is_nan = fmt.is_nan(bits)
        keys = xp.where(is_nan, fmt.nan, fmt.ordered(xp.where(bits == fmt.sign, 0, bits)))
    elif kind in ("uint32", "uint64"):
        keys = ops.bitcast(rows, kind[1:]) ^ -(1 << int(kind[4:]) - 1)
    else:
        keys = ops.astype(rows, "int64" if kind == "int64" else "int32")

    def first(found: Array) -> Array:
        return xp.where(found, ops.arange(length, rows), length).min(1)

    positions = first(keys == ops.kth_smallest(keys, k if op == "kthvalue" else (length + 1) // 2)[:, None])
    if op == "median" and "float" in kind:
        return xp.where(first(is_nan) < length, first(is_nan), positions)
    return positions


def within(ops: GraphOps, index: Array, size: int, wrap: bool) -> Array:
    """Return the index, with -1 where it is out of range. With `wrap`, a negative one counts from the end."""
    index = ops.xp.where(index < 0, index + size, index) if wrap else index
    return ops.xp.where((index >= 0) & (index < size), index, -1)
