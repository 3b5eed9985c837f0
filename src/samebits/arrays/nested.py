"""Finding the arrays inside any value: in containers, and in objects' attributes, as a fitted model keeps them."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.arrays.keras_objects import unwrap_variable, weights_of
from samebits.arrays.lookup import adapter_of
from samebits.arrays.numpy.adapter import NUMPY

_MAX_DEPTH = 12
_MAX_VALUES = 500_000
_SCALARS = (str, bytes, int, float, type(None))
_NAMESPACES = ("SimpleNamespace", "Namespace")
# Apart from their weights, the objects of these packages hold only the framework's own workings.
_OPAQUE_PACKAGES = ("tensorflow", "keras", "tf_keras", "jax", "jaxlib")
# scikit-learn keeps how long it took among its results.
_TIMINGS = re.compile(r"(fit|score)_time$")
# FSDP keeps its state under a name that is new in each run.
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ArraySearch:
    """A search for arrays through one or more values, which visits each object once."""

    def __init__(self) -> None:
        # Values are kept, so that no id is used again.
        self._seen: dict[int, object] = {}
        # Whether something was left out, since there were too many values or they lay too deep.
        self.gave_up = False

    def arrays(self, value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Array]]:
        """Yield each array of numbers once, with a path to it that is the same in every run."""
        # `isinstance` would wake a lazy proxy.
        kind = type(value)
        if issubclass(kind, (*_SCALARS, ModuleType, type, np.memmap, np.generic)) or id(value) in self._seen:
            return
        if len(self._seen) > _MAX_VALUES:
            self.gave_up = True
            return
        self._seen[id(value)] = value
        if issubclass(kind, np.ndarray) and not value.dtype.hasobject:
            # Text is paths and names, which may well hold a temporary folder's.
            if value.dtype.kind not in "SUT":
                yield path, value
        elif _package(kind) != "builtins" and _is_tensor(value):
            if adapter_of(value).type_name(value) not in ("string", "resource", "variant"):
                yield path, value
        elif depth < _MAX_DEPTH:
            for step, item in _children(value):
                yield from self.arrays(item, path + step, depth + 1)
        elif next(iter(_children(value)), None):
            self.gave_up = True


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _is_tensor(value: object) -> bool:
    """Whether the value is an array of a framework other than NumPy."""
    return hasattr(type(value), "shape") and adapter_of(value) is not NUMPY


def _children(value: Any) -> Iterator[tuple[str, object]]:
    """Yield what a value holds, each with its step in a path, in an order that is the same in every run."""
    kind = type(value)
    if issubclass(kind, (np.ndarray, list, tuple, deque)):
        items = value.flat if issubclass(kind, np.ndarray) else tuple(value)
        yield from ((f"[{i}]", item) for i, item in enumerate(items) if not issubclass(type(item), _SCALARS))
    elif issubclass(kind, dict):
        entries = [
            (_key_text(key), item) for key, item in list(dict.items(value)) if not issubclass(type(item), _SCALARS)
        ]
        for key, item in sorted(entries, key=lambda entry: entry[0]):
            if not _TIMINGS.search(key.strip("'")):
                yield "[...]" if os.sep in key or not key else f"[{key}]", item
    elif _package(kind) == "pandas":
        if kind.__name__ in ("DataFrame", "Series"):
            columns = value.items() if value.ndim == 2 else [("", value)]
            yield "", {name: column.to_numpy() for name, column in columns if column.dtype.kind in "biufc"}
    elif unwrap_variable(value) is not value:
        yield "", unwrap_variable(value)
    elif (weights := weights_of(value)) is not None:
        yield ".weights", weights
    # A loader's iterator holds whichever batches happened to be ready.
    elif _package(kind) in _OPAQUE_PACKAGES or (_package(kind) == "torch" and hasattr(kind, "__next__")):
        return
    elif _package(kind) not in (*sys.stdlib_module_names, "samebits") or kind.__name__ in _NAMESPACES:
        named = ((f".{_UUID.sub('*', str(name))}", item) for name, item in _attributes(value).items())
        yield from sorted(named, key=lambda entry: entry[0])


def _key_text(key: object) -> str:
    """Return a dictionary's key as text for a path, or nothing if its text may hold an address.

    Entries with no text stay in the order in which they were made.
    """
    if type(key) is tuple:
        return f"({', '.join(map(_key_text, key))})"
    return _UUID.sub("*", repr(key)[:200]) if issubclass(type(key), (*_SCALARS, np.generic, os.PathLike)) else ""


def _attributes(value: object) -> dict[str, object]:
    """Return an object's attributes and slots, but for our own notes, without running any of its code."""
    found: dict[str, object] = {}
    with suppress(AttributeError, TypeError):
        found |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return {name: item for name, item in found.items() if type(name) is str and not name.startswith("_samebits")}


def describe(value: Any) -> str:
    """Return an array's type and shape, such as `float32[2, 3]`, or the name of any other value's class."""
    if isinstance(value, np.ndarray) or _is_tensor(value):
        return f"{adapter_of(value).type_name(value)}{list(value.shape)}"
    return type(value).__name__


def is_degenerate(value: object, infinite_too: bool) -> bool:
    """Whether the value is or holds floating-point data with no finite number at all.

    Data that is all infinities counts only with `infinite_too`.
    """
    entries = value.values() if isinstance(value, dict) else (value,)
    numbers = [np.asarray(entry) for entry in entries if isinstance(entry, (float, np.inexact))]
    if isinstance(value, (list, tuple)) and all(isinstance(item, (float, np.inexact)) for item in value):
        numbers.append(np.asarray(value))
    for array in (*numbers, *(array for _, array in ArraySearch().arrays(value))):
        if not isinstance(array, np.ndarray):
            contents = adapter_of(array).fingerprint_parts(array, "the value")
            array = contents[1] if isinstance(contents, tuple) else np.zeros(0)
        is_inexact = "float" in array.dtype.name or array.dtype.kind == "c"
        if not array.size or not is_inexact or np.isfinite(array).any():
            continue
        # A lone infinity among other values is how a best loss so far begins.
        if np.isnan(array).any() or (infinite_too and (array.ndim or not isinstance(value, dict))):
            return True
    return False


def is_symbolic(value: object) -> bool:
    """Whether the value is or holds an array that JAX or TensorFlow is tracing, and so has no values."""
    if not any(name in sys.modules for name in ("jax", "tensorflow")):
        return False
    return not all(adapter_of(array).is_concrete(array) for _, array in ArraySearch().arrays(value))
