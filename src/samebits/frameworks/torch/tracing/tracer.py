"""Records every op that a thread runs, with hashes of its inputs and results and the user's line."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.base.user_line import Line, user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled
from samebits.frameworks.torch.tracing import collectives, uninitialized, weights
from samebits.frameworks.torch.tracing.op_traits import ALLOCATES, COMMUNICATES, COMPUTES, DISTURBS, Traits, traits_of
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_capturing, is_plain, plain_parts
from samebits.trace.format import RECEIPT_OP, OpFlag
from samebits.trace.hashes import chained_later, describe
from samebits.trace.later import Digest, after
from samebits.trace.recorder import Stream, digest_of, stand_in_seeds

# A small input is hashed each time that it is read. A larger one that only traced ops can write is known by the
# hash of what was last written to it. Any other is hashed each time, unless it is huge.
_SMALL_BYTES = 1 << 16
_HUGE_BYTES = 1 << 24
_FORWARD_LINES = 1 << 16
_SCALARS = (bool, int, float, complex, str, type(None), torch.dtype, torch.memory_format, torch.layout)
_LAZY_VIEW_KEYS = torch.DispatchKey.Conjugate, torch.DispatchKey.Negative
_ITEM = torch.ops.aten._local_scalar_dense.default
_HAS_CUDA = torch.backends.cuda.is_built()
_nodes_made = internals.count_autograd_nodes
_traits: dict[Any, Traits] = {}


class Call:
    """What is known of one op before it runs."""

    __slots__ = ("flags", "inputs", "line", "may_be_unwritten", "threads", "unwritten")

    def __init__(self, line: Line | None, flags: int) -> None:
        self.line, self.flags, self.threads = line, flags, torch.get_num_threads()
        self.inputs: list[object] = []
        self.unwritten: uninitialized.Note | None = None
        # A real value may equal one run's poison, so this alone is the same in every run.
        self.may_be_unwritten: uninitialized.Note | None = None


class Tracer(internals.DispatchMode):
    """Notes on a tensor's memory are attributes of its storage, and so last exactly as long as it does."""

    supports_higher_order_operators = True

    def __init__(self, stream: Stream) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.stream = stream
        # The line that made each recent autograd node, by the node's number.
        self._forward_lines: list[Line | None] = [None] * _FORWARD_LINES
        self._nodes = _nodes_made()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise `torch.compile` silently runs eagerly, with other bits.
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @never_compiled
    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # PyTorch turns these off until we return, and an op that conjugates inside, such as `pinv`, would be wrong.
        for key in _LAZY_VIEW_KEYS:
            internals.set_key_excluded(key, False)
        if internals.is_compiler_mode_active():
            return op(*args, **kwargs)
        if types:
            # Our own looks at a subclass are none of its business.
            with internals.without_torch_function():
                return self._trace(op, args, kwargs)
        return self._trace(op, args, kwargs)

    def _trace(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if is_capturing():
            self.stream.recorder.unseen.add("the ops inside a CUDA graph")
            return op(*args, **kwargs)
        traits = _traits.get(op) or _traits.setdefault(op, traits_of(op))
        if traits.role == COMMUNICATES:
            return self._communicate(traits.name, op, args, kwargs)
        if traits.role != COMPUTES:
            return self._pass(traits.role, op, args, kwargs)
        call = self.begin(traits.flags)
        unread = traits.unread
        self.read(call, [arg for i, arg in enumerate(args) if i not in unread] if unread else args)
        if kwargs:
            self.read(call, [value for name, value in kwargs.items() if name not in unread])
        if traits.flags:
            self._refine_flags(call, traits, args, kwargs)

        result = op(*args, **kwargs)

        if traits.moves:
            _finish_copy_to_host(result, args)
        outputs = result if isinstance(result, (tuple, list)) else (result,)
        if traits.opaque:
            outputs = [output for i, output in enumerate(outputs) if i not in traits.opaque]
        if traits.writes:
            written = [args[i] if i < len(args) else kwargs.get(name) for i, name in traits.writes]
            outputs = written + [output for output in outputs if not any(output is other for other in written)]
        if traits.name == "aten._to_copy" and _only_changes_device(args[0], result):
            # A run on the CPU has no such op. The copy still gets its notes.
            self.stream.ignoring += 1
            try:
                self.end(call, traits.name, outputs, traits.moves)
            finally:
                self.stream.ignoring -= 1
        else:
            self.end(call, traits.name, outputs, traits.moves)
        return result

    def _communicate(self, name: str, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What arrives may come later, so it is hashed when first read."""
        call, recorder = self.begin(OpFlag.SENT), self.stream.recorder
        recorder.rank = recorder.rank or collectives.own_rank()
        sent, received = (_tensors(side) for side in collectives.sent_and_received(op, args))
        if sent and not self.stream.ignoring:
            for tensor in sent:
                self._note_receipt(call, tensor)
            self._observe(call, name, sent, call.flags)
        for tensor in _tensors(args):
            tensor.untyped_storage().__dict__.pop("_samebits_hash", None)
        for tensor in () if self.stream.ignoring else received:
            tensor.untyped_storage().__dict__["_samebits_received"] = True
        return op(*args, **kwargs)

    def _note_receipt(self, call: Call, tensor: Tensor) -> None:
        notes = tensor.untyped_storage().__dict__
        if "_samebits_received" in notes and not self.stream.ignoring:
            self._observe(call, RECEIPT_OP, [tensor], OpFlag.RECEIVED | OpFlag.OBSERVED)
            if _is_whole(tensor):
                del notes["_samebits_received"]

    def _observe(self, call: Call, name: str, tensors: list[Tensor], flags: int) -> None:
        digest = chained_later(hash_plain(uninitialized.written_part(tensor), call.threads) for tensor in tensors)
        shape = describe(tensors[0].dtype, tensors[0].shape)[0]
        # A collective computes nothing here, so its input is its result.
        self.stream.add(name, digest, call.line, shape, flags, digest)

    def _pass(self, role: int, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if role == ALLOCATES or _nodes_made() != self._nodes:
            line = self.begin(0).line
        if op is _ITEM and is_plain(args[0]) and hasattr(args[0].untyped_storage(), "_samebits_received"):
            self._note_receipt(self.begin(0), args[0])
        result = op(*args, **kwargs)
        if role == ALLOCATES and is_plain(result) and result.numel():
            uninitialized.fill(result, self.stream.recorder.poison)
            result.untyped_storage()._samebits_unwritten = uninitialized.Note(line, result.dtype)
        elif role == DISTURBS:
            for tensor in _tensors(args):
                tensor.untyped_storage().__dict__.pop("_samebits_hash", None)
        return result

    def begin(self, flags: int) -> Call:
        node = internals.current_autograd_node()
        line = None
        if node is not None and 0 < self._nodes - (number := internals.number_of_node(node)) <= _FORWARD_LINES:
            line = self._forward_lines[number % _FORWARD_LINES]
        line = line or user_line(sys._getframe(2))
        # An op's node is made just before the op reaches us. A GPU's backward thread counts its own nodes from 0.
        if (nodes := _nodes_made()) > self._nodes:
            for number in range(max(self._nodes, nodes - _FORWARD_LINES), nodes):
                self._forward_lines[number % _FORWARD_LINES] = line
            self._nodes = nodes
        return Call(line, flags if node is None else flags | OpFlag.BACKWARD)

    def read(self, call: Call, values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, Tensor):
                for part in plain_parts(value):
                    call.inputs.append(self._read_tensor(call, part))
                    if value.requires_grad and value.is_leaf:
                        weights.meet(self.stream.recorder, part, call.line)
            elif isinstance(value, (list, tuple)):
                self.read(call, value)
            elif isinstance(value, _SCALARS):
                call.inputs.append(value)

    def _read_tensor(self, call: Call, tensor: Tensor) -> Any:
        storage, size = tensor.untyped_storage(), tensor.nbytes
        notes = storage.__dict__
        if "_samebits_received" in notes:
            self._note_receipt(call, tensor)
        if note := notes.get("_samebits_unwritten"):
            if uninitialized.holds_poison(note.as_allocated(tensor), self.stream.recorder.poison):
                call.unwritten = note
            if _is_whole(tensor) and call.unwritten is not note and uninitialized.is_surely_written(tensor):
                del notes["_samebits_unwritten"]
            else:
                call.may_be_unwritten = note
        if size > _SMALL_BYTES:
            # NumPy and other processes can write only to memory that cannot be resized.
            if "_samebits_hash" in notes and storage.resizable():
                return after(_hash_of, notes["_samebits_hash"], tensor.storage_offset(), tensor.shape, tensor.stride())
            if size > _HUGE_BYTES:
                call.flags |= OpFlag.UNVERIFIED
                return size
        return hash_plain(tensor, call.threads)

    def _refine_flags(self, call: Call, traits: Traits, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if traits.accumulate is not None and len(args) > traits.accumulate and args[traits.accumulate]:
            call.flags &= ~OpFlag.OVERWRITES
        if call.flags & OpFlag.RANDOM:
            given = (value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator))
            self.draws_from(call, next(given, torch.default_generator))

    def draws_from(self, call: Call, generator: torch.Generator) -> None:
        call.inputs.append(seed := generator.initial_seed())
        if seed != torch.default_generator.initial_seed():
            self.stream.read("seed", "torch.Generator", call.line, str(seed), most=1)
        call.flags |= OpFlag.RANDOM | (OpFlag.UNSEEDED if ("torch", seed) in stand_in_seeds else 0)

    def end(self, call: Call, name: str, outputs: Iterable[Any], moves: bool = False) -> None:
        parts: list[Digest] = []
        shape = ""
        carried = call.may_be_unwritten if moves else None
        for output in outputs:
            if isinstance(output, _SCALARS[:4]):
                parts.append(digest_of(repr(output)))
                continue
            for tensor in _tensors((output,)):
                parts.append(self._written(call, tensor, carried))
                shape = shape or describe(tensor.dtype, tensor.shape)[0]
        if parts:
            flags = call.flags | OpFlag.UNINITIALIZED if call.unwritten and not moves else call.flags
            origin, inputs = call.unwritten and call.unwritten.line, after(_digest_of, *call.inputs)
            self.stream.add(name, chained_later(parts), call.line, shape, flags, inputs, origin, call.threads)

    def _written(self, call: Call, tensor: Tensor, carried: uninitialized.Note | None) -> Digest:
        notes, whole, hashed = tensor.untyped_storage().__dict__, _is_whole(tensor), tensor
        if carried:
            hashed = carried.as_allocated(tensor)
            notes["_samebits_unwritten"] = carried._replace(dtype=hashed.dtype)
            # A bool's poison cannot be told from a value, whatever it is cast to.
            hashed = torch.zeros_like(hashed) if carried.dtype is torch.bool else uninitialized.without_poison(hashed)
        digest = hash_plain(hashed, call.threads)
        if "_samebits_weight" in notes:
            weights.check(self.stream.recorder, tensor, call.line, whole)
        if whole and not carried and "_samebits_unwritten" in notes:
            del notes["_samebits_unwritten"]
        if whole:
            notes["_samebits_hash"] = digest
            notes.pop("_samebits_received", None)
        elif "_samebits_hash" in notes or "_samebits_unwritten" in notes:
            notes["_samebits_hash"] = after(_hash_of, notes.get("_samebits_hash", 0), digest, tensor.storage_offset())
        return digest


def _hash_of(*parts: object) -> int:
    return hash(parts)


def _digest_of(*inputs: object) -> int:
    return digest_of(repr(list(inputs)))


def _finish_copy_to_host(result: Any, args: Sequence[Any]) -> None:
    """With `non_blocking`, the host would hash memory that is still being written."""
    if _HAS_CUDA and (written := _tensors((args[0] if result is None else result,))) and written[0].is_cpu:
        for device in {tensor.device for tensor in _tensors(args) if tensor.is_cuda}:
            torch.cuda.current_stream(device).synchronize()


def _only_changes_device(given: Tensor, result: Tensor) -> bool:
    return given.device != result.device and given.dtype == result.dtype


def _is_whole(tensor: Tensor) -> bool:
    return tensor.nbytes == tensor.untyped_storage().nbytes()


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    found: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            found += plain_parts(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors(value)
    return found
