"""The communication hook for `DistributedDataParallel`."""

import functools
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from samebits.frameworks.torch.distributed.all_reduce import describe, reduce_in_place
from samebits.frameworks.torch.distributed.background import run_in_turn
from samebits.frameworks.torch.distributed.marks import mark_received, mark_sent, unobserved
from samebits.frameworks.torch.distributed.ranks import Ranks, Tag
from samebits.frameworks.torch.distributed.sparse import sparse_mean
from samebits.frameworks.torch.internals import GradBucket


def ddp_hook(state: dist.ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Average gradients exactly: `model.register_comm_hook(None, samebits.distributed.ddp_hook)`.

    Each gradient becomes its exact sum over the ranks, rounded once and divided by their number, whatever the bucket
    size and the order of the ranks. `state` is the model's process group, or None for the default one.
    """
    return average(state, bucket.buffer())


def average(group: dist.ProcessGroup | None, gradients: Tensor, is_active: bool | None = None) -> Future[Tensor]:
    """Begin to average a bucket's gradients over the ranks, beside the rest of the backward pass.

    If `is_active` is given, the divisor is the number of ranks on which it is true.
    """
    ranks = Ranks("ddp_hook", group, Tag.BACKGROUND if gradients.is_cpu else Tag.CALLER)
    is_on_host = ranks.carrier(gradients.device).type == "cpu"

    def reduce() -> Tensor:
        divisor = ranks.size
        with unobserved():
            # On NCCL the comparison would stall the backward pass. DDP has compared the parameters' shapes.
            if is_on_host or is_active is not None:
                kind = "a sparse bucket" if gradients.is_sparse else "a bucket"
                weight = 0 if is_active is False else 1
                divisor = ranks.agree(f"{kind} of {describe(gradients)}", gradients.device, number=weight)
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
    if ranks.group is None or ranks.size == 1:
        future.set_result(reduce())
        return future
    run_in_turn(ranks.group, functools.partial(_fulfil, future, reduce))
    # DDP sees an error only if a callback raises it.
    return future.then(Future.wait)


def _fulfil(future: Future[Tensor], compute: Callable[[], Tensor]) -> None:
    try:
        result = compute()
    except Exception as error:
        future.set_exception(error)  # type: ignore[arg-type]
    else:
        future.set_result(result)


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _on_side_stream(compute: Callable[[], Tensor], device: torch.device) -> Future[Tensor]:
    """Run `compute` on a GPU stream of ours, and return a future whose event DDP's stream then waits for.

    NCCL's waits hold back a stream and not the host, so no thread is needed.
    """
    stream, future = _side_stream(device), Future[Tensor](devices=[device])
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        future.set_result(compute())
    return future
