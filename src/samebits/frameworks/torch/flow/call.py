"""One call of an op: what it reads, its twin in float64, and the nodes of its results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.flow import wide_ops
from samebits.frameworks.torch.flow.shadows import WIDER, bits_of, has_memory, moments_of, view_of
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in
from samebits.frameworks.torch.tracing.op_traits import Traits
from samebits.frameworks.torch.tracing.tensor_hashes import plain_parts
from samebits.trace.flow import Context, Draw, Input, Node, Origin, Phase

if TYPE_CHECKING:
    from samebits.frameworks.torch.flow.follower import Follower

# They bear on a result's rounding or its place in memory, and not on its value.
_NO_MATHEMATICS = {"dtype", "input_dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_NO_MATHEMATICS |= {"generator", "output_mask", "half_to_float"}
_BY_POSITION = "aten._foreach_", "aten._fused_", "aten._amp_foreach_", "samebits.portable_adam_step"


def plain_value(value: object) -> object:
    """An argument as a log and a report hold it."""
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    if isinstance(value, Tensor):
        return value.item() if value.numel() == 1 else None
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else str(value) if isinstance(value, complex | torch.dtype) else type(value).__name__


class Call:
    """It is made before the op runs, which may overwrite its inputs."""

    def __init__(
        self,
        follower: "Follower",
        op: internals.Operator,
        traits: Traits,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        context: Context,
    ) -> None:
        schema = internals.schema_of(op)
        assert schema is not None
        self._follower, self._op, self._traits, self._context = follower, op, traits, context
        self._shadows, names = follower.shadows, [argument.name for argument in schema.arguments]
        self.given: dict[str, Any] = {**dict(zip(names, args, strict=False)), **kwargs}
        self._written = [names[at] for at, _ in traits.writes if self.given.get(names[at]) is not None]
        self._arguments = {x.name: plain_value(x.default_value) for x in schema.arguments if x.has_default_value()}
        # Each input, with its place in its list if the op takes lists one position at a time.
        self._inputs: list[tuple[int | None, Input, Origin]] = []
        self._is_shadowed, self._is_opaque = False, False
        for at, (name, value) in enumerate(self.given.items()):
            if not tensors_in(value):
                self._arguments[name] = plain_value(follower.widened_number(value))
            else:
                self._arguments.pop(name, None)
                if at not in traits.unread and name not in traits.unread:
                    self._read(name, value)
        for name in _NO_MATHEMATICS & self._arguments.keys():
            del self._arguments[name]
        self._wide = {name: self._widened(name, value) for name, value in self.given.items()}

    def _read(self, name: str, value: Any) -> None:
        is_by_position = isinstance(value, list | tuple) and self._traits.name.startswith(_BY_POSITION)
        for at, tensor in enumerate(tensors_in(value)):
            for x in filter(has_memory, plain_parts(tensor)):
                writes = self._follower.writes_or_source(x, self._context)
                read = Input(name, tuple(node for node, _ in writes), view_of(x), x.requires_grad)
                self._inputs.append((at if is_by_position else None, read, max(origin for _, origin in writes)))

    def _widened(self, name: str, value: Any) -> Any:
        def widen(x: Tensor) -> Tensor:
            if x.is_sparse and x.dtype in WIDER:
                return self._shadows.value(x)
            if not has_memory(x):
                self._is_opaque |= x.layout is not torch.strided and x.requires_grad
                return x.to(WIDER.get(x.dtype, x.dtype), copy=True)
            if name in wide_ops.KEPT_NARROW:
                return x.clone()
            if (shadow := self._shadows.get(x)) is not None:
                self._is_shadowed = True
                return shadow
            if name not in self._written:
                return x.to(WIDER.get(x.dtype, x.dtype))
            return self._shadows.make(x) if x.dtype in WIDER else x.clone()

        if any(internals.has_own_dispatch(x) for x in tensors_in(value)):
            self._is_opaque = True
            return None
        return each_tensor(widen, self._follower.widened_number(value))

    def finish(self, result: Any, state: int | None) -> list[tuple[Node, Tensor]]:
        """Run the twin, and make a node of each result. `state` is the generator's if the op drew from it."""
        written = [(at, x) for name in self._written for at, x in enumerate(tensors_in(self.given[name]))]
        wide_written = [
            None if name in wide_ops.KEPT_NARROW else x for name in self._written for x in tensors_in(self._wide[name])
        ]
        returned = list(result) if isinstance(result, list | tuple) else [result]
        needs_twin = self._is_shadowed or any(x.dtype in WIDER for x in tensors_in([returned, [x for _, x in written]]))
        can_follow = state is None or wide_ops.follows_draws(self._traits.name)
        twins = self._twins(result) if needs_twin and can_follow else None
        is_narrow = self._is_opaque or (twins is None and (needs_twin if state is None else self._reads_shadows()))
        outputs = [
            (at, x, wide_written[number] if twins is not None and wide_written else None)
            for number, (at, x) in enumerate(written)
        ]
        for at, x in enumerate(returned):
            if isinstance(x, Tensor) and not any(x is other for _, other in written):
                outputs.append((at, x, twins[at] if twins is not None and at < len(twins) else None))
        nodes = []
        for number, (at, x, wide) in enumerate(outputs):
            is_new = number >= len(written)
            if x.is_sparse and isinstance(wide, Tensor) and wide.is_sparse:
                x, wide = internals.sparse_values(x), internals.sparse_values(wide)
            fits = wide is None or not isinstance(wide, Tensor) or wide.numel() == x.numel()
            if has_memory(x):
                self._keep(x, wide if fits else None, is_new)
            # The other results are workspace, and partly uninitialized.
            if not is_new or at not in self._traits.opaque:
                for part in filter(has_memory, plain_parts(x)):
                    nodes.append((self._node(at, part, is_narrow or not fits or part is not x, state), part))
        return nodes

    def _reads_shadows(self) -> bool:
        return self._is_shadowed and bool(self._inputs)

    def _twins(self, result: Any) -> list[Any] | None:
        # A library's op that writes may have other effects too.
        if self._traits.is_foreign and self._written:
            return None
        with suppress(RuntimeError, TypeError, IndexError, ValueError, KeyError):
            twins = wide_ops.run(self._op, self._traits.name, dict(self._wide), result)
            return list(twins) if isinstance(twins, list | tuple) else [twins]
        return None

    def _keep(self, x: Tensor, wide: Tensor | None, is_new: bool) -> None:
        if wide is not None and wide.shape != x.shape:
            wide = wide.reshape(x.shape)
        if wide is not None and x.dtype not in WIDER and not (x.is_floating_point() or x.is_complex()):
            # Indices and masks need a shadow only where the two runs decide differently.
            wide = None if torch.equal(wide, x) else wide
        held = None if is_new or wide is None else self._shadows.get(x)
        if held is None or wide is None or internals.address_of(held) != internals.address_of(wide):
            is_fresh = is_new and wide is not None and not self._aliases_input(wide)
            self._shadows.put(x, wide, is_fresh)

    def _aliases_input(self, wide: Tensor) -> bool:
        storage = wide.untyped_storage()
        given = (x for value in self._wide.values() for x in tensors_in(value))
        return any(x.layout is torch.strided and x.untyped_storage() is storage for x in given)

    def _node(self, at: int, x: Tensor, is_narrow: bool, state: int | None) -> Node:
        inputs = [(read, origin) for place, read, origin in self._inputs if place is None or place == at]
        arguments, name = self._arguments, self._traits.name
        if is_listed := name.startswith(_BY_POSITION):
            arguments = {key: x[at] if isinstance(x, list) and at < len(x) else x for key, x in arguments.items()}
        shadow, number, draw = self._shadows.get(x), self._follower.next_number(), None
        if state is not None:
            draw = Draw(number, name, tuple(x.shape), self._context, self.given.get("generator") is None, state)
        origin = max([Origin.CONSTANTS if state is None else Origin.DATA, *(origin for _, origin in inputs)])
        is_in_model = self._context.module is not None or self._context.phase is not Phase.FORWARD
        if origin is Origin.DATA and is_in_model and state is None:
            origin = Origin.WEIGHTS
        return Node(
            *(number, name, 0 if is_listed else at, self._context, arguments, tuple(read for read, _ in inputs)),
            *(tuple(x.shape), bits_of(x), moments_of(x if shadow is None else shadow)),
            origin=origin,
            is_narrow=is_narrow,
            draw=draw,
        )
