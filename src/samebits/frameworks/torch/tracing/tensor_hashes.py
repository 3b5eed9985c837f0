"""The trace hash of a tensor of any kind: its type, its shape, and its elements in row-major order."""

import struct
from collections.abc import Iterable

import torch
from torch import Tensor

from samebits.base.memo import Memo
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.cpu import CPU, EXCHANGE
from samebits.frameworks.torch.backends.devices import backend_for, is_triton_forced
from samebits.frameworks.torch.tracing import subclasses
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.storage_notes import (
    EXPOSED,
    HASH,
    HASHED,
    SMALL_BYTES,
    SPECIAL_NOTES,
    TINY_BYTES,
    WEIGHT,
)
from samebits.kernels._native import TensorHasher, hash_memory
from samebits.kernels.codes import TYPE_NAMES
from samebits.trace import later
from samebits.trace.hashes import Description, describe
from samebits.trace.ids import MASK
from samebits.trace.later import Digest

NUMBERS = (bool, int, float, complex)
# The arguments that count among an op's inputs as they are.
SCALARS = (*NUMBERS, str, type(None), torch.dtype, torch.memory_format, torch.layout)

_MOST_FORMS = 50_000
_CPU = torch.device("cpu")
_IS_TRITON_FORCED = is_triton_forced()
# A subclass may keep its values elsewhere.
_ORDINARY_TYPES = frozenset(() if _IS_TRITON_FORCED else (Tensor, torch.nn.Parameter))


def is_plain(tensor: Tensor) -> bool:
    """Whether the tensor is a dense block of numbers in memory of its own."""
    return (
        type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_quantized or tensor.is_nested or internals.is_zero_tensor(tensor))
    )


def plain_parts(tensor: Tensor) -> list[Tensor]:
    """The plain tensors that hold any other tensor's values. There are none if it has no values, or none yet."""
    if is_plain(tensor):
        return [tensor]
    parts: list[object]
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        parts = subclasses.contents(tensor)
    elif tensor.is_meta:
        parts = []
    elif tensor.is_nested:
        parts = list(tensor.unbind())
    elif tensor.is_quantized:
        parts = [tensor.dequantize()]
    elif tensor.is_mkldnn:
        parts = [tensor.to_dense()]
    elif tensor.layout is torch.sparse_coo:
        parts = [internals.sparse_indices(tensor), internals.sparse_values(tensor)]
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    elif tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        parts = [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    else:
        parts = []
    return [plain for part in parts if isinstance(part, Tensor) for plain in plain_parts(part)]


def plain_tensors_in(values: Iterable[object]) -> list[Tensor]:
    """The plain parts of every tensor among an op's arguments or results, which may be lists."""
    found: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            found += plain_parts(value)
        elif isinstance(value, (list, tuple)):
            found += plain_tensors_in(value)
    return found


def packed(tensor: Tensor, device: torch.device = _CPU) -> Tensor:
    """A plain tensor's values, contiguous and on a device."""
    if tensor.is_contiguous() and tensor.device == device and not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    return tensor.detach().to(device, memory_format=torch.contiguous_format, copy=True)


def is_hashed_on_device(tensor: Tensor) -> bool:
    """Whether the Triton kernels hash this tensor where it is. If not, a copy on the host gives the same hash."""
    return (_IS_TRITON_FORCED or not tensor.is_cpu) and backend_for(tensor.device) not in (None, CPU)


def hash_plain(tensor: Tensor, threads: int) -> Digest:
    """The hash of a plain tensor. On a device it is only launched, and has its value later."""
    label = describe(tensor.dtype, tensor.shape).digest
    # FSDP frees the storage under a live tensor. During a capture, a hash would only become part of the user's graph.
    if not (internals.address_of(tensor) and tensor.numel()) or (not tensor.is_cpu and is_capturing()):
        return _labelled(hash_memory(0, 0, 1), label)
    if is_hashed_on_device(tensor):
        from samebits.frameworks.torch.tracing.device_hashes import hash_later

        return later.defer(_labelled, hash_later(packed(tensor, tensor.device).detach()), label)
    tensor = packed(tensor)
    return _labelled(hash_memory(internals.address_of(tensor), tensor.nbytes, threads), label)


def _describe_form(key: bytes) -> Description:
    if len(_forms) > _MOST_FORMS:
        _forms.clear()
    code, *shape = struct.unpack(f"{len(key) // 8}q", key)
    return describe(TYPE_NAMES[code], tuple(shape))


_forms = Memo(_describe_form)
_hasher = TensorHasher(
    EXCHANGE,
    _forms,
    _ORDINARY_TYPES,
    frozenset(SCALARS),
    HASH,
    HASHED,
    WEIGHT,
    EXPOSED,
    SPECIAL_NOTES,
    TINY_BYTES,
    SMALL_BYTES,
)
# These give the hashes of `hash_plain`, for a third as many questions to PyTorch. The first must not be given a
# lazily negated view.
hash_ordinary, add_ordinary_inputs, note_ordinary_result = _hasher.hash, _hasher.add_inputs, _hasher.note_result


def _labelled(digest: int, label: int) -> int:
    return (digest + label) & MASK
