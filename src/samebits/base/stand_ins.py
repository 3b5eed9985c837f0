"""Objects that take the place of built-in functions and bound methods, which no Python function could pass for."""

import copy
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, NoneType
from typing import Any, SupportsIndex


class Route:
    """Where the calls of one replaced function go."""

    __slots__ = ("original", "replacement", "wrapper")

    def __init__(self, original: Callable[..., Any], wrapper: Callable[..., Any]) -> None:
        self.original, self.wrapper = original, wrapper
        self.replacement: object = None


class StandIn:
    """Passes for a built-in function or a bound method: it compares, copies and pickles as the original does."""

    def __init__(self, route: Route, module: str, name: str) -> None:
        self.__wrapped__, self._samebits_route, self._name = route.original, route, name
        self.__doc__, self.__module__ = route.original.__doc__, module

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._samebits_route.wrapper(self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # Dynamo looks at the arguments of `__init__`, before there is anything to ask.
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` sees. Picklers would take a Python function apart, and find our own attributes."""
        return StandIn if isinstance(self.__wrapped__, FunctionType) else self.__wrapped__.__class__

    def __eq__(self, other: object) -> bool:
        return other is self or bool(other == self.__wrapped__)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __copy__(self) -> object:
        return self._in_place_of(copy.copy(self.__wrapped__)) if self._is_bound() else self

    def __deepcopy__(self, memo: dict[int, object]) -> object:
        return self._in_place_of(copy.deepcopy(self.__wrapped__, memo)) if self._is_bound() else self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._is_bound():
            # A method takes its object along, such as a generator with its state.
            return self.__wrapped__.__reduce_ex__(protocol)
        if getattr(sys.modules.get(self.__module__), self._name, None) is self:
            return self._name
        import pkgutil

        return pkgutil.resolve_name, (f"{self.__module__}:{self._name}",)

    def save_with(self, pickler: Any) -> None:
        """Give one of dill's picklers the very bytes of the original, from which `datasets` names its cache files."""
        original = self.__wrapped__
        home = sys.modules.get(getattr(original, "__module__", ""))
        if self._is_bound() or getattr(home, self._name, None) is original:
            pickler.save(original)
        elif isinstance(reduced := self.__reduce_ex__(pickler.proto), str):
            pickler.save_global(self, reduced)
        else:
            pickler.save_reduce(*reduced, obj=self)

    def _in_place_of(self, copied: object) -> object:
        return self if copied is self.__wrapped__ else copied

    def _is_bound(self) -> bool:
        return not isinstance(getattr(self.__wrapped__, "__self__", sys), (ModuleType, NoneType))


class ClassMethod:
    """Takes the place of a built-in class method in its class."""

    def __init__(self, original: Any, wrapper: Callable[..., Any]) -> None:
        self._original, self._wrapper = original, wrapper

    def __get__(self, instance: object, owner: type | None = None) -> StandIn:
        bound = self._original.__get__(instance, owner)
        return StandIn(Route(bound, self._wrapper), bound.__module__, bound.__name__)
