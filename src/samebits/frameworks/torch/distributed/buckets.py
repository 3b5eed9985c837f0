"""The running sums of a few parameters' gradients, and their totals over the ranks."""

from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import uninitialized
from samebits.frameworks.torch.distributed.all_reduce import reduce_in_place
from samebits.frameworks.torch.distributed.ranks import Ranks
from samebits.frameworks.torch.distributed.running_sums import RunningSums, rounded_sums
from samebits.frameworks.torch.distributed.sparse import merged


class Use(NamedTuple):
    """What gradients a parameter has had, as numbers that the ranks can add up."""

    # On how many ranks it has had a dense gradient, and on how many a sparse one.
    dense: int
    sparse: int
    # The number of sparse dimensions, added up over the latter.
    sparse_dims: int

    @property
    def has_gradient(self) -> bool:
        return bool(self.dense or self.sparse)


class Bucket:
    """The gradient sums of some parameters of one type on one device, end to end.

    It takes no memory until one of them has a gradient. Users' pickles hold its attributes.
    """

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self._device = dtype, device
        self.parameters: list[Tensor] = []
        # Where each parameter starts, and where the last ends, in real numbers, of which a complex one is two.
        self.bounds = [0]
        self._sums: RunningSums | None = None
        # The positions of the parameters that have had a dense gradient.
        self._dense: set[int] = set()
        # For each parameter with sparse gradients, where they had entries.
        self._touched: dict[int, Tensor] = {}

    def append(self, parameter: Tensor) -> None:
        self.parameters.append(parameter)
        self.bounds.append(self.bounds[-1] + parameter.numel() * (2 if parameter.is_complex() else 1))

    def add(self) -> None:
        """Take each parameter's `.grad` into the sums, and set it to None."""
        # Neighbours are added together, since a GPU is waited for at each addition.
        for run in self._runs_of_gradients():
            parts = [self._flattened(number, gradient) for number, gradient in run.items()]
            self._sums = self._sums or RunningSums(self.bounds[-1], self._device)
            self._sums.add(self.bounds[min(run)], torch.cat(parts) if len(parts) > 1 else parts[0])
            for number in run:
                self.parameters[number].grad = None

    def _runs_of_gradients(self) -> list[dict[int, Tensor]]:
        """The gradients by their parameters' positions, split wherever a parameter has none."""
        runs: list[dict[int, Tensor]] = []
        for number, parameter in enumerate(self.parameters):
            if (gradient := parameter.grad) is not None:
                if not runs or number - 1 not in runs[-1]:
                    runs.append({})
                runs[-1][number] = gradient
        return runs

    def _flattened(self, number: int, gradient: Tensor) -> Tensor:
        """A gradient as a dense vector of real numbers. It also notes what kind of gradient the parameter had."""
        if gradient.is_sparse:
            entries = merged(internals.sparse_indices(gradient), internals.sparse_values(gradient), gradient.shape)
            indices, leading = internals.sparse_indices(entries), gradient.shape[: gradient.sparse_dim()]
            touched = self._touched.setdefault(number, indices.new_zeros(leading, dtype=torch.bool))
            places = tuple(indices)
            touched[places] = True
            gradient = torch.zeros(gradient.shape, dtype=gradient.dtype, device=self._device)
            gradient[places] = internals.sparse_values(entries)
        else:
            self._dense.add(number)
        return (torch.view_as_real(gradient.resolve_conj()) if gradient.is_complex() else gradient).reshape(-1)

    def uses(self) -> list[Use]:
        """What gradients each parameter has had on this rank."""
        dims = {number: touched.ndim for number, touched in self._touched.items()}
        return [Use(int(n in self._dense), int(n in dims), dims.get(n, 0)) for n in range(len(self.parameters))]

    def finish(self, ranks: Ranks, uses: list[Use]) -> list[Tensor | None]:
        """Each parameter's sum over all the ranks, given their `uses` added up. It is sparse if every gradient was."""
        if not any(use.has_gradient for use in uses):
            return [None] * len(uses)
        flat = _total(ranks, self._sums or RunningSums(self.bounds[-1], self._device), self._dtype.to_real())
        gradients: list[Tensor | None] = []
        for number, (parameter, use) in enumerate(zip(self.parameters, uses, strict=True)):
            if not use.has_gradient:
                gradients.append(None)
                continue
            gradient = torch.empty_like(parameter, dtype=self._dtype, requires_grad=False)
            parts = torch.view_as_real(gradient) if gradient.is_complex() else gradient
            parts.copy_(flat[self.bounds[number] : self.bounds[number + 1]].view(parts.shape))
            if not use.dense:
                leading = parameter.shape[: use.sparse_dims // use.sparse]
                touched = self._touched.get(number, gradient.new_zeros(leading, dtype=torch.bool)).clone()
                reduce_in_place(ranks, touched)
                gradient = merged(touched.nonzero().T, gradient[touched], gradient.shape)
            gradients.append(gradient)
        return gradients


def _total(ranks: Ranks, sums: RunningSums, dtype: torch.dtype) -> Tensor:
    """Add up the running sums of all the ranks, and round them once to `dtype`.

    Each rank is sent one slice of the others' doubles and spills, rounds its sums, and shares them.
    """
    carrier, peers = ranks.carrier(sums.doubles.device), ranks.peers
    doubles, (at, lost) = sums.doubles.to(carrier), (part.to(carrier) for part in sums.spill())
    if not peers:
        return rounded_sums(doubles[None], at, lost, dtype)
    shares = [ranks.share(len(doubles), rank) for rank in range(ranks.size)]
    own = shares[ranks.rank]
    cuts = torch.searchsorted(at, torch.tensor([*(share.start for share in shares), len(doubles)], device=carrier))
    counts, theirs = cuts.diff(), torch.zeros(ranks.size, dtype=torch.int64, device=carrier)
    ranks.exchange({peer: [counts[peer]] for peer in peers}, {peer: [theirs[peer]] for peer in peers})
    theirs[ranks.rank] = counts[ranks.rank]

    lengths, their_lengths = counts.tolist(), theirs.tolist()
    sends = list(zip((doubles[share] for share in shares), at.split(lengths), lost.split(lengths), strict=True))
    rows = uninitialized((ranks.size, own.stop - own.start), torch.float64, carrier)
    all_at, all_lost = at.new_zeros(sum(their_lengths)), lost.new_zeros(sum(their_lengths))
    receives = list(zip(rows, all_at.split(their_lengths), all_lost.split(their_lengths), strict=True))
    for place, part in zip(receives[ranks.rank], sends[ranks.rank], strict=True):
        place.copy_(part)
    ranks.exchange({peer: sends[peer] for peer in peers}, {peer: receives[peer] for peer in peers})

    flat = uninitialized((len(doubles),), dtype, carrier)
    flat[own] = rounded_sums(rows, all_at - own.start, all_lost, dtype)
    ranks.exchange({peer: [flat[own]] for peer in peers}, {peer: [flat[shares[peer]]] for peer in peers})
    return flat
