"""What a collective sends and where it receives: a trace tells a rank's own difference from one it was sent."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.trace.marks import ignoring

NAMESPACES = {"c10d", "_c10d_functional", "c10d_functional", "_c10d_functional_autograd", "_dtensor"}
# Those of arrays/torch_marks.py.
MARKS = {"samebits.send", "samebits.receive"}

# For ops whose one tensor argument is neither an input nor an output by its name. The others' is both.
_ONLY_SENDING = {"send", "isend"}
_ONLY_RECEIVING = {"recv_", "recv_any_source_", "irecv", "batch_p2p_ops"}
_OF_OBJECTS = (
    "all_gather_object",
    "gather_object",
    *(f"{op}_object_list" for op in ("broadcast", "scatter", "send", "recv")),
)
_EMPTY = {"barrier", "monitored_barrier_", "check_for_nan"}


def sent_and_received(op: Any, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The arguments, which may be lists. The results of a functional collective arrive at its `wait_tensor`."""
    schema = internals.schema_of(op)
    assert schema is not None
    short = schema.name.partition("::")[2]
    given = {argument.name: value for argument, value in zip(schema.arguments, args, strict=False)}
    sent = [value for name, value in given.items() if name.startswith("input")]
    received = [value for name, value in given.items() if name.startswith("out")]
    if short not in _EMPTY and (both := given.get("tensors", given.get("tensor"))) is not None:
        sent += [] if short in _ONLY_RECEIVING else [both]
        received += [] if short in _ONLY_SENDING else [both]
    if short.startswith("broadcast"):
        # What the other ranks' buffers held is of no account.
        is_root = "root_rank" in given and dist.ProcessGroup.unbox(given["process_group"]).rank() == given["root_rank"]
        return (sent, []) if is_root else ([], received)
    return sent, received


def leave_objects_out(patches: Patches) -> None:
    """A pickle holds addresses, and such things as run names. What matters of it shows in the ops that use it."""
    for name in _OF_OBJECTS if dist.is_available() else ():
        if function := getattr(dist, name, None):
            patches.redirect(inspect.unwrap(function), ignoring)


def own_rank() -> tuple[int, int] | None:
    """With the number of ranks. A launcher need not have put them in the environment."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else None
