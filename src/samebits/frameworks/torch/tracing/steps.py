"""Records each optimizer's step, with a hash of the weights after it."""

import sys
from types import FrameType

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.frameworks.torch.internals import never_compiled, never_inlined
from samebits.frameworks.torch.tracing import uninitialized, weights
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_capturing, plain_parts
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained_later
from samebits.trace.recorder import Stream, current

# The code of the wrapper that PyTorch puts around every optimizer's `step`.
_STEP_CODE = Optimizer.profile_hook_step(lambda: None).__code__


def install(patches: Patches) -> None:
    @never_inlined
    @never_compiled
    def on_step(optimizer: Optimizer, *_: object) -> None:
        if current.stream and not _is_inner_step(sys._getframe()) and not is_capturing():
            _record_step(current.stream, optimizer)

    patches.on_undo(register_optimizer_step_post_hook(on_step).remove)


def _is_inner_step(frame: FrameType | None) -> bool:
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
        parameters = (
            p for group in optimizer.param_groups for p in group["params"] if not torch.nn.parameter.is_lazy(p)
        )
        parts = [part for parameter in parameters for part in plain_parts(parameter)]
        digest = chained_later(hash_plain(part, torch.get_num_threads()) for part in parts)
        for part in parts:
            weights.register(recorder, part, line)
            allocation = uninitialized.allocation_of(part)
            if allocation and uninitialized.holds_poison(part, recorder.poison):
                flags, origin = OpFlag.UNINITIALIZED, allocation.line
        sketch = weights.sketch(parts) if recorder.sketches else None
    stream.end_step(digest, line, sketch, flags, origin)
