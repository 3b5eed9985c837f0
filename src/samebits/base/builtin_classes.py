"""Changes a member of a built-in class, for `Patches`. CPython has no call for that, so this writes to its memory."""

import ctypes
import gc
from collections.abc import Callable

# Python calls a special method through a pointer in the class. These are the pointers' numbers in `typeslots.h`.
_SLOTS = {"__iter__": 62}
_ClassWords = ctypes.c_void_p * (type.__basicsize__ // ctypes.sizeof(ctypes.c_void_p))


def replace_member(owner: type, name: str, value: object) -> Callable[[], None]:
    """Do as `setattr` would if the class allowed it, and return a function that undoes it."""
    (members,) = gc.get_referents(vars(owner))
    before, redirect_back = members[name], _redirect_slot(owner, name) if name.startswith("__") else None

    def put(member: object) -> None:
        members[name] = member
        # Python caches what it has looked up in a class.
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))

    def undo() -> None:
        if members[name] is value:
            put(before)
            if redirect_back:
                redirect_back()

    put(value)
    return undo


def _redirect_slot(owner: type, name: str) -> Callable[[], None]:
    """Make Python look a special method up by its name, as in a class written in Python. Returns what undoes that."""
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(("PyType_GetSlot", ctypes.pythonapi))
    direct, by_name = (get_slot(kind, _SLOTS[name]) for kind in (owner, type("Sample", (), {name: lambda _: None})))
    words = _ClassWords.from_address(id(owner))
    # The pointer's place differs between builds of Python.
    at = next(at for at in range(len(words)) if words[at] == direct)
    words[at] = by_name
    return lambda: words.__setitem__(at, direct)
