"""Says in which phase, module and line each op runs."""

from types import FrameType

from samebits.base.user_line import user_calls
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.module_names import ModuleNames
from samebits.trace.flow import Context, Phase

_REMEMBERED = 1 << 17


class Contexts:
    def __init__(self) -> None:
        self.names = ModuleNames()
        # Whether an optimizer is changing the weights.
        self.is_updating = False
        # The context that made each recent autograd node, by the node's number.
        self._forward: list[Context | None] = [None] * _REMEMBERED
        self._nodes = internals.count_autograd_nodes()
        # Equal contexts are one object, which a log then holds once for each step.
        self._known: dict[Context, Context] = {}

    def has_new_nodes(self) -> bool:
        return internals.count_autograd_nodes() != self._nodes

    def current(self, frame: FrameType | None) -> Context:
        node, module = internals.current_autograd_node(), self.names.running(frame)
        forward = None
        # Activation checkpointing calls the modules again during the backward pass.
        if node is not None and module is None:
            number = internals.number_of_node(node)
            forward = self._forward[number % _REMEMBERED] if 0 < self._nodes - number <= _REMEMBERED else None
        if forward:
            context = forward._replace(phase=Phase.BACKWARD)
        else:
            is_backward = node is not None and module is None
            phase = Phase.BACKWARD if is_backward else Phase.UPDATE if self.is_updating else Phase.FORWARD
            context = Context(phase, module, user_calls(frame))
        context = self._known.setdefault(context, context)
        # An op's node is made just before the op reaches a mode.
        if (nodes := internals.count_autograd_nodes()) > self._nodes:
            for number in range(max(self._nodes, nodes - _REMEMBERED), nodes):
                self._forward[number % _REMEMBERED] = context
            self._nodes = nodes
        return context
