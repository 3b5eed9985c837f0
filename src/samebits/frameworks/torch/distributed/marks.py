"""Two operators that do nothing, but tell a tracer what our collectives send and where they receive."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals

_LIBRARY: Any = torch.library.Library("samebits", "FRAGMENT")
for _schema in ("send(Tensor input) -> ()", "receive(Tensor output) -> ()"):
    _LIBRARY.impl(_LIBRARY.define(_schema), lambda tensor: None, "CompositeExplicitAutograd")


def mark_sent(tensor: Tensor) -> None:
    if internals.count_dispatch_modes():
        torch.ops.samebits.send(tensor.detach() if not tensor.is_sparse else internals.sparse_values(tensor))


def mark_received(tensor: Tensor) -> None:
    if internals.count_dispatch_modes():
        torch.ops.samebits.receive(tensor.detach() if not tensor.is_sparse else internals.sparse_values(tensor))


@contextmanager
def unobserved() -> Iterator[None]:
    """Around a whole collective, whose own buffers and steps are no concern of autograd's or a tracer's."""
    with internals.without_dispatch_modes() if internals.count_dispatch_modes() else nullcontext(), torch.no_grad():
        yield
