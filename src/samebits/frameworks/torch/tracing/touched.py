"""Finds the few elements that an indexed write touches in a large tensor, so that the rest need not be read.

Without this, tracing a buffer that is filled row by row would take quadratic time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.tracing.storage_notes import (
    HUGE_BYTES,
    LOAN,
    RECEIVED,
    SMALL_BYTES,
    UNINITIALIZED,
    WEIGHT,
)
from samebits.frameworks.torch.tracing.tensor_hashes import is_plain

# It takes an op's arguments, and returns a copy of the elements of the first that the op writes.
Reader = Callable[..., Tensor]


def _at_indices(dst: Tensor, indices: Sequence[Tensor | None], *_: object) -> Tensor:
    touched: Tensor = torch.ops.aten.index.Tensor(dst, indices)
    return touched


def _along_axis(dst: Tensor, dim: int, index: Tensor, *_: object) -> Tensor:
    return _at_indices(dst, [*[None] * range(dst.ndim)[dim], index.reshape(-1)])


def _scattered(dst: Tensor, dim: int, index: Tensor, *_: object) -> Tensor:
    return dst.gather(dim, index)


def _at_flat_indices(dst: Tensor, index: Tensor, *_: object) -> Tensor:
    return dst.take(index)


READERS: dict[str, Reader] = {
    **dict.fromkeys(("index_put_", "_index_put_impl_"), _at_indices),
    **dict.fromkeys(("index_copy_", "index_add_", "index_fill_", "index_reduce_"), _along_axis),
    **dict.fromkeys(("scatter_", "scatter_add_", "scatter_reduce_"), _scattered),
    "put_": _at_flat_indices,
}


def before_write(read: Reader, args: Sequence[Any]) -> Tensor | None:
    """The elements that an op is about to write, or None if its whole destination should stand for them."""
    dst = args[0]
    if not is_plain(dst) or dst.nbytes <= SMALL_BYTES:
        return None
    notes = dst.untyped_storage().__dict__
    if (UNINITIALIZED not in notes and dst.nbytes <= HUGE_BYTES) or notes.keys() & {LOAN, RECEIVED, WEIGHT}:
        return None
    others = [x for arg in args[1:] for x in (arg if isinstance(arg, list) else [arg]) if isinstance(x, Tensor)]
    if not all(map(is_plain, others)) or sum(x.numel() for x in others) >= dst.numel():
        return None
    try:
        touched = read(*args)
    except (RuntimeError, IndexError):
        # The op itself will say what is wrong with its arguments.
        return None
    if UNINITIALIZED in notes:
        touched.untyped_storage().__dict__[UNINITIALIZED] = notes[UNINITIALIZED]
    return touched
