"""PyTorch's own `all_reduce` of floats in portable mode. Gloo's result depends on the ranks' order and on its build."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.distributed.all_reduce import describe, fault_of, reduce_in_place
from samebits.frameworks.torch.distributed.marks import mark_received, mark_sent, unobserved
from samebits.frameworks.torch.distributed.ranks import Ranks


def install(patches: Patches) -> None:
    patches.wrap(dist.ProcessGroup, "allreduce", _all_reduce)


def _all_reduce(original: Callable[..., Any], group: dist.ProcessGroup, /, *args: Any, **kwargs: Any) -> Any:
    """Any call that is not ours goes on to the dispatcher, which runs it for integers and otherwise refuses it."""
    match args:
        case [Tensor() as tensor], dist.AllreduceOptions() as options if _is_ours(group, tensor):
            for name in ("SUM", "AVG", "MAX", "MIN"):
                if options.reduceOp == getattr(dist.ReduceOp, name):
                    # It ends here even if it was not to wait, so that callbacks start theirs in one order on all ranks.
                    _reduce(Ranks("all_reduce", group), tensor, name)
                    return internals.finished_work([tensor])
    return original(group, *args, **kwargs)


def _is_ours(group: dist.ProcessGroup, tensor: Tensor) -> bool:
    if tensor.is_cpu and tensor.is_floating_point() and not fault_of(tensor):
        # This raises for a group that `torch.distributed` did not make.
        with suppress(ValueError):
            return "cpu:gloo" in dist.get_backend_config(group)
    return False


def _reduce(ranks: Ranks, tensor: Tensor, name: str) -> None:
    mark_sent(tensor)
    with torch.inference_mode(tensor.is_inference()), unobserved():
        ranks.agree(f"{name} of {describe(tensor)}", tensor.device)
        # Like Gloo, it leaves the tensor's version as it is.
        values = tensor.data
        if name in ("SUM", "AVG"):
            reduce_in_place(ranks, values, ranks.size if name == "AVG" else 1)
        else:
            values.copy_((torch.amax if name == "MAX" else torch.amin)(ranks.gather(values), 0))
    mark_received(tensor)
