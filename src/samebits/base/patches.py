"""Changes to the process that can be undone. Every flag, variable and hook is set through `Patches`.

Other libraries patch the same things, and may do so on top of ours. Undoing therefore puts back only what is still as
we left it. A wrapper that has been covered stays where it is, and from then on only calls what it wraps.

One that was not covered keeps working for whoever has imported it by name meanwhile, as `from os import listdir` does,
since determinism may be turned on again. So a wrapper must itself ask whether it is still wanted.
"""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from samebits.base import shadows
from samebits.base.imports import WATCHER, act_on
from samebits.base.stand_ins import ClassMethod, Route, StandIn

_Item = TypeVar("_Item")
_MISSING = object()

# It is called as `wrapper(original, /, *args, **kwargs)`, and may get any keyword.
Wrapper = Callable[..., Any]


class Patches:
    """A list of changes, which `undo` takes back from the last to the first."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()

    def attribute(self, owner: object, name: str, value: object) -> None:
        """Set an attribute. A method that a class only inherited is inherited again afterwards."""
        before = vars(owner).get(name, _MISSING) if isinstance(owner, type) else getattr(owner, name, _MISSING)
        setattr(owner, name, value)

        def put_back() -> None:
            if getattr(owner, name, _MISSING) is not value:
                if route := _route_of(value):
                    route.wrapper = _pass_on
            elif before is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, _without_undone_wrappers(before))

        self.on_undo(put_back)

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        """Send each call of a function or method to `wrapper`."""
        replacement = _routed_function(Route(getattr(owner, name), wrapper))
        # A function is pickled by name, and the original's name may be that of a place which still holds the original.
        if isinstance(owner, ModuleType):
            replacement.__module__, replacement.__qualname__ = owner.__name__, name
        elif isinstance(owner, type):
            replacement.__module__, replacement.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
        self.attribute(owner, name, replacement)

    def wrap_compiled_method(self, owner: type, name: str, wrapper: Wrapper) -> None:
        """Like `wrap`, for a method of an extension's class."""
        self.builtin_attribute(owner, name, _routed_function(Route(vars(owner)[name], wrapper)))

    def stand_in(self, owner: ModuleType, name: str, wrapper: Wrapper) -> None:
        """Like `wrap`, for a built-in function or a bound method."""
        route = Route(original := getattr(owner, name), wrapper)
        route.replacement = StandIn(route, owner.__name__, name)
        self.attribute(owner, name, route.replacement)
        # Python 3.10's `pathlib` keeps its own references to the functions of `os` and `io`.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        if getattr(accessor, name, None) is original:
            self.attribute(accessor, name, route.replacement)

    def builtin_attribute(self, owner: type, name: str, value: object) -> None:
        """Replace a member of a built-in class, which refuses `setattr`. The class stays itself."""
        from samebits.base.builtin_classes import replace_member

        self.on_undo(replace_member(owner, name, value))

    def class_method(self, owner: type, name: str, wrapper: Wrapper) -> None:
        """Like `stand_in`, for a class method of a built-in class."""
        self.builtin_attribute(owner, name, ClassMethod(vars(owner)[name], wrapper))

    def redirect(self, function: Any, wrapper: Wrapper) -> None:
        """Like `wrap`, for a Python function with many aliases: it stays the same object, with other code."""
        if function.__closure__:
            raise AttributeError(f"{function.__name__} is not the plain function that was expected")
        code, keywords = function.__code__, function.__kwdefaults__
        original = FunctionType(code, function.__globals__, None, function.__defaults__)
        original.__kwdefaults__ = keywords
        route = Route(original, wrapper)
        self.attribute(function, "__signature__", inspect.signature(function))
        function.__kwdefaults__ = ours = {**(keywords or {}), "_route": route}
        function.__code__ = _redirected.__code__

        def put_back() -> None:
            if function.__code__ is _redirected.__code__ and function.__kwdefaults__ is ours:
                function.__code__, function.__kwdefaults__ = code, keywords
            else:
                route.wrapper = _pass_on

        self.on_undo(put_back)

    def teach_dill(self) -> None:
        """Make dill, which knows methods by their exact types, save each stand-in as its original."""

        def register(dill: ModuleType) -> None:
            with suppress(AttributeError):
                dill.Pickler.dispatch[StandIn] = lambda pickler, stand_in: stand_in.save_with(pickler)

        self.on_import("dill", register)

    def append(self, items: list[_Item], item: _Item) -> None:
        def remove() -> None:
            with suppress(ValueError):
                items.remove(item)

        items.append(item)
        self.on_undo(remove)

    def variable(self, name: str, value: str) -> None:
        """Set an environment variable."""
        before = os.environ.get(name)
        os.environ[name] = value
        self.on_undo(lambda: _set_variable(name, before) if os.environ.get(name) == value else None)

    def add_flags(self, name: str, flags: list[str]) -> None:
        """Add flags to an environment variable that holds several, with spaces between them."""
        before = os.environ.get(name)
        os.environ[name] = ours = " ".join([before, *flags] if before else flags)

        def remove() -> None:
            if (now := os.environ.get(name)) == ours:
                _set_variable(name, before)
            elif now is not None:
                words = now.split(" ")
                for flag in set(flags) & set(words):
                    words.remove(flag)
                os.environ[name] = " ".join(words)

        self.on_undo(remove)

    def on_import(self, name: str, action: Callable[[ModuleType], object]) -> bool:
        """Call `action` on a module now if it is imported, else as soon as it is. Returns whether that was now."""
        if (module := shadows.loaded(name)) is not None:
            act_on(module, action)
            return True
        WATCHER.add(name, action)
        self.on_undo(lambda: WATCHER.remove(name, action))
        return False


def _routed_function(route: Route) -> Callable[..., Any]:
    @functools.wraps(route.original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return route.wrapper(route.original, *args, **kwargs)

    route.replacement = replacement
    replacement._samebits_route = route  # type: ignore[attr-defined]
    return replacement


def _pass_on(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)


def _route_of(value: object) -> Route | None:
    """The route of one of our wrappers, or None for any other value."""
    route = vars(value).get("_samebits_route") if type(value) in (FunctionType, StandIn) else None
    # `functools.wraps` copies the attribute to another library's wrapper.
    return route if route is not None and route.replacement is value else None


def _without_undone_wrappers(value: object) -> object:
    while (route := _route_of(value)) and route.wrapper is _pass_on:
        value = route.original
    return value


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        del os.environ[name]
    else:
        os.environ[name] = value


def unpatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside any wrappers, such as those by which a traced run notes the user's own calls."""
    return inspect.unwrap(function, stop=lambda inner: type(inner) is MethodType)  # type: ignore[no-any-return]


def _redirected(*args: Any, _route: Route, **kwargs: Any) -> Any:
    return _route.wrapper(_route.original, *args, **kwargs)
