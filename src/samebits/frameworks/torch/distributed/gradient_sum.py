"""The exact sum of the gradients of micro-batches, wherever each was computed."""

import warnings
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from samebits.arrays.fingerprints import fingerprint
from samebits.base.user_line import user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.distributed.all_reduce import describe, fault_of, reduce_in_place
from samebits.frameworks.torch.distributed.buckets import Bucket, Use
from samebits.frameworks.torch.distributed.marks import mark_received, mark_sent, unobserved
from samebits.frameworks.torch.distributed.ranks import Ranks

# Small parameters travel together, up to this many elements.
BUCKET_ELEMENTS = 1 << 22


class GradientSum:
    """Sums gradients exactly, so that the same micro-batches give the same bits however ranks share them.

        total = GradientSum(model.parameters())
        for batch in this_ranks_micro_batches:
            loss_of(batch).backward()
            total.add()
        total.finish()
        optimizer.step()
        optimizer.zero_grad()

    It takes the place of `DistributedDataParallel`, and needs no process group. Ranks must start from equal weights.
    """

    def __init__(self, parameters: Iterable[Tensor], group: dist.ProcessGroup | None = None) -> None:
        given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        for position, parameter in enumerate(given):
            if fault := _fault_of(parameter):
                raise TypeError(
                    f"GradientSum: parameters must be dense floating-point leaves, but number {position} is {fault}"
                )
        if not given:
            raise ValueError("GradientSum: parameters is empty; a generator can be read only once")
        # Users' pickles hold these attributes.
        self._parameters = list({id(parameter): parameter for parameter in given}.values())
        self._group = group
        self._has_finished = False
        self._buckets: list[Bucket] = []

    def add(self) -> None:
        """Take each parameter's `.grad` into the sum, and set it to None. Call it after each micro-batch."""
        for parameter in self._parameters:
            if parameter.grad is not None:
                mark_sent(parameter.grad)
        with unobserved():
            if any(_was_not_cleared(parameter.grad) for parameter in self._parameters):
                _warn("GradientSum.add: .grad seems to hold the last finish()'s sum. Call zero_grad() after each step.")
            for bucket in self._laid_out():
                bucket.add()

    def finish(self) -> None:
        """Set each `.grad` to the exact sum of all that every rank has added, rounded once, and start afresh.

        Every rank calls it, even one that added nothing. A parameter that got no gradient anywhere gets None.
        """
        ranks = Ranks("GradientSum.finish", self._group)
        with unobserved():
            buckets = self._laid_out()
            self._check_ranks(ranks, buckets)
            if not self._has_finished and ranks.size > 1:
                self._warn_of_other_weights(ranks)
            self._has_finished = True
            uses = torch.tensor([use for bucket in buckets for use in bucket.uses()], device=self._parameters[0].device)
            reduce_in_place(ranks, uses)
            everywhere = map(Use._make, uses.tolist())
            results = [bucket.finish(ranks, [next(everywhere) for _ in bucket.parameters]) for bucket in buckets]
        for bucket, gradients in zip(buckets, results, strict=True):
            for parameter, gradient in zip(bucket.parameters, gradients, strict=True):
                parameter.grad = gradient
                if gradient is not None:
                    gradient._samebits_version = internals.version_of(gradient)  # type: ignore[attr-defined]
                    mark_received(gradient)
        self._buckets = []

    def _check_ranks(self, ranks: Ranks, buckets: list[Bucket]) -> None:
        """Raise on every rank if their parameters differ, or if any has a gradient that it did not add."""
        layout = [[describe(parameter) for parameter in bucket.parameters] for bucket in buckets]
        count, device = sum(p.numel() for p in self._parameters), self._parameters[0].device
        description = f"{len(self._parameters)} parameters of {count:,} elements"
        forgot = any(_was_not_added(parameter.grad) for parameter in self._parameters)
        ranks_that_forgot = ranks.agree(description, device, repr(layout), number=int(forgot))
        if ranks_that_forgot:
            raise RuntimeError(
                "GradientSum.finish: a rank has a gradient that was never added, and would be lost. "
                "Call add() after each backward pass, and zero_grad() after each step."
            )

    def _warn_of_other_weights(self, ranks: Ranks) -> None:
        mine = torch.tensor(
            int(fingerprint(self._parameters)[:15], 16), device=ranks.carrier(self._parameters[0].device)
        )
        if len(set(ranks.gather(mine).tolist())) > 1:
            _warn("GradientSum: the ranks hold different weights. Build the model from one seed, or broadcast it.")

    def _laid_out(self) -> list[Bucket]:
        """The buckets. They are made anew for each sum, since parameters may have been moved, cast or frozen."""
        if not self._buckets:
            filling: dict[object, Bucket] = {}
            for parameter in self._parameters:
                dtype, device = _gradient_type(parameter), parameter.device
                kind = dtype, device, parameter.requires_grad
                if kind not in filling or filling[kind].bounds[-1] + parameter.numel() > BUCKET_ELEMENTS:
                    filling[kind] = Bucket(dtype, device)
                    self._buckets.append(filling[kind])
                filling[kind].append(parameter)
        return self._buckets


def _fault_of(parameter: object) -> str | None:
    """What keeps a parameter's gradients from being summed, worded to follow "it is", or None."""
    if not isinstance(parameter, Tensor):
        return f"a {type(parameter).__name__}"
    if not (parameter.is_floating_point() or parameter.is_complex()):
        # It can have no gradient.
        return None
    if not parameter.is_leaf:
        return "not a leaf"
    return None if torch.nn.parameter.is_lazy(parameter) else fault_of(parameter)


def _gradient_type(parameter: Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(parameter, "grad_dtype", None) or parameter.dtype
    return dtype


def _has_entries(gradient: Tensor) -> bool:
    return bool((internals.sparse_values(gradient) if gradient.is_sparse else gradient).any())


def _was_not_added(gradient: Tensor | None) -> bool:
    return gradient is not None and not _is_last_sum(gradient) and _has_entries(gradient)


def _was_not_cleared(gradient: Tensor | None) -> bool:
    return gradient is not None and _is_last_sum(gradient) and _has_entries(gradient)


def _is_last_sum(gradient: Tensor) -> bool:
    """Whether a gradient still holds the sum that `finish` left in it."""
    finished_at: int | None = getattr(gradient, "_samebits_version", None)
    # Zeroing a sum in place and then a backward pass would have made two changes to it.
    return finished_at is not None and internals.version_of(gradient) <= finished_at + 1


def _warn(message: str) -> None:
    """Warn at the user's line."""
    warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))
