"""Takes the shadows through the collectives of `torch.distributed`, so that ranks add in float64 too."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.flow.shadows import WIDER, bits_of, has_memory, moments_of, view_of
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in
from samebits.frameworks.torch.tracing.collectives import sent_and_received
from samebits.frameworks.torch.tracing.op_traits import Traits
from samebits.trace.flow import Context, Input, Node, Origin

if TYPE_CHECKING:
    from samebits.frameworks.torch.flow.follower import Follower

# Every rank calls these in one order, so each may wait for the others, and may then make the call a second time.
_OF_ALL_RANKS = tuple(
    f"c10d.{name}" for name in ("all", "_allgather", "broadcast", "reduce", "_reduce", "gather", "scatter")
)


def communicate(
    follower: "Follower",
    op: internals.Operator,
    traits: Traits,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    context: Context,
) -> Any:
    shadows = follower.shadows
    sent, received = ([x for x in tensors_in(side) if has_memory(x)] for side in sent_and_received(op, args))
    if not traits.name.startswith(_OF_ALL_RANKS):
        # What arrives later is then data from outside.
        for x in received:
            shadows.forget(x)
        return op(*args, **kwargs)
    inputs = tuple(Input("input", tuple(n for n, _ in follower.writes_or_source(x, context)), view_of(x)) for x in sent)
    wide = None
    if any(x.dtype in WIDER for x in tensors_in(args)):
        wide = each_tensor(lambda x: shadows.make(x) if has_memory(x) else x.to(WIDER.get(x.dtype, x.dtype)), args)
    result = _wait(op(*args, **kwargs))
    if wide is not None:
        _wait(op(*wide, **kwargs))
    for x in received:
        if wide is None:
            shadows.put(x, None)
        values = shadows.get(x)
        moments = moments_of(x if values is None else values)
        follower.add(
            Node(
                follower.next_number(),
                traits.name,
                0,
                context,
                {},
                inputs,
                tuple(x.shape),
                bits_of(x),
                moments,
                Origin.WEIGHTS,
            ),
            x,
        )
    return result


def _wait(result: Any) -> Any:
    work = result[-1] if isinstance(result, tuple) else result
    if isinstance(work, torch.ScriptObject):
        dist.Work.unbox(work).wait()
    return result
