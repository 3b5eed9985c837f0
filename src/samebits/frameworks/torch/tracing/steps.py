"""Records each optimizer's step, with hashes of the weights after it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled, never_inlined
from samebits.frameworks.torch.tracing import uninitialized, weights
from samebits.frameworks.torch.tracing.call_paths import call_path, parameter_names
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.collectives import own_rank
from samebits.frameworks.torch.tracing.storage_notes import UNINITIALIZED
from samebits.frameworks.torch.tracing.tensor_hashes import hash_ordinary, hash_plain, plain_parts
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained_later, describe
from samebits.trace.recorder import Recorder
from samebits.trace.stream import CallPath, Sketch, Stream, Weights, current
from samebits.trace.weights import distinct

# The wrapper that PyTorch puts around every optimizer's `step`.
_STEP = Optimizer.profile_hook_step(lambda: None)
_NO_FLAGS = OpFlag.NONE


def install(patches: Patches) -> None:
    @never_inlined
    @never_compiled
    def on_step(optimizer: Optimizer, *_: object) -> None:
        if (stream := current.stream) and not is_inner_step(caller := sys._getframe(1)) and not is_capturing():
            _record_step(stream, optimizer, call_path(caller))

    @never_inlined
    @never_compiled
    def before_step(optimizer: Optimizer, *_: object) -> None:
        if (stream := current.stream) and stream.wants_start and not is_capturing():
            # Without ops, no collective tells the rank.
            stream.recorder.rank = stream.recorder.rank or (None if stream.recorder.keeps_ops else own_rank())
            with _unseen():
                stream.note_start(_weights_of(_parameters_of(optimizer))[1])

    patches.on_undo(register_optimizer_step_pre_hook(before_step).remove)
    patches.on_undo(register_optimizer_step_post_hook(on_step).remove)


def is_inner_step(frame: FrameType | None) -> bool:
    """Whether one `step` runs inside another. An optimizer that calls another's, or its parent's, takes one step."""
    steps = 0
    while frame:
        # Reading a frame's code is slow in a traced run, and its globals rule out most.
        if frame.f_globals is _STEP.__globals__ and frame.f_code is _STEP.__code__:
            steps += 1
        frame = frame.f_back
    return steps > 1


def _record_step(stream: Stream, optimizer: Optimizer, path: CallPath | None) -> None:
    with internals.without_torch_function():
        parts = _parameters_of(optimizer)
        # Hiding from the dispatch modes takes longer than hashing small weights, and ordinary ones need no op.
        if kept := _ordinary_weights(parts):
            sketch, allocation = _look_at(stream, parts, path), None
        else:
            with _unseen():
                parts, kept = _weights_of(parts)
                sketch, allocation = _look_at(stream, parts, path), _poisoned(stream.recorder, parts)
    flags, origin = (OpFlag.UNINITIALIZED, allocation.line) if allocation else (_NO_FLAGS, None)
    stream.end_step(chained_later(kept.hashes), kept, path.line if path else None, sketch, flags, origin, path)


def _look_at(stream: Stream, parts: list[Tensor], path: CallPath | None) -> Sketch | None:
    """Note whether the weights are finite, and return their sketch if one is due."""
    line, recorder = path.line if path else None, stream.recorder
    for part in parts:
        weights.register(recorder, part, line)
        if not recorder.keeps_ops:
            # No tracer has looked at what the step wrote.
            weights.check_finite(recorder, part, line, whole=True)
    # A sketch is made on the host, so a device's weights are copied there only if the run asks for sketches.
    is_sketched = stream.is_due_a_sketch and (recorder.sketches or all(part.is_cpu for part in parts))
    return weights.sketch(parts) if is_sketched else None


def _poisoned(recorder: Recorder, parts: list[Tensor]) -> uninitialized.Allocation | None:
    """The allocation of the last weight that still holds this run's poison."""
    for part in reversed(parts if recorder.keeps_ops else []):
        if (allocation := uninitialized.allocation_of(part)) and uninitialized.holds_poison(part, recorder.poison):
            return allocation
    return None


@contextmanager
def _unseen() -> Iterator[None]:
    with untraced(), torch.no_grad():
        yield


def _parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"] if not torch.nn.parameter.is_lazy(p)]


def _ordinary_weights(parameters: list[Tensor]) -> Weights | None:
    """What a trace keeps of the parameters, if all are contiguous CPU tensors that have been written."""
    hashes, shapes, threads = [], [], torch.get_num_threads()
    for parameter in parameters:
        if not (found := hash_ordinary(parameter, threads)):
            return None
        (digest, shape, _, is_contiguous), notes, _ = found
        if UNINITIALIZED in notes or not is_contiguous or parameter.is_neg():
            return None
        hashes.append(digest)
        shapes.append(shape)
    return Weights(distinct(parameter_names(parameters)), tuple(shapes), hashes)


def _weights_of(parameters: list[Tensor]) -> tuple[list[Tensor], Weights]:
    """The plain tensors that hold any parameters, and what a trace keeps of them."""
    names, parts, threads = [], [], torch.get_num_threads()
    for name, parameter in zip(parameter_names(parameters), parameters, strict=True):
        for part in plain_parts(parameter):
            names.append(name)
            parts.append(part)
    shapes = tuple(describe(part.dtype, part.shape).label for part in parts)
    return parts, Weights(distinct(names), shapes, [hash_plain(part, threads) for part in parts])
