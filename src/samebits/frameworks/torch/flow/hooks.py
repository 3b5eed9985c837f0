"""Puts the follower and its hooks into a process."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from samebits.base.patches import Patches
from samebits.frameworks.protocols import FlowRecording
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.flow.checkpoints import SavedShadows
from samebits.frameworks.torch.flow.follower import Follower
from samebits.frameworks.torch.flow.shadows import WIDER, has_memory
from samebits.frameworks.torch.flow.steps import Steps
from samebits.frameworks.torch.flow.wishes import Wishes
from samebits.frameworks.torch.tracing.tracer import untraced


def install(recording: FlowRecording, patches: Patches) -> None:
    wishes = Wishes(recording.folder, recording.wish)
    follower = Follower(recording.writer, SavedShadows(recording.shared_folder), wishes, recording.facts)
    steps = Steps(follower, recording.facts, recording.follows_ops, lambda: recording.after_step(wishes.step))
    for register, hook in (
        (register_optimizer_step_pre_hook, steps.begin),
        (register_optimizer_step_post_hook, steps.end),
    ):
        patches.on_undo(register(_outside_compilers(hook, follower)).remove)

    def begin_child() -> None:
        follower.restart(recording.writer)
        wishes.step = 0

    def note_compile(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        recording.facts.compiles = True
        return original(*args, **kwargs)

    def save(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with untraced(), torch.no_grad():
            follower.saved.keep([*args[:1], kwargs], follower.shadows)
        return original(*args, **kwargs)

    def make_tensor(original: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Tensor:
        """Python's numbers keep all their digits in the wider run."""
        x = original(*args, **kwargs)
        if args and isinstance(args[0], float | list | tuple) and internals.count_dispatch_modes() == 1:
            with untraced():
                if x.dtype in WIDER and has_memory(x):
                    numbers = follower.widened_number(args[0])
                    follower.shadows.put(x, original(numbers, dtype=WIDER[x.dtype], device=x.device), is_fresh=True)
        return x

    recording.on_new_process.append(begin_child)
    patches.wrap(torch, "compile", note_compile)
    if not recording.follows_ops or threading.current_thread() is not threading.main_thread():
        return
    patches.wrap(torch, "save", save)
    for name in ("save", "save_file"):
        patches.on_import("safetensors.torch", partial(patches.wrap, name=name, wrapper=save))
    for name in ("tensor", "as_tensor"):
        patches.stand_in(torch, name, make_tensor)
    follower.__enter__()  # type: ignore[no-untyped-call]
    recording.on_end.append(lambda: internals.count_dispatch_modes() == 1 and internals.pop_dispatch_mode())


def _outside_compilers(hook: Callable[..., Any], follower: Follower) -> Callable[..., Any]:
    @internals.never_inlined
    @internals.never_compiled
    def call(*args: Any) -> Any:
        return None if follower.gives_way_to_capture() else hook(*args)

    return call
