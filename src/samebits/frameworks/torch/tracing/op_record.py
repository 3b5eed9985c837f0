"""One op's row in the trace: the hashes of what it reads and writes, and the notes that it leaves on their memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, get_num_threads

from samebits.base.user_line import Line
from samebits.frameworks.torch.tracing import outside_writes, storage_notes, uninitialized, weights
from samebits.frameworks.torch.tracing.op_traits import Traits
from samebits.frameworks.torch.tracing.storage_notes import (
    HASH,
    HUGE_BYTES,
    LOAN,
    RECEIVED,
    SMALL_BYTES,
    UNINITIALIZED,
    WEIGHT,
    is_exposed,
    is_whole,
)
from samebits.frameworks.torch.tracing.tensor_hashes import (
    NUMBERS,
    SCALARS,
    add_ordinary_inputs,
    hash_plain,
    note_ordinary_result,
    plain_parts,
    plain_tensors_in,
)
from samebits.trace.format import OUTSIDE_WRITE_OP, RECEIPT_OP, OpFlag, ReadingKind
from samebits.trace.hashes import chained_later, describe
from samebits.trace.ids import digest_of
from samebits.trace.later import Digest, after
from samebits.trace.stream import CallPath, Stream, stand_in_seeds


class OpRecord:
    """Gathers what is known of one op: `add_inputs` before it runs, and `finish` after."""

    __slots__ = (
        "_inputs",
        "_may_be_negated",
        "_may_read_poison",
        "_moves",
        "_path",
        "_read_poison",
        "_stream",
        "_threads",
        "flags",
        "line",
    )

    def __init__(
        self,
        stream: Stream,
        path: CallPath | None,
        flags: OpFlag,
        moves: bool,
        may_be_negated: bool,
        inputs: list[object] | None = None,
    ) -> None:
        self._stream, self._path, self.flags = stream, path, flags
        # Whether the op can see a lazily negated view, which few can.
        self._may_be_negated = may_be_negated
        self.line = path.line if path else None
        # An op that only moves elements may carry poison along.
        self._moves = moves
        self._threads = get_num_threads()
        self._inputs = inputs or []
        # The allocation of an input that holds this run's poison.
        self._read_poison: uninitialized.Allocation | None = None
        # That of an input which may be partly uninitialized. A real value may equal one run's poison, so only this one
        # is the same in every run.
        self._may_read_poison: uninitialized.Allocation | None = None

    def add_inputs(self, values: Iterable[Any]) -> None:
        """Take in the tensors and scalars among some arguments, which may be lists."""
        inputs, rest, negated = self._inputs, iter(values), self._may_be_negated
        while (value := add_ordinary_inputs(inputs, rest, negated, storage_notes.is_all_exposed)) is not None:
            if isinstance(value, Tensor):
                for part in plain_parts(value):
                    inputs.append(self._hash_input(part))
                    if value.requires_grad and value.is_leaf:
                        weights.register(self._stream.recorder, part, self.line)
            elif isinstance(value, (list, tuple)):
                self.add_inputs(value)
            elif isinstance(value, SCALARS):
                inputs.append(value)

    def add_generator(self, generator: torch.Generator) -> None:
        """Take in the seed of the generator that the op draws from, and flag the op if the script gave it none."""
        seed = generator.initial_seed()
        self._inputs.append(seed)
        if seed != torch.default_generator.initial_seed():
            self._stream.note_reading(ReadingKind.SEED, "torch.Generator", self.line, str(seed), most=1)
        if ("torch", seed) in stand_in_seeds:
            self.flags |= OpFlag.UNSEEDED

    def finish(self, name: str, outputs: Iterable[Any]) -> None:
        """Add the op to the stream, if it has any results."""
        digests: list[Digest] = []
        shape = ""
        carried = self._may_read_poison if self._moves else None
        for output in outputs:
            if not carried and (found := note_ordinary_result(output, self._threads, self._may_be_negated)):
                digest, label, is_noted = found
                if not is_noted:
                    _note_write(self._stream, self.line, output, digest, None)
                digests.append(digest)
                shape = shape or label
            elif isinstance(output, NUMBERS):
                digests.append(digest_of(repr(output)))
            else:
                for tensor in plain_tensors_in((output,)):
                    digests.append(self._hash_output(tensor, carried))
                    shape = shape or describe(tensor.dtype, tensor.shape).label
        if not digests:
            return
        flags, origin = self.flags, None
        if self._read_poison:
            origin = self._read_poison.line
            if not self._moves:
                flags |= OpFlag.UNINITIALIZED
        # A chain of one hash is that hash.
        results = digests[0] if len(digests) == 1 else chained_later(digests)
        self._stream.add(name, results, self.line, shape, flags, self._inputs, origin, self._threads, self._path)

    def finish_sending(self, name: str, sent: list[Tensor]) -> None:
        """Add a collective to the stream, with the hash of what this rank gives it."""
        for tensor in sent:
            self.add_receipt(tensor)
        self._add_values(name, sent, self.flags)

    def add_receipt(self, tensor: Tensor) -> None:
        """If a tensor holds what came from other ranks, add that to the stream as a row before the op's own."""
        notes = tensor.untyped_storage().__dict__
        if RECEIVED in notes and not self._stream.ignoring:
            self._add_values(RECEIPT_OP, [tensor], OpFlag.RECEIVED | OpFlag.OBSERVED)
            if is_whole(tensor):
                del notes[RECEIVED]

    def _add_values(self, name: str, tensors: list[Tensor], flags: OpFlag) -> None:
        digest = chained_later(hash_plain(uninitialized.initialized_part(tensor), self._threads) for tensor in tensors)
        shape = describe(tensors[0].dtype, tensors[0].shape).label
        # A collective computes nothing here, so its input is its result.
        self._stream.add(name, digest, self.line, shape, flags, inputs=digest, path=self._path)

    def _hash_input(self, tensor: Tensor) -> Digest:
        """The hash of a plain tensor that the op reads, or for a huge one its size."""
        storage, size = tensor.untyped_storage(), tensor.nbytes
        notes = storage.__dict__
        if RECEIVED in notes:
            self.add_receipt(tensor)
        if LOAN in notes and (line := outside_writes.line_of_write(storage)):
            digest = hash_plain(uninitialized.initialized_part(tensor), self._threads)
            self._stream.add(OUTSIDE_WRITE_OP, digest, line, describe(tensor.dtype, tensor.shape).label)
        if allocation := notes.get(UNINITIALIZED):
            if self._moves and size > SMALL_BYTES:
                # The op may take a few rows of a large buffer, and whatever poison it takes stays marked.
                self._may_read_poison = allocation
            else:
                self._look_for_poison(tensor, allocation)
        if size > SMALL_BYTES:
            if HASH in notes and not is_exposed(storage):
                return after(_hash_of, notes[HASH], tensor.storage_offset(), tensor.shape, tensor.stride())
            is_only_sampled = allocation and self._moves and OpFlag.OVERWRITES not in self.flags
            if size > HUGE_BYTES or is_only_sampled:
                self.flags |= OpFlag.UNVERIFIED
                return size
        return hash_plain(tensor, self._threads)

    def _look_for_poison(self, tensor: Tensor, allocation: uninitialized.Allocation) -> None:
        """Remember an input that may hold poison, or drop its storage's note if all of it has been written."""
        if uninitialized.holds_poison(allocation.as_allocated(tensor), self._stream.recorder.poison):
            self._read_poison = allocation
        if is_whole(tensor) and self._read_poison is not allocation and uninitialized.is_surely_initialized(tensor):
            del tensor.untyped_storage().__dict__[UNINITIALIZED]
        else:
            self._may_read_poison = allocation

    def _hash_output(self, tensor: Tensor, carried: uninitialized.Allocation | None) -> Digest:
        """Hash a plain tensor that the op wrote, and note the write.

        If the op may have `carried` poison into it, the poison is left out of the hash.
        """
        hashed = tensor
        if carried:
            hashed = carried.as_allocated(tensor)
            tensor.untyped_storage().__dict__[UNINITIALIZED] = carried._replace(dtype=hashed.dtype)
            # A bool's poison cannot be told from a value, whatever it is cast to.
            hashed = torch.zeros_like(hashed) if carried.dtype is torch.bool else uninitialized.without_poison(hashed)
        digest = hash_plain(hashed, self._threads)
        _note_write(self._stream, self.line, tensor, digest, carried)
        return digest


def run_simple(stream: Stream, path: CallPath | None, flags: OpFlag, traits: Traits, args: Sequence[object]) -> object:
    """Run and record a simple op. Most have only ordinary tensors, and so need no `OpRecord`."""
    inputs: list[object] = []
    rest, negated = iter(args), traits.takes_negated
    if (left := add_ordinary_inputs(inputs, rest, negated, storage_notes.is_all_exposed)) is not None:
        record = OpRecord(stream, path, flags, False, negated, inputs)
        record.add_inputs((left, *rest))
        record.finish(traits.name, (result := traits.call(*args),))
        return result
    result, threads, line = traits.call(*args), get_num_threads(), path.line if path else None
    if found := note_ordinary_result(result, threads, negated):
        digest, shape, is_noted = found
        if not is_noted:
            _note_write(stream, line, result, digest, None)
        stream.add(traits.name, digest, line, shape, flags, inputs, None, threads, path)
    else:
        OpRecord(stream, path, flags, False, negated, inputs).finish(traits.name, (result,))
    return result


def _note_write(
    stream: Stream, line: Line | None, tensor: Tensor, digest: Digest, carried: uninitialized.Allocation | None
) -> None:
    """Bring the notes on a tensor's storage up to date, after an op has written it."""
    storage = tensor.untyped_storage()
    notes, whole = storage.__dict__, tensor.nbytes == storage.nbytes()
    if WEIGHT in notes:
        weights.check_finite(stream.recorder, tensor, line, whole)
    # The op's own write must not pass for another's.
    notes.pop(LOAN, None)
    if whole and not carried and UNINITIALIZED in notes:
        del notes[UNINITIALIZED]
    if whole:
        notes[HASH] = digest
        notes.pop(RECEIVED, None)
    elif HASH in notes or UNINITIALIZED in notes:
        notes[HASH] = after(_hash_of, notes.get(HASH, 0), digest, tensor.storage_offset())


def note_partial_write(dst: Tensor, written: Tensor) -> None:
    """Bring a storage's notes up to date, from those on a copy of the elements that an op has written to it."""
    notes, new = dst.untyped_storage().__dict__, written.untyped_storage().__dict__
    notes[HASH] = after(_hash_of, notes.get(HASH, 0), new.get(HASH, 0), dst.storage_offset())
    if UNINITIALIZED in new:
        notes.setdefault(UNINITIALIZED, new[UNINITIALIZED])


def _hash_of(*parts: object) -> int:
    """A quick hash of integers and tuples of them, which unlike a string's is the same in every process."""
    return hash(parts)
