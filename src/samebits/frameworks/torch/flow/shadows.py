"""What is known of each storage: its shadow, which holds the same elements as computed in float64, and who wrote them.

A storage with no shadow stands for itself, as data and random numbers do. Nothing here changes a real tensor.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_plain, packed
from samebits.kernels._native import moments
from samebits.trace import later
from samebits.trace.flow import Moments, Origin

_NOTE = "_samebits_flow"
# A buffer that is filled a row at a time remembers only its latest writers.
_MOST_WRITES = 256
WIDER = {
    **dict.fromkeys((torch.float32, torch.bfloat16, torch.float16), torch.float64),
    torch.complex64: torch.complex128,
}


class Write(NamedTuple):
    node: int
    origin: Origin
    # The stretch of the storage in bytes, and what is needed to hash it again.
    start: int
    end: int
    view: tuple[tuple[int, ...], tuple[int, ...], int]
    dtype: torch.dtype
    bits: int


@dataclass
class Notes:
    # A forked child does not go on from its parent's nodes.
    owner: object
    # The type of the storage's real numbers. The shadow is flat, and has one element for each.
    dtype: torch.dtype
    shadow: Tensor | None = None
    writes: list[Write] = field(default_factory=list)


def has_memory(x: Tensor) -> bool:
    return is_plain(x) and internals.has_storage(x) and bool(x.numel() and internals.address_of(x))


def bits_of(x: Tensor) -> int:
    return later.now(hash_plain(packed(x), torch.get_num_threads()))


def moments_of(x: Tensor) -> Moments:
    if x.is_complex():
        x = torch.view_as_real(x.resolve_conj())
    if x.dtype is not torch.float32 and x.dtype is not torch.float64:
        x = x.double()
    # The order of the elements is of no account, so a transposed tensor needs no copy.
    if not (x.is_cpu and is_dense(x) and not x.is_neg()):
        x = packed(x)
    return moments(internals.address_of(x), x.numel(), x.itemsize, torch.get_num_threads())


def view_of(x: Tensor) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(x.shape), x.stride(), int(x.storage_offset())


def _span(x: Tensor) -> int:
    if x.is_contiguous():
        return x.numel()
    return 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))


def is_dense(x: Tensor) -> bool:
    """Whether the elements fill a stretch of memory, each once."""
    if x.is_contiguous():
        return True
    filled = 1
    for stride, size in sorted(pair for pair in zip(x.stride(), x.shape, strict=True) if pair[1] > 1):
        if stride != filled:
            return False
        filled *= size
    return True


def _stretch(x: Tensor) -> tuple[int, int]:
    start = int(x.storage_offset()) * x.itemsize
    return start, start + _span(x) * x.itemsize


def _part_type(x: Tensor) -> torch.dtype:
    return x.dtype.to_real() if x.dtype.is_complex else x.dtype


def _whole(x: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype, device=x.device).set_(x.untyped_storage())


class Shadows:
    def notes(self, x: Tensor) -> Notes | None:
        """A tensor's notes, unless it reads the storage as another type than was written."""
        notes: Notes | None = x.untyped_storage().__dict__.get(_NOTE)
        return notes if notes and notes.owner is self and notes.dtype is _part_type(x) else None

    def _own_notes(self, x: Tensor) -> Notes:
        if (notes := self.notes(x)) is None:
            notes = x.untyped_storage().__dict__[_NOTE] = Notes(self, _part_type(x))
        return notes

    def writes_to(self, x: Tensor) -> list[Write]:
        """The writes that a tensor reads. If NumPy has since changed its memory, all that was known is forgotten."""
        if (notes := self.notes(x)) is None:
            return []
        start, end = _stretch(x)
        writes = [write for write in notes.writes if write.start < end and start < write.end]
        # What NumPy or another process shares cannot be resized. Only the last write cannot have been written over.
        if writes and not x.untyped_storage().resizable() and writes[-1] is notes.writes[-1]:
            last = writes[-1]
            if bits_of(_whole(x, last.dtype).as_strided(*last.view)) != last.bits:
                self.forget(x)
                return []
        return writes

    def note_write(self, x: Tensor, node: int, origin: Origin, bits: int) -> None:
        notes, (start, end) = self._own_notes(x), _stretch(x)
        view, fills = view_of(x), bool(notes.writes) and is_dense(x)
        kept = [w for w in notes.writes if w.view != view and not (fills and start <= w.start and w.end <= end)]
        notes.writes = [*kept[-_MOST_WRITES:], Write(node, origin, start, end, view, x.dtype, bits)]

    def get(self, x: Tensor) -> Tensor | None:
        """The tensor's view of its storage's shadow, if there is one."""
        if (notes := self.notes(x)) is None or (flat := notes.shadow) is None:
            return None
        if (count := x.untyped_storage().nbytes() // notes.dtype.itemsize) > flat.numel():
            flat = notes.shadow = torch.cat([flat, _whole(x, notes.dtype)[len(flat) : count].to(flat.dtype)])
        if x.is_complex():
            flat = torch.view_as_complex(flat[: len(flat) // 2 * 2].view(-1, 2))
        shadow = flat.as_strided(x.shape, x.stride(), x.storage_offset())
        return shadow.conj() if x.is_conj() else -shadow if x.is_neg() else shadow

    def value(self, x: Tensor) -> Tensor:
        """The tensor's values in the wider run, to be read."""
        if x.is_sparse and x.dtype in WIDER:
            indices, values = internals.sparse_indices(x), internals.sparse_values(x)
            values = self.value(values).clone() if has_memory(values) else values.to(WIDER[x.dtype])
            return torch.sparse_coo_tensor(
                indices.clone(), values, x.shape, is_coalesced=x.is_coalesced(), check_invariants=False
            )
        shadow = self.get(x)
        return x.to(WIDER.get(x.dtype, x.dtype)) if shadow is None else shadow

    def make(self, x: Tensor) -> Tensor:
        """The tensor's view of the shadow, to be written. A new shadow starts from the real values."""
        if (notes := self._own_notes(x)).shadow is None:
            notes.shadow = _whole(x, notes.dtype).to(WIDER.get(notes.dtype, notes.dtype), copy=True)
        shadow = self.get(x)
        assert shadow is not None
        return shadow

    def put(self, x: Tensor, wide: Tensor | None, is_fresh: bool = False) -> None:
        """Give a tensor these values in the wider run, or with None its real ones. `is_fresh` lets `wide` be kept."""
        if wide is None:
            if (notes := self.notes(x)) and notes.shadow is not None:
                if x.nbytes == x.untyped_storage().nbytes() and is_dense(x):
                    notes.shadow = None
                else:
                    self.make(x).copy_(x)
        elif not is_dense(x) and 0 in x.stride():
            return
        elif is_fresh and _lies_alike(x, wide):
            self._own_notes(x).shadow = _whole(wide, _part_type(wide))
        else:
            self.make(x).copy_(wide)

    def follow_raw_copy(self, to: Tensor, source: Tensor) -> None:
        """`deepcopy` copies a storage as bytes."""
        notes: Notes | None = source.untyped_storage().__dict__.get(_NOTE)
        self.forget(to)
        if (
            notes
            and notes.owner is self
            and to.nbytes == to.untyped_storage().nbytes() == source.untyped_storage().nbytes()
        ):
            shadow = None if notes.shadow is None else notes.shadow.clone()
            to.untyped_storage().__dict__[_NOTE] = Notes(self, notes.dtype, shadow, list(notes.writes))

    def forget(self, x: Tensor) -> None:
        x.untyped_storage().__dict__.pop(_NOTE, None)

    def is_raw(self, x: Tensor) -> bool:
        """Whether a tensor is a view, as bytes, of a storage that holds something else."""
        return x.dtype is torch.uint8 and _NOTE in x.untyped_storage().__dict__ and self.notes(x) is None


def _lies_alike(x: Tensor, wide: Tensor) -> bool:
    has_same_view = x.stride() == wide.stride() and x.storage_offset() == wide.storage_offset()
    has_same_size = x.untyped_storage().nbytes() // x.itemsize == wide.untyped_storage().nbytes() // wide.itemsize
    return has_same_view and has_same_size and wide.dtype is WIDER.get(x.dtype, x.dtype) and not wide.is_conj()
