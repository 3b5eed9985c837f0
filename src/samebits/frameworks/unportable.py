"""The refusal of a framework that portable mode does not cover. It comes when the framework computes.

Importing one is no fault, since PyTorch's scripts often do, by way of TensorBoard or a library of models.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from samebits.base import let_through, settings
from samebits.base.errors import NondeterministicError
from samebits.base.patches import Patches
from samebits.base.user_line import describe_user_line, user_line


class _Thread(threading.local):
    is_exempt = False


_thread = _Thread()


@contextmanager
def exempt() -> Iterator[None]:
    """A block for ops of our own, which compute none of the user's results."""
    before, _thread.is_exempt = _thread.is_exempt, True
    try:
        yield
    finally:
        _thread.is_exempt = before


class Refusal:
    """One framework's refusal. `hook` makes it call `meet` before it computes, and costs nothing outside the mode."""

    def __init__(self, name: str, title: str, hook: Callable[[Patches], None]) -> None:
        self._name, self._title, self._hook = name, title, hook
        self._hooks: Patches | None = None
        self._has_warned = False

    def follow(self, is_portable: bool) -> None:
        """Put the hooks in or take them out, as portable mode goes on or off."""
        if is_portable and self._hooks is None:
            self._hooks = Patches()
            try:
                self._hook(self._hooks)
            except (ImportError, AttributeError):
                text = f"samebits: portable mode neither covers {self._title} nor can refuse this version's ops"
                warnings.warn(text, stacklevel=2)
        elif not is_portable and self._hooks is not None:
            self._hooks.undo()
            self._hooks, self._has_warned = None, False

    def meet(self, what: str) -> None:
        """Raise, unless the settings let the framework through. `what` is about to run."""
        now = settings.current
        if now is None or not now.portable or _thread.is_exempt:
            return
        line = describe_user_line()
        if not now.allows(self._name):
            message = (
                f"{self._title} ran {what} at {line}, but portable mode covers only PyTorch. Leave out portable=True "
                "or --portable, which gives the same bits on one machine, or let it through with "
                f"samebits.enable_determinism(allow=[{self._name!r}])."
            )
            if now.on_nondeterministic == "error":
                raise NondeterministicError(message)
            if not self._has_warned:
                self._has_warned = True
                warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))
        let_through.note(self._title, line)
