"""What a collective sends and where it receives, by which a trace tells a rank's own difference from another's."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.trace.marks import ignoring

# The namespaces whose operators are collectives.
NAMESPACES = {"c10d", "_c10d_functional", "c10d_functional", "_c10d_functional_autograd", "_dtensor"}
# The operators by which our own collectives show themselves, from frameworks/torch/distributed/marks.py.
MARKS = {"samebits.send", "samebits.receive"}

# An argument named `tensor` or `tensors` is both sent and received, except by these ops.
_ONLY_SENDING = {"send", "isend"}
_ONLY_RECEIVING = {"recv_", "recv_any_source_", "irecv", "batch_p2p_ops"}
# The functions that send pickled objects.
_OF_OBJECTS = (
    "all_gather_object",
    "gather_object",
    *(f"{op}_object_list" for op in ("broadcast", "scatter", "send", "recv")),
)
# The ops whose tensor carries no data.
_WITHOUT_DATA = {"barrier", "monitored_barrier_", "check_for_nan"}


def sent_and_received(op: internals.Operator, args: Sequence[object]) -> tuple[list[object], list[object]]:
    """The arguments that a collective sends, and those that it receives into. Each may be a list of tensors.

    The results of a functional collective arrive at its `wait_tensor`.
    """
    schema = internals.schema_of(op)
    assert schema is not None
    short = schema.name.partition("::")[2]
    given: dict[str, Any] = {argument.name: value for argument, value in zip(schema.arguments, args, strict=False)}
    sent = [value for name, value in given.items() if name.startswith("input")]
    received = [value for name, value in given.items() if name.startswith("out")]
    if short not in _WITHOUT_DATA and (both := given.get("tensors", given.get("tensor"))) is not None:
        if short not in _ONLY_RECEIVING:
            sent.append(both)
        if short not in _ONLY_SENDING:
            received.append(both)
    if short.startswith("broadcast"):
        # What the other ranks' buffers held is of no account.
        is_root = "root_rank" in given and dist.ProcessGroup.unbox(given["process_group"]).rank() == given["root_rank"]
        return (sent, []) if is_root else ([], received)
    return sent, received


def leave_objects_out(patches: Patches) -> None:
    """Leave the collectives of pickled objects out of the trace.

    A pickle holds addresses, and such things as run names. What matters of it shows in the ops that use it.
    """
    if not dist.is_available():
        return
    for name in _OF_OBJECTS:
        if function := getattr(dist, name, None):
            patches.redirect(inspect.unwrap(function), ignoring)


def own_rank() -> tuple[int, int] | None:
    """This process's rank and the number of ranks. A launcher need not have put them in the environment."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else None
