"""The communication hook for `DistributedDataParallel`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.futures import Future

from samebits.frameworks.torch.distributed.all_reduce import describe, reduce_in_place
from samebits.frameworks.torch.distributed.background import run_in_turn
from samebits.frameworks.torch.distributed.marks import mark_received, mark_sent, unobserved
from samebits.frameworks.torch.distributed.ranks import BACKGROUND, CALLER, Ranks
from samebits.frameworks.torch.distributed.sparse import sparse_mean
from samebits.frameworks.torch.internals import GradBucket


def ddp_hook(state: Any, bucket: GradBucket) -> Future[Tensor]:
    """Average gradients exactly: `model.register_comm_hook(None, samebits.distributed.ddp_hook)`.

    Each gradient becomes its exact sum over the ranks, rounded once and divided by their number, whatever the bucket
    size and the order of the ranks. `state` is the model's process group, or None for the default one.
    """
    return average(state, bucket.buffer())


def average(group: Any, gradients: Tensor, counts: bool | None = None) -> Future[Tensor]:
    """If `counts` is given, the divisor is the number of ranks on which it is true."""
    ranks = Ranks("ddp_hook", group, BACKGROUND if gradients.is_cpu else CALLER)
    is_on_host = ranks.carrier(gradients.device).type == "cpu"

    def reduce() -> Tensor:
        divisor = ranks.size
        with unobserved():
            # On NCCL the comparison would stall the backward pass. DDP has compared the parameters' shapes.
            if is_on_host or counts is not None:
                what = f"a {'sparse ' * gradients.is_sparse}bucket of {describe(gradients)}"
                divisor = ranks.agree(what, gradients.device, number=counts is not False)
            if gradients.is_sparse:
                return sparse_mean(ranks, gradients, divisor)
            reduce_in_place(ranks, gradients, divisor)
        return gradients

    mark_sent(gradients)
    if not gradients.is_sparse:
        mark_received(gradients)
    if gradients.is_cuda:
        return _on_side_stream(reduce, gradients.device)
    future: Future[Tensor] = Future()
    if ranks.size == 1:
        future.set_result(reduce())
        return future
    run_in_turn(ranks.group, functools.partial(_fulfil, future, reduce))
    # DDP sees an error only if a callback raises it.
    return future.then(Future.wait)


def _fulfil(future: Future[Any], compute: Callable[[], Tensor]) -> None:
    try:
        result = compute()
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(result)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _on_side_stream(compute: Callable[[], Tensor], device: torch.device) -> Future[Tensor]:
    """NCCL's waits hold back a stream and not the host. The future holds an event that DDP's stream then waits for."""
    stream, future = _side_stream(device), Future[Tensor](devices=[device])
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        future.set_result(compute())
    return future
