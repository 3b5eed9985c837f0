"""The dispatch mode that records every op that a thread runs, with the user's line."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from samebits.base.identity import identity
from samebits.base.memo import Memo
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import (
    Operator,
    count_autograd_nodes,
    count_dispatch_modes,
    never_compiled,
    set_key_excluded,
)
from samebits.frameworks.torch.tracing import collectives, races, touched, uninitialized
from samebits.frameworks.torch.tracing.call_paths import call_path
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.op_dump import OpDump
from samebits.frameworks.torch.tracing.op_record import OpRecord, note_partial_write, run_simple
from samebits.frameworks.torch.tracing.op_traits import Role, Traits, traits_of
from samebits.frameworks.torch.tracing.storage_notes import RECEIVED, forget_hashes
from samebits.frameworks.torch.tracing.tensor_hashes import is_plain, plain_tensors_in
from samebits.trace.format import OpFlag
from samebits.trace.stream import CallPath, Stream

_FORWARD_PATHS = 1 << 16
_CONJUGATE, _NEGATIVE = torch.DispatchKey.Conjugate, torch.DispatchKey.Negative
_IN_PLACE = ((0, "self"),)
_ITEM = torch.ops.aten._local_scalar_dense.default
_HAS_CUDA = torch.backends.cuda.is_built()
# By an operator's identity, since its hash is a Python method. An entry keeps its operator alive.
_known: dict[int, tuple[Traits, Operator]] = {}
# Reading a member from its class is slow.
_COMPUTES, _SILENT, _ALLOCATES = Role.COMPUTES, Role.SILENT, Role.ALLOCATES
_RESIZES, _COMMUNICATES = Role.RESIZES, Role.COMMUNICATES
# Arithmetic on flags takes about a microsecond, which most ops would pay.
_WITH_BACKWARD = Memo[OpFlag, OpFlag](lambda flags: flags | OpFlag.BACKWARD)


class Tracer(internals.DispatchModeAroundCompiledCode):
    """Adds each op that reaches the dispatcher to a stream. PyTorch hands the mode on to its backward threads."""

    supports_higher_order_operators = True
    # Whether any thread has run a collective.
    has_communicated = False

    def __init__(self, stream: Stream) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.stream = stream
        # Where each recent autograd node was made, by the node's number.
        self._forward_paths: list[CallPath | None] = [None] * _FORWARD_PATHS
        # How many nodes had been made when an op was last begun.
        self._nodes = count_autograd_nodes()

    @never_compiled
    def __torch_dispatch__(
        self,
        op: Operator,
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        # PyTorch turns these off until we return, and an op that conjugates inside, such as `pinv`, would be wrong.
        set_key_excluded(_CONJUGATE, False)
        set_key_excluded(_NEGATIVE, False)
        try:
            if count_dispatch_modes() and internals.is_compiler_mode_active():
                return op(*args, **kwargs)
            traits, _ = _known.get(identity(op)) or _known.setdefault(identity(op), (traits_of(op), op))
            if not types:
                return self._trace(traits, op, args, kwargs)
            if self._looks_inside(traits, types):
                # The subclass then runs the op with this mode still on.
                return NotImplemented
            # Our own looks at a subclass are none of its business.
            with internals.without_torch_function():
                return self._trace(traits, op, args, kwargs)
        except RuntimeError:
            if (restored := internals.with_numbers_as_tensors(op, args)) is None:
                raise
        return self.__torch_dispatch__(op, types, restored, kwargs)

    def begin(self, flags: OpFlag = OpFlag.NONE) -> OpRecord:
        """Start the record of something that is about to run, and that is more than one simple op."""
        return OpRecord(self.stream, *self._place(flags, 1), moves=False, may_be_negated=True)

    def _place(self, flags: OpFlag, own_frames: int) -> tuple[CallPath | None, OpFlag]:
        """Where an op is about to run, and its flags there. A backward op gets the line and module of its forward op.

        The search for the user's line skips so many of the calls that led here.
        """
        node = internals.current_autograd_node()
        path = None
        if node is not None:
            flags = _WITH_BACKWARD[flags]
            number = internals.number_of_node(node)
            if 0 < self._nodes - number <= _FORWARD_PATHS:
                path = self._forward_paths[number % _FORWARD_PATHS]
        if path is None:
            try:
                frame = sys._getframe(own_frames + 1)
            except ValueError:
                # A thread of PyTorch's own has no other frames.
                frame = None
            path = call_path(frame)
        # An op's node is made just before the op reaches us. A GPU's backward thread counts its own nodes from 0.
        if (nodes := count_autograd_nodes()) > self._nodes:
            for number in range(max(self._nodes, nodes - _FORWARD_PATHS), nodes):
                self._forward_paths[number % _FORWARD_PATHS] = path
            self._nodes = nodes
        return path, flags

    def _looks_inside(self, traits: Traits, types: Sequence[type]) -> bool:
        """Whether to trace the plain ops by which subclasses carry out an op, which then get poison and a schedule."""
        if traits.racy_kernel and self.stream.recorder.schedule:
            # One that declares no inner tensors may have none, and then the op would go unseen.
            return all(hasattr(kind, "__tensor_flatten__") for kind in types)
        return traits.role is Role.ALLOCATES

    def _trace(self, traits: Traits, op: Operator, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        """Run an op, and record it as its role asks."""
        if _HAS_CUDA and is_capturing():
            self.stream.recorder.unseen.add("the ops inside a CUDA graph")
            return op(*args, **kwargs)
        if traits.role is not _COMPUTES:
            if traits.role is _SILENT and count_autograd_nodes() == self._nodes and not Tracer.has_communicated:
                return traits.call(*args, **kwargs)
            if traits.role is _COMMUNICATES:
                return self._communicate(traits.name, op, args, kwargs)
            return self._run_without_row(traits, op, args, kwargs)
        stream = self.stream
        path, flags = self._place(traits.flags, 2)
        if traits.is_simple and not kwargs and stream.dump_at < 0 and not torch.is_inference_mode_enabled():
            return run_simple(stream, path, flags, traits, args)

        record = OpRecord(stream, path, flags, traits.moves, traits.takes_negated)
        unread, read_touched = traits.unread, traits.read_touched
        if read_touched and (before := touched.before_write(read_touched, args)) is not None:
            record.add_inputs((before, *args[1:]))
        else:
            read_touched = None
            record.add_inputs([arg for i, arg in enumerate(args) if i not in unread] if unread else args)
        if kwargs:
            record.add_inputs([value for name, value in kwargs.items() if name not in unread])
        if traits.flags:
            _refine_flags(record, traits, args, kwargs)
        dump = OpDump(stream, op, args, kwargs) if stream.position == stream.dump_at and not stream.ignoring else None

        if traits.racy_kernel and (schedule := self.stream.recorder.schedule):
            result = races.run_on_schedule(traits.racy_kernel, schedule, op, args, kwargs)
        elif traits.keys or traits.is_foreign or torch.is_inference_mode_enabled():
            result = _run_with_keys(traits, op, args, kwargs)
        else:
            result = traits.call(*args, **kwargs)

        if read_touched:
            record.finish(traits.name, (written := read_touched(*args),))
            note_partial_write(result, written)
            if dump:
                dump.save(traits.name, (result,))
            return result
        if traits.is_foreign:
            forget_hashes(plain_tensors_in(args))
        if traits.moves:
            _finish_copy_to_host(result, args)
        outputs = _outputs_of(traits, result, args, kwargs)
        if traits.name == "aten._to_copy" and _only_changes_device(args[0], result):
            # A run on the CPU has no such op. The copy still gets its notes.
            self.stream.ignoring += 1
            try:
                record.finish(traits.name, outputs)
            finally:
                self.stream.ignoring -= 1
        else:
            record.finish(traits.name, outputs)
        if dump:
            dump.save(traits.name, outputs)
        return result

    def _communicate(self, name: str, op: Operator, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        """Run a collective, and record what it sends. What arrives may come later, so it is hashed when first read."""
        record, recorder = self.begin(OpFlag.SENT), self.stream.recorder
        Tracer.has_communicated = True
        recorder.rank = recorder.rank or collectives.own_rank()
        sent, received = map(plain_tensors_in, collectives.sent_and_received(op, args))
        if not self.stream.ignoring:
            if sent:
                record.finish_sending(name, sent)
            for tensor in received:
                tensor.untyped_storage().__dict__[RECEIVED] = True
        forget_hashes(plain_tensors_in(args))
        return op(*args, **kwargs)

    def _run_without_row(
        self, traits: Traits, op: Operator, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        """Run an op that computes nothing, and keep the notes on its memory true."""
        allocates = traits.role is _ALLOCATES
        # Even a view makes an autograd node, whose backward ops need its line.
        if allocates or count_autograd_nodes() != self._nodes:
            path, _ = self._place(traits.flags, 3)
        if op is _ITEM and Tracer.has_communicated:
            tensor = args[0]
            if isinstance(tensor, Tensor) and is_plain(tensor) and hasattr(tensor.untyped_storage(), RECEIVED):
                self.begin().add_receipt(tensor)
        result = traits.call(*args, **kwargs)
        if allocates and is_plain(result) and result.numel():
            uninitialized.fill_with_poison(result, self.stream.recorder.poison, path.line if path else None)
        elif allocates and result.is_quantized:
            uninitialized.clear(result)
        elif traits.role is _RESIZES:
            forget_hashes(plain_tensors_in(args))
        return result


def active_tracer() -> Tracer | None:
    """The innermost tracer among the calling thread's dispatch modes."""
    return next((mode for mode in reversed(internals.dispatch_modes()) if isinstance(mode, Tracer)), None)


@contextmanager
def untraced() -> Iterator[None]:
    """A block for our own ops, which no dispatch mode and no tensor subclass sees."""
    with internals.without_dispatch_modes(), internals.without_torch_function():
        yield


def _run_with_keys(traits: Traits, op: Operator, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """Run an op with the dispatch keys that its kernel has in an untraced run. Our own ops need them off."""
    keys = list(traits.keys)
    # Only these come here straight from their caller. Others may be part of an op that has turned autocast off.
    if traits.is_foreign or torch.is_inference_mode_enabled():
        with internals.with_callers_keys():
            keys += [key for key in traits.autocast_keys if not internals.is_key_excluded(key)]
    if not keys:
        return op(*args, **kwargs)
    with ExitStack() as exits:
        for key in keys:
            exits.enter_context(internals.with_key_excluded(key, False))
        return op(*args, **kwargs)


def _outputs_of(
    traits: Traits, result: object, args: Sequence[object], kwargs: Mapping[str, object]
) -> Sequence[object]:
    """The arguments that an op has written, and then its other results, but for any workspace."""
    # Most ops that write do so to their first argument alone, and return it.
    if traits.writes == _IN_PLACE and result is args[0]:
        return (result,)
    outputs = result if isinstance(result, (tuple, list)) else (result,)
    if traits.opaque:
        outputs = [output for i, output in enumerate(outputs) if i not in traits.opaque]
    if traits.writes:
        written = [args[i] if i < len(args) else kwargs.get(name) for i, name in traits.writes]
        outputs = written + [output for output in outputs if not any(output is other for other in written)]
    return outputs


def _refine_flags(record: OpRecord, traits: Traits, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Add what only the arguments tell: whether an overwrite accumulates instead, and which generator is drawn from."""
    if traits.accumulate is not None and len(args) > traits.accumulate and args[traits.accumulate]:
        record.flags &= ~OpFlag.OVERWRITES
    if OpFlag.RANDOM in traits.flags:
        given = (value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator))
        record.add_generator(next(given, torch.default_generator))


def _finish_copy_to_host(result: object, args: Sequence[object]) -> None:
    """Wait for a copy from a GPU. With `non_blocking`, the host would hash memory that is still being written."""
    if not _HAS_CUDA:
        return
    written = plain_tensors_in((args[0] if result is None else result,))
    if written and written[0].is_cpu:
        for device in {tensor.device for tensor in plain_tensors_in(args) if tensor.is_cuda}:
            torch.cuda.current_stream(device).synchronize()


def _only_changes_device(given: object, result: Tensor) -> bool:
    return isinstance(given, Tensor) and given.device != result.device and given.dtype == result.dtype
