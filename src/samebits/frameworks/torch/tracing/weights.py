"""The weights of a traced run: whether they are finite, and a summary that tells how far two runs have parted.

A weight is any leaf tensor that requires a gradient, so a hand-written update rule counts as well as an optimizer.
"""

import itertools
import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from samebits.base.user_line import Line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.storage_notes import UNINITIALIZED, WEIGHT
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_hashed_on_device, packed
from samebits.kernels._native import all_finite
from samebits.trace import hashes, later
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Sketch
from samebits.trace.weights import Floats, sketch_of_memory

_FLOAT_CODES = {getattr(torch, name): code for name, code in hashes.FLOAT_CODES.items()}
_TRUE = hashes.hash_array(np.array(True))
_numbers = itertools.count()


def register(recorder: Recorder, weight: Tensor, line: Line | None) -> None:
    """Mark a tensor's storage as a weight's, and check it if it is new."""
    notes = weight.untyped_storage().__dict__
    if WEIGHT not in notes:
        notes[WEIGHT] = next(_numbers)
        check_finite(recorder, weight, line, whole=False)


def check_finite(recorder: Recorder, weight: Tensor, line: Line | None, whole: bool) -> None:
    """Note in the recorder whether a weight is finite. `whole` says that all of it has just been written.

    This is called when a weight is first read, and after each write, so no reference to it need be kept.
    """
    notes = weight.untyped_storage().__dict__
    allocation = notes.get(UNINITIALIZED)
    origin = allocation.line if allocation else None
    # Mostly all is well, and was well before.
    if (is_finite := _is_finite(weight)) is not True or recorder.not_finite:
        later.after(_note_finite, is_finite, recorder, notes[WEIGHT], whole, line, origin)


def _is_finite(weight: Tensor) -> bool | later.Later[bool]:
    if (code := _FLOAT_CODES.get(weight.dtype)) is None:
        return not weight.is_complex() or _is_finite(torch.view_as_real(weight.resolve_conj()))
    if not (address := internals.address_of(weight)):
        return True
    if is_hashed_on_device(weight):
        # The answer comes back as hashes do.
        return later.defer(operator.eq, hash_plain(weight.detach().isfinite().all(), 1), _TRUE)
    if not (weight.is_cpu and weight.is_contiguous()):
        address = internals.address_of(weight := packed(weight))
    return all_finite(address, weight.numel(), code)


def _note_finite(
    is_finite: bool, recorder: Recorder, number: int, whole: bool, line: Line | None, origin: Line | None
) -> None:
    """Tell the recorder of a write. A weight counts as finite again only once the whole of it has been written."""
    if whole or not is_finite:
        recorder.note_weights(number, is_finite, line, origin)


def sketch(weights: Sequence[Tensor]) -> Sketch:
    """The sketch of the weights. One that is no floating-point tensor, or has lost its memory, counts as zeros."""
    return sketch_of_memory(map(_floats_of, weights))


def _floats_of(weight: Tensor) -> Floats | None:
    if weight.dtype not in _FLOAT_CODES or not internals.address_of(weight):
        return None
    values = packed(weight)
    if values.itemsize == 2:
        with internals.without_dispatch_modes():
            values = values.detach().float()
    return Floats(internals.address_of(values), values.numel(), values.itemsize, values)
