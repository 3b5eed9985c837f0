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

import numpy as np
import xxhash

from samebits.arrays.keras_objects import unwrap_variable, weights_of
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


def _digest(value: object, path: str, parents: tuple[int, ...]) -> bytes:
    """Return the digest of any value. `path` names it in errors, and `parents` holds the ids of its containers."""
    if id(value) in parents:
        raise ValueError(f"fingerprint: {path} contains itself")
    parents, value = (*parents, id(value)), unwrap_variable(value)
    if isinstance(value, np.ma.MaskedArray):
        return _tagged("masked", _digest([value.data, np.ma.getmaskarray(value)], path, parents))
    if isinstance(value, (np.ndarray, np.generic, array_module.array, memoryview)):
        return _numpy_digest(np.asarray(value), path, parents)
    if (adapter := adapter_of(value)).owns(value):
        contents = adapter.fingerprint_parts(value, path)
        if isinstance(contents, tuple):
            return _array_digest(*contents)
        return _tagged("parts", _digest(contents, path, parents))
    if isinstance(value, enum.Enum):
        return _tagged("enum", str(value.name).encode(), _digest(value.value, path, parents))
    if (digest := _scalar_digest(value)) is not None:
        return digest
    if (weights := weights_of(value)) is not None:
        return _digest(weights, f"{path}.weights", parents)
    state_dict = getattr(value, "state_dict", None)
    if callable(state_dict) and not isinstance(value, type):
        return _digest(state_dict(), path, parents)
    return _container_digest(_fields_as_mapping(value), path, parents)


def _tagged(tag: str, *fields: bytes) -> bytes:
    """Return the digest of a tag and its fields, each after its length."""
    state = xxhash.xxh3_128()
    for field in (tag.encode(), *fields):
        state.update(len(field).to_bytes(8, "little") + field)
    return state.digest()


def _numpy_digest(array: Buffer, path: str, parents: tuple[int, ...]) -> bytes:
    dtype = array.dtype
    if dtype.hasobject or dtype.kind == "T":
        return _tagged("objects", _digest([array.shape, array.tolist()], path, parents))
    if dtype.names:
        return _tagged("records", _digest([(name, array[name]) for name in dtype.names], path, parents))
    # These are long doubles, real and complex, where they are longer than doubles.
    if dtype.char in "gG" and dtype.itemsize > (8 if dtype.char == "g" else 16):
        raise TypeError(f"fingerprint: {path} is {dtype}, whose bytes differ by platform and hold padding")
    return _array_digest(dtype.name, array)


def _array_digest(type_name: str, array: Buffer) -> bytes:
    shape = struct.pack(f"<{array.ndim}q", *array.shape)
    return _tagged("array", type_name.encode(), shape, _elements_digest(array))


def _scalar_digest(value: object) -> bytes | None:
    """Return the digest of a number, a string or the like, and None for any other value."""
    if value is None or isinstance(value, bool):
        return _tagged(str(value))
    if isinstance(value, int):
        return _tagged("int", b"%x" % value)
    if isinstance(value, (float, complex)):
        return _tagged("float" if isinstance(value, float) else "complex", struct.pack("<dd", value.real, value.imag))
    if isinstance(value, np.dtype) or _is_torch_label(value):
        return _tagged("label", str(value).removeprefix("torch.").encode())
    if isinstance(value, (str, UserString, pathlib.PurePath)):
        return _tagged("str", str(value).encode(errors="surrogatepass"))
    if isinstance(value, (bytes, bytearray)):
        return _tagged("bytes", bytes(value))
    return None


def _container_digest(value: object, path: str, parents: tuple[int, ...]) -> bytes:
    if isinstance(value, Mapping):
        items = [
            _digest(key, path, parents) + _digest(item, f"{path}[{key!r}]", parents) for key, item in value.items()
        ]
        return _tagged("mapping", *sorted(items))
    if isinstance(value, Set):
        return _tagged("set", *sorted(_digest(item, path, parents) for item in value))
    if isinstance(value, (Sequence, ValuesView, types.GeneratorType)):
        return _tagged("sequence", *(_digest(item, f"{path}[{i}]", parents) for i, item in enumerate(value)))
    raise TypeError(
        f"fingerprint: {path} is a {type(value).__name__}. Pass arrays, models, pytrees, objects with a state_dict(), "
        "numbers, strings, or lists, sets and dicts of them."
    )


def _fields_as_mapping(value: object) -> object:
    """Return the named fields of a pytree, dataclass, namespace or named tuple. Any other value stays as it is."""
    if (children := _pytree_children(value)) is not None:
        return children
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return vars(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return value


def _pytree_children(value: object) -> dict[str, object] | None:
    """Return the children of an object whose class is registered with JAX, and None for any other value.

    Its static fields, which are often functions, are left out.
    """
    jax = sys.modules.get("jax")
    if not hasattr(jax, "tree_util") or jax is None or isinstance(value, (Mapping, list, tuple)):
        return None
    found, _ = jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda child: child is not value)
    if len(found) == 1 and found[0][1] is value:
        return None
    return {jax.tree_util.keystr(key).removeprefix("."): child for key, child in found}


def _is_torch_label(value: object) -> bool:
    """Whether the value is a dtype or a device of PyTorch's."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.dtype, torch.device))


def _elements_digest(array: Buffer) -> bytes:
    """Return the digest of the little-endian elements in row-major order. It copies a few megabytes at most."""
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
