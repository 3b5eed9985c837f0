"""Two operators that do nothing, but tell a tracer what our collectives send and where they receive."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from samebits.frameworks.torch import internals

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")
for _schema in ("send(Tensor input) -> ()", "receive(Tensor output) -> ()"):
    _LIBRARY.impl(_LIBRARY.define(_schema), lambda tensor: None, "CompositeExplicitAutograd")


def mark_sent(tensor: Tensor) -> None:
    """Tell a tracer, if one is on, that a collective reads this tensor."""
    if internals.count_dispatch_modes():
        torch.ops.samebits.send(_elements(tensor))


def mark_received(tensor: Tensor) -> None:
    """Tell a tracer, if one is on, that a collective writes this tensor."""
    if internals.count_dispatch_modes():
        torch.ops.samebits.receive(_elements(tensor))


def _elements(tensor: Tensor) -> Tensor:
    return internals.sparse_values(tensor) if tensor.is_sparse else tensor.detach()


@contextmanager
def unobserved() -> Iterator[None]:
    """Hide a block from autograd and from a tracer: a collective's own buffers and steps are no concern of theirs."""
    with internals.without_dispatch_modes() if internals.count_dispatch_modes() else nullcontext(), torch.no_grad():
        yield
