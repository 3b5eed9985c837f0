"""The refusal of a framework that is too old. It comes when the program uses that framework.

A library's import is no use: TensorFlow imports JAX wherever it finds one. It gives a warning, and nothing is set.
"""

import builtins
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, ModuleType
from typing import Any

from samebits.base import shadows
from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_users, is_users_file, line_outside_imports
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.minimums import Minimum

is_installed = False


def install(patches: Patches, refusal: type[BaseException] = RuntimeError) -> None:
    """Look at each framework's version now, or as soon as it is imported. A second call is ignored.

    `refusal` is what to raise. It cannot be `TooOldError`, which only makes a hook be skipped.
    """
    if is_installed:
        return
    patches.attribute(sys.modules[__name__], "is_installed", True)
    for framework in FRAMEWORKS:
        if framework.minimum:
            was_imported = shadows.loaded(framework.name) is not None
            patches.on_import(framework.name, partial(_look_at, framework.minimum, was_imported, patches, refusal))


def _look_at(
    minimum: Minimum, was_imported: bool, patches: Patches, refusal: type[BaseException], _: ModuleType
) -> None:
    if not (error := minimum.shortfall()):
        return

    def refuse() -> None:
        raise refusal(f"{error}. Upgrade {minimum.title}")

    def refuse_import(call: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] == minimum.module and _is_users(caller_outside()):
            refuse()
        return call(name, *args, **kwargs)

    def refuse_use() -> None:
        if line_outside_imports(caller_outside()):
            refuse()

    if _is_held_by_user(minimum.module) if was_imported else _is_users(caller_outside("importlib")):
        refuse()
    patches.stand_in(builtins, "__import__", refuse_import)
    if minimum.on_use:
        with suppress(ImportError, AttributeError):
            minimum.on_use(patches, refuse_use)
    # The job goes on, even if it has turned warnings into errors.
    with suppress(Warning):
        warnings.warn(f"{error}. A library has imported it, and it is neither seeded nor traced", stacklevel=2)


def _is_users(frame: FrameType | None) -> bool:
    return frame is not None and is_users(frame)


def _is_held_by_user(package: str) -> bool:
    """Whether one of the user's modules has a variable that is a module, class or function of a package."""
    for name, module in list(sys.modules.items()):
        # Any other kind may import something when it is looked at.
        variables = vars(module) if type(module) is ModuleType else {}
        is_users_module = name == "__main__" or is_users_file(variables.get("__file__") or "<none>")
        is_its_own = name.partition(".")[0] == package
        if is_users_module and not is_its_own and package in map(_package_of, list(variables.values())):
            return True
    return False


def _package_of(value: Any) -> str | None:
    if issubclass(type(value), ModuleType):
        return str(value.__name__).partition(".")[0]
    return str(value.__module__).partition(".")[0] if issubclass(type(value), (type, FunctionType)) else None
