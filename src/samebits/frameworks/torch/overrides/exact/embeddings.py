"""The dense gradients of `embedding` and `embedding_bag`."""

from enum import IntEnum

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import Backend
from samebits.frameworks.torch.backends.memory import uninitialized
from samebits.frameworks.torch.overrides.arguments import FLOATS, INDEX_TYPES
from samebits.frameworks.torch.overrides.exact.writes import were_indices_checked
from samebits.kernels.codes import Negative, Start
from samebits.kernels.indices import BadIndex


class _BagMode(IntEnum):
    """PyTorch's numbers for how a bag is reduced."""

    SUM = 0
    MEAN = 1
    MAX = 2


def _gradient(
    backend: Backend,
    op: str,
    like: Tensor,
    rows: int,
    ids: Tensor,
    src: Tensor,
    by_frequency: bool,
    padding: int,
    negative: Negative,
) -> Tensor:
    """The gradient of a table of `rows` rows: the exact sum, or mean, of what each one was sent.

    `src` holds rows as wide as the table's, or single elements whose ids count through the whole table.
    """
    grad = uninitialized((rows, like.shape[-1]), like.dtype, like.device)
    dst, reduction = backend.view(grad).reshape(-1, src.shape[1]), "mean" if by_frequency else "sum"
    try:
        backend.reduce_rows(
            dst, backend.view(ids), backend.view(src), reduction, Start.FRESH, negative, were_indices_checked()
        )
    except BadIndex as bad:
        raise IndexError(f"{op}: indices{bad.position} is {bad.value}, but the table has {rows} rows") from None
    if 0 <= padding < rows:
        grad[padding].zero_()
    return grad


def embedding_backward(
    backend: Backend, grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool
) -> Tensor | None:
    if grad.dtype not in FLOATS | {torch.complex64, torch.complex128} or indices.dtype not in INDEX_TYPES:
        return None
    if not grad.ndim or not grad.numel() or grad.numel() != indices.numel() * grad.shape[-1]:
        return None
    src = grad.reshape(-1, grad.shape[-1])
    return _gradient(backend, "embedding's gradient", grad, rows, indices, src, by_frequency, padding, Negative.REFUSE)


def embedding_bag_backward(
    backend: Backend,
    grad: Tensor,
    indices: Tensor,
    bag_of_index: Tensor,
    bag_sizes: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    weights: Tensor | None,
    padding: int = -1,
) -> Tensor | None:
    if grad.dtype not in FLOATS or not grad.numel() or not indices.numel():
        return None
    op, sizes, width = "embedding_bag's gradient", bag_sizes[: len(grad)], grad.shape[1]
    if mode == _BagMode.MAX:
        ids = winners.long() * width + torch.arange(width, device=grad.device)
        ids.masked_fill_(sizes[:, None] <= 0, -1)
        return _gradient(backend, op, grad, rows, ids, grad.reshape(-1, 1), False, padding, Negative.DROP)

    bags = grad
    if mode == _BagMode.MEAN:
        bags = grad.clone(memory_format=torch.contiguous_format)
        backend.divide(backend.view(bags), backend.view(sizes.clamp(min=1)))
    # With `include_last_offset`, indices past the last offset belong to no bag.
    owners = bag_of_index[: len(indices)]
    src = bags.index_select(0, owners.clamp(max=len(bags) - 1))
    if weights is not None:
        backend.multiply(backend.view(src), backend.view(weights[:, None]))
    return _gradient(
        backend, op, grad, rows, indices.masked_fill(owners >= len(bags), -1), src, by_frequency, padding, Negative.DROP
    )
