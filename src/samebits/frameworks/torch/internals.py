"""Keeping `torch.compile` out of our hooks."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

from samebits.base.patches import Patches

_Function = TypeVar("_Function", bound=Callable[..., Any])


def never_compiled(function: _Function) -> _Function:
    """Dynamo tries to compile every Python frame that starts under a compiled function, even a kernel's.

    Marking the code costs nothing at each call, unlike `torch.compiler.disable`.
    """
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def before_each_compile(patches: Patches, action: Callable[[], None]) -> None:
    def start(original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        action()
        original(*args, **kwargs)

    patches.on_import(
        "torch._dynamo.symbolic_convert", lambda module: patches.wrap(module.InstructionTranslator, "__init__", start)
    )
