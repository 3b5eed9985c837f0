"""A digest of arrays, models, optimizers and the containers that hold them.

The encoding is a promise: users store fingerprints. Each value is a tag, then length-prefixed fields, all fed to
XXH3-128. tests/arrays/test_fingerprints.py pins it.
"""

import argparse
import array as array_module
import dataclasses
import enum
import pathlib
import struct
import sys
import types
from collections import UserString
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np
import xxhash

from samebits.arrays.keras_objects import plain, weights_of
from samebits.arrays.lookup import adapter_of
from samebits.kernels.codes import Buffer

_CHUNK_BYTES = 1 << 24


def fingerprint(obj: object) -> str:
    """A hex digest of an array, a model, an optimizer or a nested container of them.

    It covers types, shapes, keys and every byte in logical order. Strides, device, framework and the order of a
    mapping's keys do not change it. It is the same in every release.

    >>> fingerprint({"w": np.ones(2)}) == fingerprint({"w": -np.ones(2)})
    False
    """
    return _digest(obj, "obj", ()).hex()


def _digest(value: Any, path: str, parents: tuple[int, ...]) -> bytes:
    if id(value) in parents:
        raise ValueError(f"fingerprint: {path} contains itself")
    inside, value = (*parents, id(value)), plain(value)
    state = xxhash.xxh3_128()

    def put(tag: str, *fields: bytes) -> bytes:
        for field in (tag.encode(), *fields):
            state.update(len(field).to_bytes(8, "little") + field)
        return state.digest()

    if isinstance(value, np.ma.MaskedArray):
        return put("masked", _digest([value.data, np.ma.getmaskarray(value)], path, inside))
    if isinstance(value, (np.ndarray, np.generic, array_module.array, memoryview)):
        array: Any = np.asarray(value)
        if array.dtype.hasobject or array.dtype.kind == "T":
            return put("objects", _digest([array.shape, array.tolist()], path, inside))
        if array.dtype.names:
            return put("records", _digest([(name, array[name]) for name in array.dtype.names], path, inside))
        if array.dtype.char in "gG" and array.dtype.itemsize > (8 if array.dtype.char == "g" else 16):
            raise TypeError(f"fingerprint: {path} is {array.dtype}, whose bytes differ by platform and hold padding")
        return put("array", array.dtype.name.encode(), _shape(array.shape), _contents(array))
    if (adapter := adapter_of(value)).owns(value):
        parts = adapter.contents(value, path)
        if not isinstance(parts, tuple):
            return put("parts", _digest(parts, path, inside))
        return put("array", parts[0].encode(), _shape(parts[1].shape), _contents(parts[1]))

    if isinstance(value, enum.Enum):
        return put("enum", str(value.name).encode(), _digest(value.value, path, inside))
    if value is None or isinstance(value, bool):
        return put(str(value))
    if isinstance(value, int):
        return put("int", b"%x" % value)
    if isinstance(value, (float, complex)):
        return put("float" if isinstance(value, float) else "complex", struct.pack("<dd", value.real, value.imag))
    if isinstance(value, np.dtype) or _is_torch_label(value):
        return put("label", str(value).removeprefix("torch.").encode())
    if isinstance(value, (str, UserString, pathlib.PurePath)):
        return put("str", str(value).encode(errors="surrogatepass"))
    if isinstance(value, (bytes, bytearray)):
        return put("bytes", bytes(value))

    if (weights := weights_of(value)) is not None:
        return _digest(weights, f"{path}.weights", inside)
    if callable(getattr(value, "state_dict", None)) and not isinstance(value, type):
        return _digest(value.state_dict(), path, inside)
    if (children := _pytree_children(value)) is not None:
        value = children
    elif dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        value = vars(value)
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True))
    if isinstance(value, Mapping):
        items = (_digest(key, path, inside) + _digest(item, f"{path}[{key!r}]", inside) for key, item in value.items())
        return put("mapping", *sorted(items))
    if isinstance(value, Set):
        return put("set", *sorted(_digest(item, path, inside) for item in value))
    if isinstance(value, (Sequence, ValuesView, types.GeneratorType)):
        return put("sequence", *(_digest(item, f"{path}[{i}]", inside) for i, item in enumerate(value)))
    raise TypeError(
        f"fingerprint: {path} is a {type(value).__name__}. Pass arrays, models, pytrees, objects with a state_dict(), "
        "numbers, strings, or lists, sets and dicts of them."
    )


def _pytree_children(value: object) -> dict[str, object] | None:
    """Of a class that is registered with JAX. Its static fields, which are often functions, are left out."""
    jax = sys.modules.get("jax")
    if not hasattr(jax, "tree_util") or jax is None or isinstance(value, (Mapping, list, tuple)):
        return None
    found, _ = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda child: child is not value)
    if len(found) == 1 and found[0][1] is value:
        return None
    return {jax.tree_util.keystr(key).removeprefix("."): child for key, child in found}


def _is_torch_label(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.dtype, torch.device))


def _shape(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(shape)}q", *shape)


def _contents(array: Buffer) -> bytes:
    """The digest of the little-endian elements in row-major order, copying a few megabytes at a time at most."""
    state = xxhash.xxh3_128()

    def feed(part: Buffer) -> None:
        if part.nbytes <= _CHUNK_BYTES or part.size == 1 or (part.flags.c_contiguous and part.dtype.isnative):
            if part.dtype.byteorder == ">":
                part = part.astype(part.dtype.newbyteorder("<"))
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        elif len(part) == 1:
            feed(part[0])
        else:
            feed(part[: len(part) // 2])
            feed(part[len(part) // 2 :])

    if array.nbytes:
        feed(array)
    return state.digest()
