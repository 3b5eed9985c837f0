"""What `deterministic` returns: a context manager that is a decorator too."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from samebits.base.settings import Settings
from samebits.determinism.record import Record
from samebits.determinism.request_stack import STACK

_Function = TypeVar("_Function", bound=Callable[..., object])

# Tests for what a call only begins: its code runs after the call has returned.
_RUNS_LATER = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isclass)


class Block:
    """Turns determinism on for a `with` block or a decorated function. It may be entered again, even inside itself."""

    # For a block from a pickle that is older than portable mode.
    _portable: bool | None = None

    def __init__(self, settings: Settings, seed: int | None, portable: bool | None = None) -> None:
        # Users' pickles hold these three attributes.
        self._arguments = settings, seed
        self._portable = portable
        self._entered: list[AbstractContextManager[Record]] = []

    def __enter__(self) -> Record:
        block = STACK.block(*self._arguments, self._portable)
        record = block.__enter__()
        self._entered.append(block)
        return record

    def __exit__(self, *error: object) -> None:
        self._entered.pop().__exit__(None, None, None)

    def __call__(self, function: _Function) -> _Function:
        if any(test(function) for test in _RUNS_LATER):
            raise TypeError(
                f"@samebits.deterministic() would end before the code of {function.__name__} runs. "
                "Use `with samebits.deterministic():` inside it."
            )
        return STACK.block(*self._arguments, self._portable)(function)
