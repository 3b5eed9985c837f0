"""Records each optimizer's step, with hashes of the weights after it."""

import sys
from types import FrameType

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.frameworks.torch.internals import never_compiled, never_inlined
from samebits.frameworks.torch.tracing import uninitialized, weights
from samebits.frameworks.torch.tracing.call_paths import parameter_names
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, plain_parts
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained_later, describe
from samebits.trace.recorder import Stream, Weights, current
from samebits.trace.weights import distinct

# The code of the wrapper that PyTorch puts around every optimizer's `step`.
_STEP_CODE = Optimizer.profile_hook_step(lambda: None).__code__


def install(patches: Patches) -> None:
    @never_inlined
    @never_compiled
    def on_step(optimizer: Optimizer, *_: object) -> None:
        if current.stream and not is_inner_step(sys._getframe()) and not is_capturing():
            _record_step(current.stream, optimizer)

    @never_inlined
    @never_compiled
    def before_step(optimizer: Optimizer, *_: object) -> None:
        if (stream := current.stream) and stream.wants_start and not is_capturing():
            with untraced(), torch.no_grad():
                stream.note_start(_weights_of(optimizer)[1])

    patches.on_undo(register_optimizer_step_pre_hook(before_step).remove)
    patches.on_undo(register_optimizer_step_post_hook(on_step).remove)


def is_inner_step(frame: FrameType | None) -> bool:
    """Whether one `step` runs inside another. An optimizer that calls another's, or its parent's, takes one step."""
    steps = 0
    while frame:
        if frame.f_code is _STEP_CODE:
            steps += 1
        frame = frame.f_back
    return steps > 1


def _record_step(stream: Stream, optimizer: Optimizer) -> None:
    line, recorder = user_line(), stream.recorder
    flags, origin = OpFlag.NONE, None
    with untraced(), torch.no_grad():
        parts, kept = _weights_of(optimizer)
        for part in parts:
            weights.register(recorder, part, line)
            allocation = uninitialized.allocation_of(part)
            if allocation and uninitialized.holds_poison(part, recorder.poison):
                flags, origin = OpFlag.UNINITIALIZED, allocation.line
        # A sketch is made on the host, so a device's weights are copied there only if the run asks for sketches.
        is_sketched = recorder.sketches or (stream.is_due_a_sketch and all(part.is_cpu for part in parts))
        sketch = weights.sketch(parts) if is_sketched else None
    stream.end_step(chained_later(kept.hashes), kept, line, sketch, flags, origin)


def _weights_of(optimizer: Optimizer) -> tuple[list[Tensor], Weights]:
    """The plain tensors that hold an optimizer's parameters, and what a trace keeps of them."""
    parameters = [p for group in optimizer.param_groups for p in group["params"] if not torch.nn.parameter.is_lazy(p)]
    names, parts, threads = [], [], torch.get_num_threads()
    for name, parameter in zip(parameter_names(parameters), parameters, strict=True):
        for part in plain_parts(parameter):
            names.append(name)
            parts.append(part)
    shapes = tuple(describe(part.dtype, part.shape).label for part in parts)
    return parts, Weights(distinct(names), shapes, [hash_plain(part, threads) for part in parts])
