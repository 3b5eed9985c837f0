"""Running an action as soon as a module has been imported."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from samebits.base import shadows
from samebits.base.errors import TooOldError
from samebits.base.user_line import is_users_file


def act_on(module: ModuleType, action: Callable[[ModuleType], object]) -> None:
    """Run an action that is meant for a library. It may fail on a user's own module of that name, as a `joblib.py`."""
    try:
        action(module)
    except TooOldError:
        # The import alone does no harm. `frameworks/too_old.py` tells the user, and refuses any use.
        pass
    except (AttributeError, ImportError):
        top = sys.modules.get(module.__name__.partition(".")[0])
        if hasattr(top, "__version__") or not is_users_file(getattr(top, "__file__", None) or "<none>"):
            raise


class _ImportWatcher:
    """A finder that lets the others find a module, and runs the waiting actions after the module's own code."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[ModuleType], object]]] = {}
        self._finding: set[str] = set()

    def add(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self._actions.setdefault(name, []).append(action)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def remove(self, name: str, action: Callable[[ModuleType], object]) -> None:
        if action in self._actions.get(name, ()):
            self._actions[name].remove(action)
        if not any(self._actions.values()) and self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self._actions.get(name) or name in self._finding or shadows.is_users(name):
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _LoadThen(spec.loader, self._run)  # type: ignore[assignment]
        return spec

    def _run(self, name: str, module: ModuleType) -> None:
        waiting = self._actions.get(name, [])
        while waiting:
            act_on(module, waiting.pop(0))


class _LoadThen:
    """Passes for a module's own loader, and calls `then` once that has run the module."""

    def __init__(self, loader: Any, then: Callable[[str, ModuleType], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module.__spec__.name, module)


WATCHER = _ImportWatcher()
