"""Taking a function's result apart into the named values of a pin."""

import dataclasses
import re
from collections.abc import Iterator, Mapping

import numpy as np

from samebits.arrays.fingerprints import fingerprint
from samebits.arrays.nested import ArraySearch, describe
from samebits.frameworks.loader import adapter_for
from samebits.testing._pins.format import Value

# A larger container is one value, unless it is a dictionary of arrays, such as a model's state.
_MOST_ITEMS = 32
_DEEPEST = 3


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or adapter_for(value) is not None


def has_state(value: object) -> bool:
    return callable(getattr(value, "state_dict", None)) and not isinstance(value, type)


def digest_of(value: object) -> str:
    return fingerprint(value)[:16]


def kind_of(value: object) -> str:
    """Return an array's type and shape, or any other value's class, as one word."""
    return re.sub(r"\s", "", describe(value))


def value_of(value: object) -> Value:
    """Return what a pin keeps of a value. A single number is shown, so that a reviewer sees how far it moved."""
    digest = digest_of(value)
    if isinstance(value, np.generic) or (is_array(value) and kind_of(value).endswith("[]") and hasattr(value, "item")):
        value = value.item()
    is_shown = value is None or isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 64)
    return Value(format(value) if is_shown else kind_of(value), digest)


def leaves(value: object, path: str, depth: int = 0) -> Iterator[tuple[str, object]]:
    """Yield the parts of a value that get a line each, with the Python expressions that lead to them."""
    parts = _parts(value) if depth < _DEEPEST else []
    if not parts:
        yield path, value
    for step, part in parts:
        yield from leaves(part, path + step, depth + 1)


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, (Mapping, list, tuple, set)) and not value)


def holds_nan(value: object) -> bool:
    """Whether a value is a NaN, or is or holds a plain array or a list that has one."""
    numbers = value if isinstance(value, (list, tuple)) else [value]
    if any(isinstance(number, (float, np.inexact)) and np.isnan(number) for number in numbers):
        return True
    for _, array in ArraySearch().arrays(value):
        contents = adapter.fingerprint_parts(array, "the value") if (adapter := adapter_for(array)) else ("", array)
        if isinstance(contents, tuple) and (contents[1] != contents[1]).any():
            return True
    return False


def is_from_numpy(value: object) -> bool:
    """Whether a value is or holds inexact numbers of NumPy's, other than a view of a framework's array."""
    if isinstance(value, (list, tuple)) and any(isinstance(item, np.inexact) for item in value):
        return True
    arrays = (array for _, array in ArraySearch().arrays(value) if isinstance(array, np.ndarray))
    return isinstance(value, np.inexact) or any(x.dtype.kind in "fc" and not _views_a_tensor(x) for x in arrays)


def _views_a_tensor(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return adapter_for(array) is not None


def _parts(value: object) -> list[tuple[str, object]]:
    if has_state(value):
        value = value.state_dict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        return [(f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping) and all(type(key) in (str, int) for key in value):
        if len(value) <= _MOST_ITEMS or all(map(is_array, value.values())):
            return sorted(((f"[{key!r}]", item) for key, item in value.items()), key=lambda part: part[0])
    elif isinstance(value, (list, tuple)) and len(value) <= _MOST_ITEMS:
        return [(f"[{at}]", item) for at, item in enumerate(value)]
    return []
