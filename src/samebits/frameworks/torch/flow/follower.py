"""The dispatch mode that logs each op's results. The script sees the real ones, and the shadows follow beside them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from samebits.base.memo import Memo
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.flow import collectives
from samebits.frameworks.torch.flow.call import Call
from samebits.frameworks.torch.flow.checkpoints import SavedShadows
from samebits.frameworks.torch.flow.contexts import Contexts
from samebits.frameworks.torch.flow.shadows import WIDER, Shadows, bits_of, has_memory, moments_of
from samebits.frameworks.torch.flow.wishes import Wishes
from samebits.frameworks.torch.nested_tensors import tensors_in
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.op_traits import Role, Traits, traits_of
from samebits.trace.flow import SOURCE, Context, Draw, Facts, Node, Origin, Writer
from samebits.trace.format import OpFlag

_TRAITS = Memo(traits_of)
_ITEM, _COPY = torch.ops.aten._local_scalar_dense.default, torch.ops.aten.copy_.default
_LAZY_VIEW_KEYS = torch.DispatchKey.Conjugate, torch.DispatchKey.Negative
_MOST_NUMBERS = 256


class Follower(internals.DispatchMode):
    supports_higher_order_operators = True

    def __init__(self, writer: Writer, saved: SavedShadows, wishes: Wishes, facts: Facts) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.saved, self.wishes, self.contexts = saved, wishes, Contexts()
        self._facts = facts
        self.restart(writer)

    def restart(self, writer: Writer) -> None:
        """Begin a new log, as a forked child does."""
        self.writer, self.shadows, self.count = writer, Shadows(), 0
        self.draws: list[Draw] = []
        # What `item()` would have given in the wider run, for the numbers that it gave lately.
        self._numbers: dict[float, float] = {}

    def gives_way_to_capture(self) -> bool:
        """Whether a CUDA graph is being captured. Reading a tensor would spoil it, and its replays will go unseen."""
        if not is_capturing():
            return False
        self._facts.obstacle = "it captures a CUDA graph, whose ops cannot be followed"
        return True

    def next_number(self) -> int:
        self.count += 1
        return self.count - 1

    @internals.never_compiled
    def __torch_dispatch__(
        self,
        op: internals.Operator,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        # PyTorch turns these off until we return, and an op that conjugates inside would be wrong.
        for key in _LAZY_VIEW_KEYS:
            internals.set_key_excluded(key, False)
        if get_worker_info() or internals.is_compiler_mode_active() or internals.schema_of(op) is None:
            return op(*args, **kwargs)
        if self.gives_way_to_capture():
            return op(*args, **kwargs)
        args, traits = internals.with_numbers_as_tensors(op, args) or args, _TRAITS[op]
        with internals.without_torch_function():
            if traits.role is Role.COMPUTES and not (op is _COPY and self._is_raw_copy(*args[:2])):
                return self._compute(op, traits, args, kwargs)
            if traits.role is Role.COMMUNICATES:
                return collectives.communicate(self, op, traits, args, kwargs, self.contexts.current(sys._getframe()))
            # Even a view makes an autograd node, whose backward ops need its context.
            if self.contexts.has_new_nodes():
                self.contexts.current(sys._getframe())
            result = op(*args, **kwargs)
            if op is _ITEM:
                self._note_number(args[0], result)
            return result

    def _compute(self, op: internals.Operator, traits: Traits, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        call = Call(self, op, traits, args, kwargs, self.contexts.current(sys._getframe()))
        inputs = self.wishes.inputs_to_keep(traits.name, call.given)
        generator = _generator_of(call.given) if OpFlag.RANDOM in traits.flags else None
        state = None if generator is None else bits_of(generator.get_state())
        result = op(*args, **kwargs) if not traits.keys else _run_with_keys(traits, op, args, kwargs)
        # Attention counts as random even without dropout.
        has_drawn = generator is not None and bits_of(generator.get_state()) != state
        nodes = call.finish(result, state if has_drawn else None)
        for node, x in nodes:
            self.add(node, x)
            if inputs is not None:
                self.wishes.offer(node, x, inputs, [tensor for _, tensor in nodes])
        self.draws += [node.draw for node, _ in nodes[:1] if node.draw]
        return result

    def add(self, node: Node, x: Tensor) -> None:
        self.writer.add(node)
        self.shadows.note_write(x, node.number, node.origin, node.bits)

    def writes_or_source(self, x: Tensor, context: Context) -> list[tuple[int, Origin]]:
        """The nodes that a tensor's values come from, and what each is made from.

        What no op wrote gets a node each time that it is read, since anything may have changed it.
        """
        if writes := self.shadows.writes_to(x):
            return [(write.node, Origin.WEIGHTS if x.requires_grad else write.origin) for write in writes]
        bits = bits_of(x)
        if x.dtype in WIDER and (kept := self.saved.find(bits)) is not None:
            self.shadows.put(x, kept.to(x.device))
        shadow = self.shadows.get(x)
        moments = moments_of(x if shadow is None else shadow)
        arguments = {"value": moments[0]} if x.numel() == 1 and not x.is_complex() else {}
        node = Node(self.next_number(), SOURCE, 0, context, arguments, (), tuple(x.shape), bits, moments)
        # With a shadow, it has to be known when the real values change.
        if shadow is None:
            self.writer.add(node._replace(is_narrow=x.dtype in WIDER))
        else:
            self.add(node, x)
        self.wishes.offer(node, x, {}, [x])
        return [(node.number, Origin.WEIGHTS if x.requires_grad else Origin.DATA)]

    def _is_raw_copy(self, to: Tensor, source: object) -> bool:
        if isinstance(source, Tensor) and has_memory(source) and has_memory(to) and self.shadows.is_raw(source):
            self.shadows.follow_raw_copy(to, source)
            return True
        return False

    def _note_number(self, x: Any, number: object) -> None:
        # A round number is more likely to turn up again by chance.
        if (
            isinstance(number, float)
            and number * 4096 % 1
            and has_memory(x)
            and (wide := self.shadows.get(x)) is not None
        ):
            if len(self._numbers) >= _MOST_NUMBERS:
                del self._numbers[next(iter(self._numbers))]
            self._numbers[number] = wide.item()

    def widened_number(self, value: Any) -> Any:
        return self._numbers.get(value, value) if type(value) is float else value


def _generator_of(given: Mapping[str, Any]) -> torch.Generator:
    if isinstance(generator := given.get("generator"), torch.Generator):
        return generator
    first = next(iter(tensors_in(list(given.values()))), None)
    device = torch.device(given.get("device") or "cpu") if first is None else first.device
    if device.type != "cuda":
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]


def _run_with_keys(traits: Traits, op: internals.Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The `foreach` ops leave it to the ops inside them to count each tensor's versions."""
    with internals.with_key_excluded(traits.keys[0], False):
        return op(*args, **kwargs)
