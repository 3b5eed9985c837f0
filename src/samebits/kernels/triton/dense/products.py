"""Products of any shape and strides, which serve convolution and attention too.

Each output's chain belongs to one thread, which goes through k in ascending order. A long product's chains run side by
side, and are then summed exactly.
"""

import math
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from samebits.kernels.portable.evaluation import fused_multiply_add
from samebits.kernels.portable.reference import CHAIN_LENGTH
from samebits.kernels.triton import internals
from samebits.kernels.triton.dense.maps import map_formula
from samebits.kernels.triton.dense.operands import Axis, View, merged
from samebits.kernels.triton.dense.reductions import reduce_formula
from samebits.kernels.triton.dense.text import Pattern, Text, count_of, describe
from samebits.kernels.triton.launch import INTERPRETED, Kernel, blocks, inlined, new_tensor, power_of_two_from

# `tl.dot` takes no side that is shorter.
_LEAST_SIDE = 16
_MOST_ROWS, _MOST_COLUMNS, _DEPTH = (1024, 1024, 256) if INTERPRETED else (128, 64, 16)
# Tables are kept. For a longer k, one leaves out the outermost axis.
_LONGEST_TABLE = 1 << 16
_OUT, _A, _B, _START, _ADDEND = range(5)


class Tile(NamedTuple):
    rows: int
    columns: int
    # With a depth of 1, the kernel does its own FMAs, and takes no `tl.dot`.
    depth: int


def _chain_in_interpreter(a: tl.tensor, b: tl.tensor, total: tl.tensor) -> tl.tensor:
    """What a GPU's `tl.dot` gives. The interpreter's is NumPy's product, which has other bits."""
    left, right, sums = map(internals.values_in_interpreter, (a, b, total))
    for k in range(len(right)):
        sums = fused_multiply_add(left[:, k, None], right[k], sums)
    return internals.like_in_interpreter(total, sums)


def _chain(a: tl.tensor, b: tl.tensor, total: tl.tensor) -> tl.tensor:
    return tl.dot(a, b, total, input_precision="ieee")


chain = _chain_in_interpreter if INTERPRETED else inlined(_chain)


def contract(
    real: torch.dtype, out: View, a: View, b: View, ranks: tuple[int, int, int], addend: View | None, continues: bool
) -> None:
    """a b + addend. `ranks` counts the axes of the batch, of m and of k, as `_dense.pyi` says."""
    if not math.prod(out.shape):
        return
    depth = math.prod(a.shape[ranks[0] + ranks[1] :])
    start = out if continues else None
    if depth <= CHAIN_LENGTH:
        _run_chains(real, out, 0, a, b, ranks, start, addend)
        return
    parts = new_tensor(_device_of(out), (blocks(depth, CHAIN_LENGTH), *out.shape), real)
    _run_chains(real, View(parts, 0, out.shape, parts.stride()[1:]), parts.stride(0), a, b, ranks, start, None)
    total = out if addend is None else View.of(new_tensor(parts.device, out.shape, real))
    whole = total._replace(shape=(1, *total.shape), strides=(0, *total.strides))
    reduce_formula("copy", real, True, parts.shape, [whole], [View.of(parts)])
    if addend is not None:
        map_formula("add", real, [out], [total, addend])


def _run_chains(
    real: torch.dtype,
    out: View,
    chain_stride: int,
    a: View,
    b: View,
    ranks: tuple[int, int, int],
    start: View | None,
    addend: View | None,
) -> None:
    views = [out, a, b, start or View(0.0), addend or View(0.0)]
    groups = _groups(views, ranks)
    batch, m, n, k = map(count_of, groups.values())
    tile = _tile(real, m, n, k)
    # Taking k apart into several axes would cost more than the FMAs do, so a table stands for them.
    kept, places = int(k > _LONGEST_TABLE), None
    if k and len(listed := groups["k"][kept:]) > 1:
        places = _places_along(tuple(listed), _device_of(out))
        groups["k"][kept:] = [Axis(count_of(listed), (0,) * len(views))]
    pattern, values = describe(real, views, groups)
    programs = max(blocks(k, CHAIN_LENGTH), 1) * batch * blocks(m, tile.rows) * blocks(n, tile.columns)
    _kernel(pattern, tile, addend is not None, places is not None).run(programs, [*values, batch, chain_stride, places])


def _device_of(view: View) -> torch.device:
    assert isinstance(view.base, torch.Tensor)
    return view.base.device


@lru_cache(256)
def _places_along(axes: tuple[Axis, ...], device: torch.device) -> torch.Tensor:
    """Where each term's factor lies in `a`, and after those, in `b`."""
    steps = [[np.arange(axis.size) * axis.strides[operand] for axis in axes] for operand in (_A, _B)]
    places = np.concatenate([reduce(np.add.outer, each).ravel() for each in steps])
    return torch.from_numpy(places.astype(np.int32 if abs(places).max() < 2**31 else np.int64)).to(device)


def _groups(views: list[View], ranks: tuple[int, int, int]) -> dict[str, list[Axis]]:
    batch, m, k = ranks
    shape, rank = views[_OUT].shape, len(views[_OUT].shape)
    a, b = (view.strides_in(len(view.shape)) for view in views[_A : _B + 1])
    of_a, of_b = (*a[: batch + m], *(0,) * (rank - batch - m)), (*b[:batch], *(0,) * m, *b[batch + k :])
    of_out, of_start, of_addend = (views[at].strides_in(rank) for at in (_OUT, _START, _ADDEND))
    outer = list(map(Axis, shape, zip(of_out, of_a, of_b, of_start, of_addend, strict=True)))
    inner = zip(views[_A].shape[batch + m :], a[batch + m :], b[batch : batch + k], strict=True)
    return {
        "batch": merged(outer[:batch]),
        "m": merged(outer[batch : batch + m]),
        "n": merged(outer[batch + m :]),
        "k": merged(Axis(size, (0, left, right, 0, 0)) for size, left, right in inner),
    }


def _tile(real: torch.dtype, m: int, n: int, k: int) -> Tile:
    rows, columns = power_of_two_from(m), power_of_two_from(n)
    # For doubles, `tl.dot` takes the tensor cores, whose order is their own. A short, thin product is all padding.
    if real is torch.float64 or (min(m, n) == 1 and k <= 64 and not INTERPRETED):
        columns = min(columns, _MOST_COLUMNS if m > 1 else 1024)
        return Tile(min(rows, _MOST_COLUMNS**2 // 4 // columns or 1), columns, 1)
    if INTERPRETED:
        return Tile(min(rows, _MOST_ROWS), min(columns, _MOST_COLUMNS), max(min(power_of_two_from(k), _DEPTH), 2))
    return Tile(max(min(rows, _MOST_ROWS), _LEAST_SIDE), max(min(columns, _MOST_COLUMNS), _LEAST_SIDE), _DEPTH)


@cache
def _kernel(pattern: Pattern, tile: Tile, has_addend: bool, has_places: bool) -> Kernel:
    text, (rows, columns, depth), whole = Text(pattern), tile, ("batch", "m", "n")
    text.parameters += ["batches", "chain_stride: tl.int64", "places"]
    text.add(
        f"program = tl.program_id(0).to({text.index})",
        f"down, across = (m_count + {rows - 1}) // {rows}, (n_count + {columns - 1}) // {columns}",
        "part = program // (across * down * batches)",
    )
    text.always_inside.add("batch")
    text.walk("batch", "program // (across * down) % batches")
    text.walk("m", text.span(f"program // across % down * {rows}", rows, "[:, None]"))
    text.walk("n", text.span(f"program % across * {columns}", columns, "[None, :]"))
    start = text.load(_START, whole, " & (m * 0 + part == 0)")
    text.add(
        f"total = tl.broadcast_to({start}, [{rows}, {columns}])",
        f"first = part * {CHAIN_LENGTH}",
        f"end = tl.minimum(first + {CHAIN_LENGTH}, k_count)",
        f"for at in range(first, end, {depth}):",
    )
    text.indent += 1
    text.walk("k", text.span("at", depth, "[None, :]"), "ka")
    text.walk("k", text.span("at", depth, "[:, None]"), "kb")
    if has_places:
        inner, length = ("1", "k_size1") if len(dict(pattern.groups)["k"]) > 1 else ("", "k_count")
        text.add(f"ka_place{_A} += tl.load(places + ka{inner}, mask=ka_is_inside, other=0)")
        text.add(f"kb_place{_B} += tl.load(places + {length} + kb{inner}, mask=kb_is_inside, other=0)")
    # Past the end both factors are zeros, which can change only the sign of a zero.
    text.add(f"a = {text.load(_A, ('batch', 'm', 'ka'))}", f"b = {text.load(_B, ('batch', 'kb', 'n'))}")
    text.add(f"total = {'chain' if depth > 1 else 'tl.fma'}(a, b, total)")
    text.indent -= 1
    # This also stands between `tl.dot` and the addend, from which Triton would otherwise start the chain.
    text.add("total = tl.where(total == 0, 0.0, total)")
    if has_addend:
        text.add(f"total = total + {text.load(_ADDEND, whole)}")
    text.add(f"base{_OUT} += part.to(tl.int64) * chain_stride")
    text.store(_OUT, whole, "total")
    return text.kernel("multiply", chain=chain)
