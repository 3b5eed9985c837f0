"""The primitives as PyTorch operators, so that `torch.compile`, `vmap` and tracers can carry them.

Their gradients are in gradients.py. A tensor on a device that has no backend is computed on the CPU and sent back.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.devices import backend_for, reduce_now
from samebits.kernels.reductions import SELECTIONS, Reduce

REDUCE_ROWS = "samebits::reduce_rows"

_LIBRARY = torch.library.Library("samebits", "DEF")


class _BatchInfo(Protocol):
    """What `vmap` tells a batching rule."""

    batch_size: int


# It takes the batch, each argument's batch axis or None, and the arguments. It gives the result and its batch axis.
_BatchingRule = Callable[..., tuple[Tensor, int]]


def reduce_for_op(base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce) -> Tensor:
    """Run the `reduce_rows` primitive on the tensors' backend, with no dispatcher in between."""
    # An op that has a base has checked its index. A gradient, which has no name, uses ids that its op checked.
    return reduce_now(base, ids, src, segments, how, trusted=base is not None or not how.op)


def _reduce(base: Tensor | None, ids: Tensor, src: Tensor, segments: int, *how: Any) -> Tensor:
    return reduce_for_op(base, ids, src, segments, Reduce(*how))


def _others(ids: Tensor, src: Tensor) -> Tensor:
    return (backend_for(src.device) or CPU).product_of_others(ids, src)


def _index_step(x: Tensor, step: str, numbers: Sequence[int], op: str, argument: str) -> Tensor:
    return (backend_for(x.device) or CPU).index_step(step, x, numbers, op, argument)


def _one_by_one(name: str) -> _BatchingRule:
    """The batching rule that calls an operator once for each sample."""

    def batched(info: _BatchInfo, dims: Sequence[object], *args: Any) -> tuple[Tensor, int]:
        def sample(i: int) -> list[object]:
            return [arg.select(dim, i) if isinstance(dim, int) else arg for arg, dim in zip(args, dims, strict=True)]

        return torch.stack([getattr(torch.ops.samebits, name)(*sample(i)) for i in range(info.batch_size)]), 0

    return batched


def _reduce_batched(
    info: _BatchInfo, dims: Sequence[int | None], base: Tensor | None, ids: Tensor, src: Tensor, *rest: object
) -> tuple[Tensor, int]:
    """The batching rule of `reduce_rows`."""
    base_dim, ids_dim, src_dim = dims[:3]
    if ids_dim is not None:
        return _one_by_one("reduce_rows")(info, dims, base, ids, src, *rest)

    def widened(x: Tensor, dim: int | None) -> Tensor:
        return (x[:, None].expand(-1, info.batch_size, -1) if dim is None else x.movedim(dim, 1)).flatten(1)

    # With the same ids for all, the batch is only more columns.
    width = src.shape[1 if src_dim in (None, 2) else 2]
    out = torch.ops.samebits.reduce_rows(
        None if base is None else widened(base, base_dim), ids, widened(src, src_dim), *rest
    )
    return out.unflatten(1, (info.batch_size, width)), 1


def _define(
    schema: str, kernel: Callable[..., Tensor], shape: Callable[..., Tensor], batched: _BatchingRule | None = None
) -> None:
    """Define an operator, with its kernel, a function that gives its result's shape, and its batching rule."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, internals.outside_graphs(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(f"samebits::{name}", shape, lib=_LIBRARY)
    torch.library.register_vmap(f"samebits::{name}", batched or _one_by_one(name), lib=_LIBRARY)


_define(
    "reduce_rows(Tensor? base, Tensor ids, Tensor src, SymInt segments, str reduction, str op, str limit, "
    "bool include_self, bool empty_is_zero, Scalar alpha) -> Tensor",
    _reduce,
    lambda base, ids, src, segments, *how: src.new_empty((segments, src.shape[1])),
    _reduce_batched,
)
_define("product_of_others(Tensor ids, Tensor src) -> Tensor", _others, lambda ids, src: src.new_empty(src.shape))
_define(
    "index_step(Tensor x, str step, SymInt[] numbers, str op, str argument) -> Tensor",
    _index_step,
    lambda x, step, *rest: x.new_empty(x.shape[:-1] if step in SELECTIONS else x.shape, dtype=torch.int64),
)
