"""Reads a pickle as plain data, without importing or calling anything that it names."""

import math
import pickle
from typing import IO, Any, ClassVar

import numpy as np


class _Object(dict[str, Any]):
    """Stands for any object in a pickle, and keeps all that the pickle gives it."""

    name = ""

    def __new__(cls, /, *args: object, **kwargs: object) -> "_Object":
        made = super().__new__(cls)
        dict.update(made, {"class": cls.name, "arguments": [*args, *kwargs.items()], "items": []})
        return made

    def __init__(self, /, *args: object, **kwargs: object) -> None:
        pass

    def __call__(self, /, *args: object) -> "_Object":
        return _Object(self, *args)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: object) -> None:
        dict.__setitem__(self, "state", state)

    def __setitem__(self, key: object, value: object) -> None:
        # As an entry of its own, a value keeps its key as a label.
        self["items"].append({key: value} if isinstance(key, (str, int)) else (key, value))

    def append(self, item: object) -> None:
        self["items"].append(item)

    add = append


class _Reader(pickle._Unpickler):
    """The unpickler that is written in Python, since only its opcodes can be extended."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file
        # Every class and function that the pickle names, in order.
        self.names: list[str] = []

    def find_class(self, module: str, name: str) -> type:
        self.names.append(f"{module}.{name}")
        return type("_Object", (_Object,), {"name": f"{module}.{name}"})

    def persistent_load(self, pid: object) -> object:
        return pid

    def _build(self) -> None:
        """Give an object its state. joblib writes an array's bytes after that, outside the pickle."""
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        made = self.stack[-1]
        if made["class"].endswith(".NumpyArrayWrapper"):
            state = made["state"]
            dtype = np.dtype(state["dtype"]["arguments"][0])
            if dtype.hasobject:
                state["data"] = read(self._file)
                return
            if state.get("numpy_array_alignment_bytes"):
                self._file.read(self._file.read(1)[0])
            made.clear()
            made.update({"": _elements(self._file.read(math.prod(state["shape"]) * dtype.itemsize), dtype), "s": state})
        elif made["class"].endswith("multiarray._reconstruct") and isinstance(data := made["state"][-1], bytes):
            *form, _ = made["state"]
            made.clear()
            made.update({"": _elements(data, np.dtype(form[2]["arguments"][0])), "s": form})

    dispatch[pickle.BUILD[0]] = _build


def _elements(data: bytes, dtype: "np.dtype[Any]") -> object:
    return np.frombuffer(data, dtype) if dtype.kind == "f" else data


def read(file: IO[bytes]) -> object:
    """The next pickle in a file. It raises any kind of error if that is none."""
    reader = _Reader(file)
    return [_without_wrapping(reader.load(), {}), reader.names]


def _without_wrapping(value: Any, done: dict[int, object]) -> object:
    """The value with NumPy's scalars and arrays as numbers, and each object's state directly under its name.

    A number is known for a time by the last name in its path, which must therefore be none of ours.
    """
    if not isinstance(value, (dict, list, tuple)):
        return value
    if id(value) in done:
        return done[id(value)]
    if not isinstance(value, dict):
        done[id(value)] = items = list[object]()
        items += [_without_wrapping(item, done) for item in value]
        return items
    if isinstance(value, _Object) and value.get("class", "").endswith(("multiarray.scalar", "numeric._frombuffer")):
        data, dtype, *form = sorted(
            value["arguments"], key=lambda argument: not isinstance(argument, (bytes, bytearray))
        )
        if isinstance(data, (bytes, bytearray)):
            return [_elements(bytes(data), np.dtype(dtype["arguments"][0])), _without_wrapping([dtype, form], done)]
    done[id(value)] = entries = dict[object, object]()
    for number, (key, item) in enumerate(value.items()):
        if isinstance(key, _Object):
            key, item = ("key", number), [key, item]
        entries[number if isinstance(value, _Object) else key] = _without_wrapping(item, done)
    return entries
