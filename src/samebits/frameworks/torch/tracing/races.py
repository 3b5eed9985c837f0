"""Makes a kernel's race show every time, and never by chance.

On a busy machine a kernel's threads mostly run one after another, in the same order in every run. So in a `check`, each
run has a schedule: an order in which the threads might have run. The kernel runs as usual, and raises its own errors.
The elements that it wrote are then given the values that they would have under the run's schedule.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.racy_kernels import RacyKernel, Walk
from samebits.frameworks.torch.tracing.tensor_hashes import is_plain

_RAW_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def run_on_schedule(
    kernel: RacyKernel, schedule: int, op: internals.Operator, args: Sequence[Any], kwargs: Mapping[str, object]
) -> Any:
    """Run an op. If its kernel races in this call, the result is that of the threads' order `schedule`."""
    if torch.get_num_threads() == 1 or not _are_plain_on_cpu((*args, *kwargs.values())):
        return op(*args, **kwargs)
    first = args[0]
    is_in_place = op.name().partition(".")[0].endswith("_") or kwargs.get("out") is first
    walk = before = None
    if is_in_place:
        # The op itself will say what is wrong with its arguments.
        with suppress(RuntimeError, IndexError, ValueError):
            walk = _racing_walk(kernel, first, args)
            before = _memory_of(first)[walk.places] if walk and walk.accumulates else None

    result = op(*args, **kwargs)

    if not is_in_place:
        walk = _racing_walk(kernel, result, args)
        if walk and walk.accumulates:
            result.copy_(first)
    if walk:
        memory = _memory_of(result)
        if before is not None:
            memory.scatter_(0, walk.places, before)
        _write_in_turn(memory, walk, schedule)
    return result


def _are_plain_on_cpu(values: Sequence[object]) -> bool:
    return all(
        _are_plain_on_cpu(value)
        if isinstance(value, list)
        else not isinstance(value, Tensor) or (value.is_cpu and is_plain(value))
        for value in values
    )


def _racing_walk(kernel: RacyKernel, dst: Tensor, args: Sequence[object]) -> Walk | None:
    """The call's writes, if several threads make them. A kernel that has taken PyTorch's place has rules of its own."""
    if not dst.numel() or len(internals.registrations(kernel.overload, "CPU")) > 1:
        return None
    return kernel.walk(dst, *args)


def _memory_of(tensor: Tensor) -> Tensor:
    """The memory from a tensor's first element to its last, as a vector."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((last + 1,), (1,))


def _write_in_turn(memory: Tensor, walk: Walk, schedule: int) -> None:
    """Make one thread's writes after another's. Schedule 1 takes the threads in order, and the others backwards."""
    values = walk.values
    if not walk.accumulates and (raw := _RAW_TYPES.get(memory.itemsize)):
        # `scatter_` lacks some types that `index_put_` has.
        memory, values = memory.view(raw), values.view(raw)
    turns = list(zip(walk.places.split(walk.stretch), values.split(walk.stretch), strict=True))
    if schedule > 1:
        turns.reverse()
    # On a vector, both of these ops are one serial loop.
    for places, written in turns:
        if walk.accumulates:
            memory.index_add_(0, places, written)
        else:
            memory.scatter_(0, places, written)
