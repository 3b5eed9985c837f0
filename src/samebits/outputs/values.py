"""Writes any Python value as lines of `path = value`, in an order that is the same in every run.

The user's own objects and containers are written whole. Of a library's object, the arrays count wherever they are, and
other values only under public names, since the rest is its workings.
"""

import marshal
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from types import ModuleType
from typing import Any, cast

from xxhash import xxh3_64, xxh3_64_intdigest

from samebits.outputs import objects

_MOST_DEPTH, _MOST_LIBRARY_DEPTH = 100, 14
_MOST_MEMBER_DEPTH, _MOST_MEMBER_ITEMS = 3, 200
_MOST_LIBRARY_VALUES = 200_000
# Beyond these, values are hashed together, and bookkeeping among them can no longer be told from results.
_MOST_LINES, _MOST_ITEMS, _MOST_ELEMENTS, _MOST_CHARACTERS = 20_000, 5_000, 1_000, 100_000
_SCALARS = (int, float, complex, type(None))
_INDEX = re.compile(r"\[\d+\]")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# A key's place among the others must not depend on a temporary name in it.
_TEMPORARY = re.compile(r"tmp[a-z0-9_]{8}")


class _Place(Enum):
    """Where a value lies: in the user's own data, or under a public or a private name of a library's object."""

    OWN, PUBLIC, PRIVATE = range(3)


def digest_word(data: bytes | bytearray | memoryview) -> str:
    """What stands in a line for bytes that are not shown."""
    return f"#{xxh3_64_intdigest(data):020}"


class Arrays:
    """How arrays are read. A traced process knows more about its own."""

    def prepared(self, path: str, array: Any) -> Any:
        """What is to be written in place of a NumPy array."""
        return array

    def digest(self, path: str, array: Any) -> int:
        """The hash of a NumPy array that has been prepared, or of a framework's array."""
        from samebits.arrays.fingerprints import fingerprint

        if array.dtype.char in "gG":
            # The bytes of a long double hold padding, and two doubles hold all its digits.
            high = array.astype(float if array.dtype.char == "g" else complex)
            array = high, (array - high).astype(high.dtype)
        return int(fingerprint(array)[:16], 16)


class ValueWriter:
    """Writes values, and hashes each array only once, however many of them hold it."""

    def __init__(self, arrays: Arrays | None = None, spells_out: bool = True) -> None:
        self._arrays = arrays or Arrays()
        self._left_out: dict[int, object] = {}
        self._most_depth, self._most_items = _MOST_DEPTH, sys.maxsize
        # Whether small arrays and long lists are written number by number, as times may be among them.
        self._spells_out = spells_out
        self._digests: dict[int, tuple[object, str]] = {}
        # The paths of the values that were left out, as they could not be read or lay too deep.
        self.unreadable: list[str] = []
        self.gave_up = False
        self._begin()

    def leave_out(self, values: Iterable[object]) -> None:
        """Write none of these containers, objects and arrays, under whatever name they are met."""
        self._left_out |= {id(value): value for value in values}

    def text_of(self, value: object, path: str) -> str:
        """The lines of a value. They are empty if it holds nothing that counts, as a function or a generator does."""
        self._begin()
        self._write(value, path, 0, _Place.OWN)
        self._lines += [f"{name} = #{digest.intdigest():020}\n" for name, digest in self._overflow.items()]
        return "".join(self._lines)

    def _begin(self) -> None:
        self._lines: list[str] = []
        # By path without its numbers, the hash of the lines that there was no room for.
        self._overflow: dict[str, xxh3_64] = defaultdict(xxh3_64)
        # Where each object was first met. It is kept, so that no id is used again.
        self._seen: dict[tuple[int, bool], tuple[object, str]] = {}
        self._library_values = 0

    def _add(self, path: str, text: str) -> None:
        line = f"{path} = {text}\n"
        if len(self._lines) < _MOST_LINES:
            self._lines.append(line)
        else:
            name = _INDEX.sub("", path)
            has_room = name in self._overflow or len(self._overflow) < _MOST_ELEMENTS
            self._overflow[name if has_room else "others"].update(line.encode(errors="surrogatepass"))

    def _write(self, value: Any, path: str, depth: int, place: _Place) -> None:
        # `isinstance` would wake a lazy proxy.
        kind = type(value)
        if (text := _scalar_text(value)) is not None:
            if place is not _Place.PRIVATE:
                for line in text.split("\\n") if len(text) > 200 else (text,):
                    self._add(path, line)
            return
        if issubclass(kind, ModuleType) or id(value) in self._left_out:
            return
        if issubclass(kind, type) and (place is not _Place.OWN or not objects.is_users(value)):
            return
        if place is not _Place.OWN:
            self._library_values += 1
        is_deep = depth > min(self._most_depth, _MOST_DEPTH if place is _Place.OWN else _MOST_LIBRARY_DEPTH)
        if is_deep or (place is not _Place.OWN and self._library_values > _MOST_LIBRARY_VALUES):
            self.gave_up = True
            return
        try:
            self._write_object(value, path, depth, place)
        # Reading an object runs code of its own, which may raise anything.
        except Exception:
            self.unreadable.append(path)

    def _write_object(self, value: Any, path: str, depth: int, place: _Place) -> None:
        kind: Any = type(value)
        if objects.is_array(value):
            self._write_array(value, path, depth, place)
            return
        # Equal tuples may or may not be one object.
        if not issubclass(kind, (tuple, frozenset)) and self._is_seen(value, path, place):
            return
        if (
            issubclass(kind, (dict, list, set, deque))
            and self._most_items < sys.maxsize
            and len(value) > self._most_items
        ):
            self.gave_up = True
            return
        if issubclass(kind, (dict, list, set, deque)) and objects.is_defined_by_user(kind):
            self._write_fields(objects.attributes_of(value).items(), path, depth, place)
        if issubclass(kind, type):
            self._write_fields(objects.class_data_of(value), path, depth, place)
        elif issubclass(kind, dict):
            self._write_dict(value, path, depth, place)
        elif issubclass(kind, (set, frozenset)):
            if place is not _Place.PRIVATE:
                self._write_items(sorted(map(self._member_text, list(value))), path, depth, place)
        elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
            self._write_fields(zip(kind._fields, tuple.__iter__(value), strict=False), path, depth, place)
        elif issubclass(kind, (list, tuple, deque)):
            self._write_items(list(value), path, depth, place)
        elif (contents := objects.contents_of(value)) is not None:
            self._write(contents, path, depth + 1, place)
        elif objects.is_users(kind):
            self._write_fields(objects.attributes_of(value).items(), path, depth, place)
        elif objects.has_results(kind):
            # An estimator may keep its compiled model under a private name.
            state = objects.compiled_state_of(value)
            place = place if state is None else _Place.PUBLIC
            fields = objects.attributes_of(value) if state is None else state
            for name, item in sorted(fields.items(), key=lambda entry: _UUID.sub("*", entry[0])):
                inner = _Place.PRIVATE if name.startswith("_") or place is _Place.PRIVATE else _Place.PUBLIC
                self._write(item, f"{path}.{_UUID.sub('*', name)}", depth + 1, inner)

    def _is_seen(self, value: object, path: str, place: _Place) -> bool:
        """Whether an object has been written already. Which one it is may be a result, as a random choice is."""
        key = id(value), place is _Place.PRIVATE
        if key not in self._seen:
            self._seen[key] = value, path
            return False
        if place is _Place.OWN and objects.may_be_chosen(value):
            self._add(path, f"the same as {self._seen[key][1]}")
        return True

    def _write_fields(self, fields: Iterable[tuple[str, object]], path: str, depth: int, place: _Place) -> None:
        for name, item in sorted(fields, key=lambda field: field[0]):
            self._write(item, f"{path}.{name}", depth + 1, place)

    def _write_items(self, items: list[Any], path: str, depth: int, place: _Place) -> None:
        if len(items) > (_MOST_ITEMS if self._spells_out else 50) and self._write_plain_data(items, path, place):
            return
        for number, item in enumerate(items):
            self._write(item, f"{path}[{number}]", depth + 1, place)
        if place is not _Place.PRIVATE and not items:
            self._add(path, "[]")

    def _write_plain_data(self, items: list[Any], path: str, place: _Place) -> bool:
        """Hash many built-in values at once, and return whether they were such."""
        if not objects.is_plain_data(items):
            return False
        if place is not _Place.PRIVATE:
            # This version of the format does not tell an object from an equal one.
            self._add(path, digest_word(marshal.dumps(items, 2)))
        return True

    def _write_dict(self, value: dict[Any, Any], path: str, depth: int, place: _Place) -> None:
        entries = list(OrderedDict.items(value) if type(value) is OrderedDict else dict.items(value))
        if len(entries) > _MOST_ITEMS:
            with suppress(TypeError):
                if self._write_plain_data(sorted(entries, key=lambda entry: entry[0]), path, place):
                    return
        named = [(self._key_text(key), item) for key, item in entries]
        # Entries whose keys have no text stay in the order in which they were made.
        if type(value) is not OrderedDict:
            named.sort(key=lambda entry: _TEMPORARY.sub("", entry[0]))
        for key, item in named:
            count = len(self._lines)
            self._write(item, f"{path}[{key}]", depth + 1, place)
            if len(self._lines) == count and place is _Place.OWN:
                self._add(f"{path}[{key}]", "...")

    def _member_text(self, member: object) -> str:
        """The text of a set's member. It stands alone, since members come in any order."""
        if (text := _scalar_text(member)) is not None:
            return text
        # Members may lead to one another, and each must not bring the whole graph along.
        is_object = not issubclass(type(member), (tuple, frozenset))
        if is_object and self._most_depth < _MOST_DEPTH:
            return ""
        writer = ValueWriter(self._arrays, self._spells_out)
        writer._most_depth = min(self._most_depth, _MOST_MEMBER_DEPTH) if is_object else self._most_depth
        writer._left_out, writer._digests = self._left_out, self._digests
        writer._most_items = _MOST_MEMBER_ITEMS if is_object else self._most_items
        text = writer.text_of(member, "")
        self.gave_up |= writer.gave_up
        return text

    def _key_text(self, key: Any) -> str:
        """A dictionary's key as text for a path. That of a library's object is empty."""
        if issubclass(type(key), (tuple, frozenset)):
            parts = [self._key_text(part) for part in key]
            return f"({', '.join(parts if isinstance(key, tuple) else sorted(parts))})"
        if (text := _scalar_text(key)) is None and objects.is_users(cast(Any, type(key))):
            text = self._member_text(key).replace(" = ", ":").replace("\n", " ")
        return _UUID.sub("*", text or "")

    def _write_array(self, array: Any, path: str, depth: int, place: _Place) -> None:
        from samebits.arrays.nested import describe

        is_numpy = isinstance(array, sys.modules["numpy"].ndarray)
        if is_numpy and (array.dtype.hasobject or array.dtype.kind in "UT"):
            if not self._is_seen(array, path, place):
                self._write_items(array.ravel().tolist(), path, depth, place)
            return
        if is_numpy and array.dtype.names:
            self._write_fields(((name, array[name]) for name in array.dtype.names), path, depth, place)
            return
        self._add(path, describe(array))
        is_small = type(array) is sys.modules["numpy"].ndarray and array.size <= _MOST_ELEMENTS
        if self._spells_out and is_small and array.dtype.char in "fd" and len(self._lines) < _MOST_LINES // 20:
            self._add(path, repr(self._arrays.prepared(path, array).ravel().tolist()))
            return
        if id(array) not in self._digests:
            digest = self._arrays.digest(path, self._arrays.prepared(path, array) if is_numpy else array)
            self._digests[id(array)] = array, f"#{digest:020}"
        self._add(path, self._digests[id(array)][1])


def _scalar_text(value: Any) -> str | None:
    """The text of a number, a string or the like, and None for any other value."""
    kind = type(value)
    if issubclass(kind, float):
        return float.__repr__(value)
    if issubclass(kind, str):
        is_long = len(value) > _MOST_CHARACTERS
        return digest_word(value.encode(errors="surrogatepass")) if is_long else str.__repr__(value)
    if issubclass(kind, (bytes, bytearray)):
        return digest_word(value) if len(value) > 200 else repr(bytes(value))
    if issubclass(kind, int) and value.bit_length() > 4000:
        return digest_word(hex(value).encode())
    return repr(value) if kind in (*_SCALARS, bool) else objects.text_of(value)
