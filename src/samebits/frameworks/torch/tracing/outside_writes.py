"""Follows writes to a tensor's memory that no op makes, as an extension's do.

The tracer knows a large input by the hash of what ops last wrote to it. That holds only while nothing else has its
address, or else the next op would seem to give different results for equal inputs.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import ExtensionFileLoader
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from samebits.base.patches import Patches
from samebits.base.user_line import Line, caller_outside, user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing import storage_notes
from samebits.frameworks.torch.tracing.storage_notes import EXPOSED, HUGE_BYTES, LOAN, expect_writes_anywhere
from samebits.frameworks.torch.tracing.tensor_hashes import is_plain
from samebits.kernels._native import hash_memory


class Loan(NamedTuple):
    """A stretch of a storage whose address the script has taken, with its hash at that time."""

    line: Line | None
    start: int
    size: int
    digest: int


def install(patches: Patches) -> None:
    patches.on_undo(partial(expect_writes_anywhere, False))
    for owner, name in ((Tensor, "data_ptr"), (Tensor, "numpy"), (Tensor, "__dlpack__"), (UntypedStorage, "data_ptr")):
        patches.wrap(owner, name, _give_address)
    patches.wrap(ExtensionFileLoader, "create_module", _load_extension)
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and isinstance(loader := vars(module).get("__loader__"), ExtensionFileLoader):
            _look_at_extension(loader)


def line_of_write(storage: UntypedStorage) -> Line | None:
    """End a storage's loan. If the memory has changed since, return the line that took its address."""
    loan: Loan = storage.__dict__.pop(LOAN)
    return loan.line if _has_changed(storage, loan) else None


def _has_changed(storage: UntypedStorage, loan: Loan) -> bool:
    is_inside = loan.start + loan.size <= storage.nbytes()
    return is_inside and _hash_of(storage, loan.start, loan.size) != loan.digest


def _hash_of(storage: UntypedStorage, start: int, size: int) -> int:
    return hash_memory(internals.address_of_storage(storage) + start, size, 1)


@internals.never_compiled
def _give_address(original: Callable[..., Any], owner: Tensor | UntypedStorage, /, *args: Any, **kwargs: Any) -> Any:
    address = original(owner, *args, **kwargs)
    # No mode is on inside an op.
    if internals.count_dispatch_modes() and not _stays_in_torch():
        with internals.without_torch_function():
            if isinstance(owner, UntypedStorage):
                _lend(owner, 0, owner.nbytes())
            elif is_plain(owner) and internals.has_storage(owner) and not internals.is_func_wrapper(owner):
                last = sum((size - 1) * stride for size, stride in zip(owner.shape, owner.stride(), strict=True))
                size = (last + 1) * owner.itemsize if owner.numel() else 0
                _lend(owner.untyped_storage(), int(owner.storage_offset()) * owner.itemsize, size)
    return address


def _stays_in_torch() -> bool:
    """Whether PyTorch's own Python asks for an address, which it only compares, unless it is exporting the tensor."""
    caller = caller_outside()
    if caller is None or caller.f_code.co_name in ("__array__", "__cuda_array_interface__", "from_dlpack"):
        return False
    return bool(caller.f_globals.get("__name__", "").partition(".")[0] == "torch")


def _lend(storage: UntypedStorage, start: int, size: int) -> None:
    """Note that the script has a storage's address. A write that no op has read yet keeps its own line."""
    notes = storage.__dict__
    notes[EXPOSED] = True
    if storage.device.type != "cpu" or not 0 < size <= min(HUGE_BYTES, storage.nbytes() - start):
        return
    if not (LOAN in notes and _has_changed(storage, notes[LOAN])):
        notes[LOAN] = Loan(user_line(), start, size, _hash_of(storage, start, size))


def _load_extension(original: Callable[..., object], loader: ExtensionFileLoader, /, *args: Any) -> object:
    module = original(loader, *args)
    _look_at_extension(loader)
    return module


def _look_at_extension(loader: ExtensionFileLoader) -> None:
    """Expect writes anywhere if a compiled module can take tensors from Python, and with them their addresses."""
    if storage_notes.is_all_exposed or loader.name.partition(".")[0] in (torch.__name__, "functorch"):
        return
    try:
        library = ctypes.CDLL(loader.path, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return
    # The search covers the libraries that the module is linked to.
    if hasattr(library, internals.TENSOR_CLASS_SYMBOL):
        expect_writes_anywhere()
