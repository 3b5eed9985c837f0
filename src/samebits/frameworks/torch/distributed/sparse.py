"""The exact sum of sparse gradients over the ranks. Their entries are few, so every rank gets them all."""

import math

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.devices import reduce_now
from samebits.frameworks.torch.distributed.all_reduce import add_rows
from samebits.frameworks.torch.distributed.ranks import Ranks
from samebits.kernels.reductions import Reduce


def merged(indices: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    """A coalesced tensor, in which the entries at one place are summed exactly."""
    places, ids = indices.unique(dim=1, return_inverse=True) if indices.numel() else (indices, indices[0])
    rows = values.reshape(len(values), math.prod(values.shape[1:]))
    sums = reduce_now(None, ids, rows, places.shape[1], Reduce("sum"), trusted=True)
    sums = sums.view(len(sums), *values.shape[1:])
    return torch.sparse_coo_tensor(places, sums, shape, check_invariants=False, is_coalesced=True)


def sparse_mean(ranks: Ranks, tensor: Tensor, divisor: int) -> Tensor:
    """A new coalesced tensor: the exact sum of every rank's sparse tensor, divided by `divisor`."""
    carrier = ranks.carrier(tensor.device)
    mine = [
        internals.sparse_indices(tensor).T.to(carrier).contiguous(),
        internals.sparse_values(tensor).to(carrier).contiguous(),
    ]
    counts = ranks.gather(torch.tensor([internals.sparse_count(tensor)], device=carrier))[:, 0].tolist()
    theirs = {peer: [part.new_zeros(counts[peer], *part.shape[1:]) for part in mine] for peer in ranks.peers}
    ranks.exchange(dict.fromkeys(ranks.peers, mine), theirs)
    indices, values = (torch.cat(parts) for parts in zip(mine, *theirs.values(), strict=True))
    total = merged(indices.T, values, tensor.shape)
    sums = internals.sparse_values(total)
    sums = (torch.view_as_real(sums) if sums.is_complex() else sums).view(-1)
    # With no rows to add, this only divides.
    add_rows(sums, sums.new_zeros(0, len(sums)), divisor)
    return total.to(tensor.device)
