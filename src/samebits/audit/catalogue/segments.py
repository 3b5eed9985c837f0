"""Segment reductions and `bincount`."""

from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import TENSORFLOW, Case, Inputs, floats, integers
from samebits.audit.op import EXACT, ROUNDED, Op, Stock
from samebits.kernels.codes import Buffer

ROWS, WIDTH, SEGMENTS = 16_384, 8, 64
UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
_IDENTITIES = {"sum": 0.0, "prod": 1.0, "min": np.inf, "max": -np.inf}
_LARGEST = float(np.finfo(np.float32).max)


def applied_at(how: str, out: Buffer, index: Buffer | tuple[Buffer, ...], values: Buffer) -> Buffer:
    """Return a copy of `out`, with the values reduced into it at `index`."""
    out = out.copy()
    UFUNCS[how].at(out, index, values)
    return out


def values_for(how: str, make: Inputs, *shape: int) -> Buffer:
    """Return values on which this reduction, and its gradient, can be judged."""
    return {"prod": make.near_one, "min": make.distinct, "max": make.distinct}.get(how, make.normal)(*shape)


def _segment_count(a: SimpleNamespace) -> int:
    return int(a.num_segments if hasattr(a, "num_segments") else np.max(np.array(a.segment_ids.tolist())) + 1)


def _reference(how: str, a: SimpleNamespace) -> Buffer:
    kept, fold = a.segment_ids >= 0, how if how in UFUNCS else "sum"
    ids, data = a.segment_ids[kept], a.data[kept]
    out = applied_at(fold, np.full((_segment_count(a), *data.shape[1:]), _IDENTITIES[fold]), ids, data)
    counts = np.bincount(ids, minlength=len(out)).reshape(-1, *[1] * (out.ndim - 1))
    if how in ("min", "max"):
        # An empty segment holds the type's finite limit if the ids are unsorted, and 0 if they are sorted.
        empty = np.sign(_IDENTITIES[how]) * _LARGEST if hasattr(a, "num_segments") else 0.0
        return np.where(counts > 0, out, empty)
    return np.asarray(out / np.maximum(counts, 1) ** {"mean": 1, "sqrt_n": 0.5}.get(how, 0))


def _cases(how: str, is_sorted: bool, make: Inputs) -> list[Case]:
    def case(about: str, data: Buffer, ids: Buffer, segments: int, **more: Any) -> Case:
        if not is_sorted:
            more["num_segments"] = segments
        return Case(about, data=data, segment_ids=ids, **more)

    ids = make.ids(SEGMENTS, ROWS)
    gaps = integers(0, 0, 3, 3, 3) if is_sorted else integers(3, -1, 0, 3, 3)
    few = integers(0, 0, 0, 1, 2, 2) if is_sorted else integers(2, 0, 0, 1, 2, 0)
    # A product's gradient is hardest at zeros.
    small = floats([0], [2], [3], [0], [0], [0]) if how == "prod" else values_for(how, make, 6, 2)
    return [
        case("many rows", values_for(how, make, ROWS, WIDTH), np.sort(ids) if is_sorted else ids, SEGMENTS),
        case(
            "a few rows",
            small,
            few,
            3,
            stock=("tensorflow", "jax", "numpy") if how == "prod" else ("tensorflow", "jax", "numpy", "torch"),
        ),
        case("empty segments", values_for(how, make, 5), gaps, 5, stock=TENSORFLOW),
    ]


def _in_torch(how: str, is_sorted: bool) -> Stock | None:
    """Return PyTorch's nearest call to a segment reduction, if it has one."""

    def by_lengths(torch: ModuleType, a: SimpleNamespace) -> Array:
        return torch.segment_reduce(a.data, how, lengths=torch.bincount(a.segment_ids))

    def by_index(torch: ModuleType, a: SimpleNamespace) -> Array:
        out = a.data.new_zeros(a.num_segments, *a.data.shape[1:])
        if how == "sum":
            return out.index_add(0, a.segment_ids, a.data)
        return out.index_reduce(
            0, a.segment_ids, a.data, f"a{how}" if how in ("min", "max") else how, include_self=False
        )

    if how == "sqrt_n":
        return None
    return ("segment_reduce", by_lengths) if is_sorted else ("index_add" if how == "sum" else "index_reduce", by_index)


def _record(how: str, is_sorted: bool) -> Op:
    name = f"segment_{how}" if is_sorted else f"unsorted_segment_{how}"

    def in_jax(jax: ModuleType, a: SimpleNamespace) -> Array:
        return getattr(jax.ops, f"segment_{how}")(
            a.data, a.segment_ids, _segment_count(a), indices_are_sorted=is_sorted
        )

    def in_numpy(np: ModuleType, a: SimpleNamespace) -> Array:
        if is_sorted:
            return UFUNCS[how].reduceat(a.data, np.unique(a.segment_ids, return_index=True)[1])
        return applied_at(
            how, np.full((_segment_count(a), *a.data.shape[1:]), _IDENTITIES[how], a.data.dtype), a.segment_ids, a.data
        )

    return Op(
        name,
        cases=partial(_cases, how, is_sorted),
        reference=partial(_reference, how),
        gradients=("data",),
        tolerance=EXACT if how in ("min", "max") else ROUNDED,
        rows=("data", "segment_ids"),
        sorted_by="segment_ids" if is_sorted else None,
        constants=("segment_ids",) if is_sorted else (),
        torch=_in_torch(how, is_sorted),
        tensorflow=(f"math.{name}", lambda tf, a: getattr(tf.math, name)(**vars(a))),
        jax=(f"ops.segment_{how}", in_jax) if how in UFUNCS else None,
        numpy=(f"{UFUNCS[how].__name__}.{'reduceat' if is_sorted else 'at'}", in_numpy) if how in UFUNCS else None,
    )


def _bincount_cases(make: Inputs) -> list[Case]:
    def case(about: str, arr: Buffer, length: int, **more: Any) -> Case:
        return Case(
            about, arr=arr.astype(np.int32), weights=make.normal(len(arr)), minlength=length, maxlength=length, **more
        )

    return [
        case("many values", make.ids(SEGMENTS, ROWS * WIDTH), SEGMENTS),
        case("empty bins", integers(3, 0, 3), 6),
        case("values past maxlength", integers(5, 0, 1, 1), 3, stock=("tensorflow", "jax")),
    ]


OPS = [
    *(_record(how, is_sorted=False) for how in ("sum", "mean", "sqrt_n", "prod", "min", "max")),
    *(_record(how, is_sorted=True) for how in ("sum", "mean", "prod", "min", "max")),
    Op(
        "bincount",
        cases=_bincount_cases,
        reference=lambda a: np.bincount(a.arr, a.weights, a.minlength)[: a.maxlength],
        rows=("arr", "weights"),
        torch=("bincount", lambda torch, a: torch.bincount(a.arr, a.weights, a.minlength)),
        tensorflow=("math.bincount", lambda tf, a: tf.math.bincount(**vars(a))),
        jax=("numpy.bincount", lambda jax, a: jax.numpy.bincount(a.arr, a.weights, length=a.maxlength)),
        numpy=("bincount", lambda np, a: np.bincount(a.arr, a.weights, a.minlength)),
    ),
]
