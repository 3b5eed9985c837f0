"""The primitives in a framework's plain operations, for XLA, for saved graphs and for accelerators.

Every result has the bits of our own kernels, but for floating products, and complex values scaled by `alpha`.
"""

from collections.abc import Callable

from samebits.arrays.adapter import Array
from samebits.arrays.graph.digit_sums import exact_sums
from samebits.arrays.graph.float_bits import Format, divided, multiplied
from samebits.arrays.graph.graph_ops import Toolkit
from samebits.kernels.codes import DTYPES
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import Reduce

# Takes what `reduce_rows` takes, for a sum, product, min, max or overwrite with no `alpha`.
Core = Callable[[Toolkit, Array | None, Array, Array, int, Reduce], Array]

_MEANS = ("mean", "truncated_mean", "sqrt_n")
_LOWEST = -(2**63)


def reduce_rows(
    kit: Toolkit, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce, core: Core | None = None
) -> Array:
    """As `Adapter.reduce_rows`, with a vector of ids."""
    core = core or _plain
    if how.alpha != 1:
        src, how = _scaled(kit, src, how.alpha), how._replace(alpha=1)
    if how.reduction not in _MEANS:
        return core(kit, base, ids, src, segments, how)
    totals = core(kit, base, ids, src, segments, how._replace(reduction="sum"))
    counts = _hits(kit, ids, segments) + int(base is not None and how.include_self)
    counts, kind = kit.xp.maximum(counts, 1), kit.type_name(src)
    if "int" in kind:
        wide = "uint64" if kind == "uint64" else "int64"
        totals, counts = kit.astype(totals, wide), kit.astype(counts, wide)
        if how.reduction == "truncated_mean" and kind.startswith("int"):
            totals = kit.xp.where(totals < 0, totals + (counts - 1), totals)
        return kit.astype(totals // counts, kind)
    return _by_parts(kit, lambda form, bits: divided(form, bits, counts, how.reduction == "sqrt_n"), totals)


def _hits(kit: Toolkit, ids: Array, segments: int) -> Array:
    return kit.segment("sum", kit.xp.ones_like(kit.astype(ids, "int64")), ids, segments)[:, None]


def _by_parts(kit: Toolkit, compute: Callable[..., Array], *arrays: Array | None) -> Array:
    """Calls `compute(form, *patterns)` on real arrays, or on each part of complex ones."""
    given: Array = arrays[-1]
    if "complex" in (kind := kit.type_name(given)):
        parts = ([x if x is None else part(x) for x in arrays] for part in (kit.xp.real, kit.xp.imag))
        return kit.complex(*(_by_parts(kit, compute, *part) for part in parts))
    form = Format(kit, kind)
    return form.floats(compute(form, *(x if x is None else form.bits(x) for x in arrays)))


def _scaled(kit: Toolkit, src: Array, alpha: complex) -> Array:
    kind = kit.type_name(src)
    if "int" in kind or kind == "bool":
        return kit.astype(kit.astype(src, "int64") * int(bool(alpha) if kind == "bool" else alpha.real), kind)
    if alpha.imag:
        return src * alpha

    def scale(form: Format, bits: Array) -> Array:
        factor = int(cast(alpha.real, DTYPES[form.name]).view(f"int{form.size}"))
        return bits ^ form.sign if alpha == -1 else multiplied(form, bits, kit.xp.zeros_like(bits) + factor)

    return _by_parts(kit, scale, src)


def _plain(kit: Toolkit, base: Array | None, ids: Array, src: Array, segments: int, how: Reduce) -> Array:
    kind, xp = kit.type_name(src), kit.xp
    is_inexact = "float" in kind or "complex" in kind
    counted = base if how.include_self else None
    hit = _hits(kit, ids, segments) > 0
    if is_inexact and how.reduction == "prod":
        wide = "complex128" if "complex" in kind else "float64"
        product = kit.segment("prod", kit.astype(src, wide), ids, segments)
        product = kit.astype(product if counted is None else product * kit.astype(counted, wide), kind)
        return product if base is None else xp.where(hit, product, base)

    def reduce(form: Format | None, old: Array | None, rows: Array) -> Array:
        start = None if counted is None else old
        if how.reduction == "overwrite":
            new = kit.gather(rows, kit.segment("max", kit.arange(rows.shape[0], rows), ids, segments))
        elif form and how.reduction == "sum":
            new = _sums_of_those_hit(form, start, ids, rows, segments)
        else:
            new = _fold(kit, form, kind, start, ids, rows, segments, how.reduction)
        if old is None and how.reduction in ("min", "max"):
            return xp.where(hit, new, 0 if how.empty_is_zero else _limit(form, kind, how.reduction))
        return new if old is None else xp.where(hit, new, old)

    if is_inexact:
        return _by_parts(kit, reduce, base, src)
    return kit.astype(reduce(None, base if base is None else kit.astype(base, "int64"), kit.astype(src, "int64")), kind)


def _sums_of_those_hit(form: Format, base: Array | None, ids: Array, src: Array, segments: int) -> Array:
    """The work follows the rows, however many segments there are."""
    kit, rows = form.kit, src.shape[0]
    if isinstance(rows, int) and isinstance(segments, int) and segments <= 2 * rows:
        return exact_sums(form, base, ids, src, segments)
    hit, count = _hits(kit, ids, segments)[:, 0] > 0, kit.smaller(rows, segments)
    numbers = kit.xp.where(hit, kit.xp.cumsum(kit.astype(hit, "int64")), 0)
    slots = kit.gather(numbers, ids) - 1
    base = base if base is None else kit.gather(base, kit.segment("max", ids, slots, count))
    return kit.gather(exact_sums(form, base, slots, src, count), numbers - 1)


def _fold(
    kit: Toolkit, form: Format | None, kind: str, base: Array | None, ids: Array, src: Array, segments: int, how: str
) -> Array:
    """Reductions that integers do exactly."""
    xp = kit.xp
    how = {"sum": "max", "prod": "min"}.get(how, how) if kind == "bool" else how
    flip = _LOWEST if kind == "uint64" and how in ("min", "max") else 0

    def keys(x: Array) -> Array:
        if form is None:
            return x ^ flip
        return xp.where(form.is_nan(x), ~form.sign if how == "max" else form.sign, form.ordered(x))

    found = kit.segment(how, keys(src), ids, segments)
    if base is not None:
        found = {"min": xp.minimum, "max": xp.maximum, "sum": xp.add, "prod": xp.multiply}[how](found, keys(base))
    if form is None:
        return xp.maximum(found, 0) if kind == "bool" else found ^ flip
    found = form.ordered(found)
    return xp.where(form.is_nan(found), form.nan, found)


def _limit(form: Format | None, kind: str, reduction: str) -> int:
    """What an empty segment's min or max is."""
    if form:
        return form.infinity - 1 | (form.sign if reduction == "max" else 0)
    if kind.startswith("int"):
        return -(1 << int(kind[3:]) - 1) if reduction == "max" else (1 << int(kind[3:]) - 1) - 1
    return 0 if reduction == "max" else -1


def product_of_others(kit: Toolkit, ids: Array, src: Array, segments: int) -> Array:
    xp, kind = kit.xp, kit.type_name(src)
    wide = kit.astype(src, "complex128" if "complex" in kind else "float64")
    zero = wide == 0
    nonzero, zeros = xp.where(zero, 1, wide), kit.astype(zero, "int32")
    others = kit.gather(kit.segment("prod", nonzero, ids, segments), ids) / nonzero
    return kit.astype(xp.where(kit.gather(kit.segment("sum", zeros, ids, segments), ids) > zeros, 0, others), kind)


def select(kit: Toolkit, rows: Array, op: str, k: int) -> Array:
    """As `kernels.selection.select`, for a matrix. It needs no 64-bit types unless the values have one."""
    xp, kind, length = kit.xp, kit.type_name(rows), rows.shape[1]
    if "float" in kind:
        form = Format(kit, kind)
        bits = form.bits(rows)
        is_nan = form.is_nan(bits)
        keys = xp.where(is_nan, form.nan, form.ordered(xp.where(bits == form.sign, 0, bits)))
    elif kind in ("uint32", "uint64"):
        keys = kit.bitcast(rows, kind[1:]) ^ -(1 << int(kind[4:]) - 1)
    else:
        keys = kit.astype(rows, "int64" if kind == "int64" else "int32")

    def first(found: Array) -> Array:
        return xp.where(found, kit.arange(length, rows), length).min(1)

    positions = first(keys == kit.kth_smallest(keys, k if op == "kthvalue" else (length + 1) // 2)[:, None])
    if op == "median" and "float" in kind:
        return xp.where(first(is_nan) < length, first(is_nan), positions)
    return positions


def within(kit: Toolkit, index: Array, size: int, wrap: bool) -> Array:
    """The index, with -1 where it is out of range."""
    index = kit.xp.where(index < 0, index + size, index) if wrap else index
    return kit.xp.where((index >= 0) & (index < size), index, -1)
