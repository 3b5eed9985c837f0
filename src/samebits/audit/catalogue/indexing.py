"""Reading and writing by index, and `kthvalue` and `median`."""

from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import Case, Inputs, integers
from samebits.audit.catalogue.segments import ROWS, SEGMENTS, WIDTH, applied_at, values_for
from samebits.audit.op import EXACT, ROUNDED, Op
from samebits.kernels.codes import Buffer

_WRITES = "input", "source"
_ROWS = "index", "source"


def _write_cases(make: Inputs, *, overwrites: bool, tail: tuple[int, ...]) -> list[Case]:
    """Return the cases of writing rows of shape `tail` by index.

    Frameworks do not say which of two writes to one place wins, so there they need only repeat.
    """

    def case(about: str, size: int, index: Buffer, shape: tuple[int, ...], **more: Any) -> Case:
        return Case(about, input=make.normal(size, *shape), index=index, source=make.normal(len(index), *shape), **more)

    undefined: dict[str, Any] = {"stock": (), "smooth": False} if overwrites else {}
    # An overwrite shows a race only where two threads reach one place last, so each place gets few writes.
    count = ROWS if tail else ROWS * WIDTH
    size = count // 2 if overwrites else SEGMENTS
    return [
        case("many writes", size, make.ids(size, count), tail, **undefined),
        case("a few writes", 5, integers(4, 0, 2) if overwrites else integers(4, 0, 4, 4), (2,) * len(tail)),
        case("no writes", 2, integers(), (2,) * len(tail)),
    ]


def _added(a: SimpleNamespace) -> Buffer:
    return applied_at("sum", a.input, a.index, a.source)


def _written(a: SimpleNamespace) -> Buffer:
    """Return the input after the writes, where the last to each place wins."""
    last = np.full(len(a.input), -1)
    np.maximum.at(last, a.index, np.arange(len(a.index)))
    out: Buffer = a.input.copy()
    out[last >= 0] = a.source[last[last >= 0]]
    return out


def _assigned(np: ModuleType, a: SimpleNamespace) -> Array:
    out = a.input.copy()
    out[a.index] = a.source
    return out


def _added_to_a_variable(tf: ModuleType, a: SimpleNamespace) -> Array:
    return tf.Variable(a.input).scatter_add(tf.IndexedSlices(a.source, a.index)).read_value()


def _scatter_cases(how: str, make: Inputs) -> list[Case]:
    def case(about: str, size: int, index: Buffer, **more: Any) -> Case:
        old = make.near_one(size, index.shape[1]) if how == "prod" else make.normal(size, index.shape[1])
        return Case(about, input=old, dim=0, index=index, src=values_for(how, make, *index.shape), **more)

    if how == "overwrite":
        many = case("many writes", ROWS // 2, make.ids(ROWS // 2, ROWS, WIDTH), stock=(), smooth=False)
        return [many, case("a few writes", 4, integers([3, 0], [1, 3]))]
    return [
        case("many writes", SEGMENTS, make.ids(SEGMENTS, ROWS, WIDTH)),
        case("a few writes", 4, integers([3, 0], [3, 1], [0, 0])),
    ]


def _scattered(how: str, a: SimpleNamespace) -> Buffer:
    places = a.index, np.arange(a.index.shape[1])
    if how == "overwrite":
        last = applied_at("max", np.full(a.input.shape, -1), places, np.arange(len(a.index))[:, None])
        return np.where(last >= 0, np.take_along_axis(a.src, last, 0), a.input)
    if how == "mean":
        return np.asarray(
            applied_at("sum", a.input, places, a.src)
            / applied_at("sum", np.ones_like(a.input), places, np.ones_like(a.src))
        )
    return applied_at(how, a.input, places, a.src)


def _scatter_reduce(how: str, reduce: str) -> Op:
    return Op(
        f"scatter_reduce/{reduce}",
        cases=partial(_scatter_cases, how),
        reference=partial(_scattered, how),
        gradients=("input", "src"),
        tolerance=EXACT if how == "max" else ROUNDED,
        rows=("index", "src"),
        ours=lambda op, a: op(**vars(a), reduce=reduce),
        torch=("scatter_reduce", lambda torch, a: torch.scatter_reduce(**vars(a), reduce=reduce)),
    )


def _read_cases(tail: tuple[int, ...], make: Inputs) -> list[Case]:
    """Return the cases of reading rows of shape `tail` by index."""
    return [
        Case(
            "many reads", input=make.normal(SEGMENTS, *tail), index=make.ids(SEGMENTS, ROWS if tail else ROWS * WIDTH)
        ),
        Case("a matrix of indices", input=make.normal(4, *(2,) * len(tail)), index=integers([3, 0], [3, 3])),
    ]


def _selection_cases(make: Inputs, **settings: Any) -> list[Case]:
    """Return the cases of `kthvalue` and `median`. Frameworks do not say which of equal values they find."""
    return [
        Case("many ties", input=np.round(4 * make.normal(512, 256)), dim=1, stock=(), smooth=False, **settings),
        Case("an even count", input=make.distinct(3, 4), dim=1, **settings),
    ]


def _selected(a: SimpleNamespace, rank: int) -> tuple[Buffer, Buffer]:
    """Return the first index of each row's value of this rank, and the value."""
    values = np.sort(a.input)[:, rank]
    return np.argmax(a.input == values[:, None], 1), values


OPS = [
    Op(
        "index_add",
        cases=partial(_write_cases, overwrites=False, tail=(WIDTH,)),
        reference=_added,
        gradients=_WRITES,
        rows=_ROWS,
        ours=lambda op, a: op(a.input, 0, a.index, a.source),
        torch=("index_add", lambda torch, a: a.input.index_add(0, a.index, a.source)),
        tensorflow=(
            "tensor_scatter_nd_add",
            lambda tf, a: tf.tensor_scatter_nd_add(a.input, a.index[:, None], a.source),
        ),
        jax=("Array.at[].add", lambda jax, a: a.input.at[a.index].add(a.source)),
        numpy=("add.at", lambda np, a: _added(a)),
    ),
    Op(
        "index_copy",
        cases=partial(_write_cases, overwrites=True, tail=(WIDTH,)),
        reference=_written,
        gradients=_WRITES,
        tolerance=EXACT,
        ours=lambda op, a: op(a.input, 0, a.index, a.source),
        torch=("index_copy", lambda torch, a: a.input.index_copy(0, a.index, a.source)),
        tensorflow=(
            "tensor_scatter_nd_update",
            lambda tf, a: tf.tensor_scatter_nd_update(a.input, a.index[:, None], a.source),
        ),
        jax=("Array.at[].set", lambda jax, a: a.input.at[a.index].set(a.source)),
        numpy=("x[i] = v", _assigned),
    ),
    Op(
        "index_put",
        cases=partial(_write_cases, overwrites=False, tail=(WIDTH,)),
        reference=_added,
        gradients=_WRITES,
        rows=_ROWS,
        ours=lambda op, a: op(a.input, (a.index,), a.source, True),
        torch=("index_put(accumulate)", lambda torch, a: a.input.index_put((a.index,), a.source, True)),
    ),
    Op(
        "index_put/overwrite",
        cases=partial(_write_cases, overwrites=True, tail=(WIDTH,)),
        reference=_written,
        gradients=_WRITES,
        tolerance=EXACT,
        ours=lambda op, a: op(a.input, (a.index,), a.source),
        torch=("index_put", lambda torch, a: a.input.index_put((a.index,), a.source)),
    ),
    Op(
        "put",
        cases=partial(_write_cases, overwrites=False, tail=()),
        reference=_added,
        gradients=_WRITES,
        rows=_ROWS,
        ours=lambda op, a: op(**vars(a), accumulate=True),
        torch=("put(accumulate)", lambda torch, a: a.input.put(a.index, a.source, True)),
    ),
    Op(
        "put/overwrite",
        cases=partial(_write_cases, overwrites=True, tail=()),
        reference=_written,
        gradients=_WRITES,
        tolerance=EXACT,
        torch=("put", lambda torch, a: a.input.put(a.index, a.source)),
    ),
    Op(
        "variable_scatter_add",
        cases=partial(_write_cases, overwrites=False, tail=(WIDTH,)),
        reference=_added,
        rows=_ROWS,
        tensorflow=("Variable.scatter_add", _added_to_a_variable),
    ),
    Op(
        "scatter",
        cases=partial(_scatter_cases, "overwrite"),
        reference=partial(_scattered, "overwrite"),
        gradients=("input", "src"),
        tolerance=EXACT,
        torch=("scatter", lambda torch, a: torch.scatter(**vars(a))),
    ),
    Op(
        "scatter_add",
        cases=partial(_scatter_cases, "sum"),
        reference=partial(_scattered, "sum"),
        gradients=("input", "src"),
        rows=("index", "src"),
        torch=("scatter_add", lambda torch, a: torch.scatter_add(**vars(a))),
        jax=("Array.at[].add", lambda jax, a: a.input.at[a.index, np.arange(a.index.shape[1])].add(a.src)),
    ),
    *(_scatter_reduce(how, reduce) for how, reduce in (("mean", "mean"), ("prod", "prod"), ("max", "amax"))),
    Op(
        "take",
        cases=partial(_read_cases, ()),
        reference=lambda a: a.input[a.index],
        gradients=("input",),
        tolerance=EXACT,
        rows=("index", "result"),
        torch=("take", lambda torch, a: torch.take(a.input, a.index)),
        jax=("numpy.take", lambda jax, a: jax.numpy.take(a.input, a.index)),
        numpy=("take", lambda np, a: np.take(a.input, a.index)),
    ),
    Op(
        "indexing",
        cases=partial(_read_cases, (WIDTH,)),
        reference=lambda a: a.input[a.index],
        gradients=("input",),
        tolerance=EXACT,
        rows=("index", "result"),
        torch=("x[i]", lambda torch, a: a.input[a.index]),
        tensorflow=("gather_nd", lambda tf, a: tf.gather_nd(a.input, a.index[..., None])),
        jax=("x[i]", lambda jax, a: a.input[a.index]),
        numpy=("x[i]", lambda np, a: a.input[a.index]),
    ),
    Op(
        "embedding",
        cases=partial(_read_cases, (WIDTH,)),
        reference=lambda a: a.input[a.index],
        gradients=("input",),
        tolerance=EXACT,
        rows=("index", "result"),
        torch=("F.embedding", lambda torch, a: torch.nn.functional.embedding(a.index, a.input)),
        tensorflow=("nn.embedding_lookup", lambda tf, a: tf.nn.embedding_lookup(a.input, a.index)),
    ),
    Op(
        "kthvalue",
        cases=partial(_selection_cases, k=3),
        reference=lambda a: _selected(a, a.k - 1),
        gradients=("input",),
        tolerance=EXACT,
        ours=lambda op, a: op(**vars(a))[::-1],
        torch=("kthvalue", lambda torch, a: torch.kthvalue(**vars(a))[::-1]),
    ),
    Op(
        "median",
        cases=_selection_cases,
        reference=lambda a: _selected(a, (a.input.shape[1] - 1) // 2),
        gradients=("input",),
        tolerance=EXACT,
        ours=lambda op, a: op(**vars(a))[::-1],
        torch=("median", lambda torch, a: torch.median(**vars(a))[::-1]),
    ),
]
