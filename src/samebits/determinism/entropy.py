"""Where the system's entropy and the file system's order enter a Python program, and what takes their place.

`os.urandom`, `secrets`, `uuid4` and the standard library's own generators, such as `tempfile`'s, are left alone.
"""

import hashlib
import os
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType, ModuleType
from typing import Any, Protocol, TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_standard_library
from samebits.determinism import seeding
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Seeding
from samebits.processes import lineage

_Entry = TypeVar("_Entry")


def derive(*keys: object) -> int:
    """128 bits that are unrelated for any two lists of keys. Users' results depend on this: it must not change."""
    return int.from_bytes(hashlib.sha256("\0".join(map(str, keys)).encode(errors="surrogatepass")).digest()[:16], "big")


class Source(Protocol):
    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        """A seed for a generator that was given none. With no caller, it is a global one, in a new process or task."""

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        """The positions of a directory's entries, in the order that the script is to see them."""


class Seeded:
    """Each generator gets its own stream, by its thread or task, the module that made it, and how many came before.

    No line number is used, so editing a script does not change its numbers.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.made: Counter[Any] = Counter()

    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        module = caller.f_globals.get("__name__", "") if caller else ""
        return self.next_seed(what, "__main__" if module == "__mp_main__" else module, is_global=caller is None)

    def next_seed(self, what: str, maker: str, is_global: bool) -> int:
        task = lineage.current_task()
        owner = task.name if task else lineage.process_name() if is_global else lineage.thread_name()
        made, key = task.counts if task else self.made, (self.seed, owner, what, maker)
        made[key] += 1
        return derive(*key, made[key])

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        return sorted(range(len(names)), key=names.__getitem__)


# The first is set while determinism is on with a seed, and overrules the second, which a traced run sets.
fixed: Source | None = None
observed: Source | None = None
_installed = False


def source() -> Source | None:
    return fixed or observed


def get_counts() -> list[list[Any]]:
    """How many streams this thread has been given, by seed, kind and module. A resumed run must not get them again."""
    made = fixed.made if isinstance(fixed, Seeded) else {}
    return [[seed, *rest, count] for (seed, owner, *rest), count in made.items() if owner == lineage.thread_name()]


def set_counts(counts: list[list[Any]]) -> None:
    wanted = {(seed, lineage.thread_name(), what, maker): int(count) for seed, what, maker, count in counts}
    if isinstance(fixed, Seeded):
        others = {key: count for key, count in fixed.made.items() if key[1] != lineage.thread_name()}
        fixed.made = Counter(others | wanted)


def install(patches: Patches) -> None:
    if _installed:
        return
    patches.attribute(sys.modules[__name__], "_installed", True)
    lineage.install(patches)
    patches.append(lineage.on_new_process, _reseed_random)
    patches.append(lineage.around_task, _reseed_for_task)
    patches.wrap(random.Random, "seed", _seed_random)
    patches.attribute(random, "seed", random._inst.seed)
    patches.on_import("numpy.random", lambda module: patches.stand_in(module.bit_generator, "randbits", _numpy_entropy))
    for framework in FRAMEWORKS:
        if framework.seeding:
            patches.on_import(framework.name, partial(_redirect_framework, patches, framework.seeding))
    patches.stand_in(os, "listdir", _listdir)
    patches.stand_in(os, "scandir", _scandir)


def _fresh_seed(what: str) -> int | None:
    now, caller = source(), caller_outside("random", "numpy")
    return None if now is None or caller is None or is_standard_library(caller) else now.fresh_seed(what, caller)


def _reseed_random() -> None:
    """Python reseeds `random` from the system in a forked child, whatever seed the parent had."""
    seeding.forget_seeds()
    if now := source():
        seeding.seed_generator("random", now.fresh_seed("random", None))


@contextmanager
def _reseed_for_task() -> Iterator[None]:
    """Which worker process gets a task is chance, so global generators that only we seeded follow the task."""
    if (now := source()) and lineage.is_process_thread():
        for what in seeding.left_to_us():
            seeding.seed_generator(what, now.fresh_seed(what, None))
    yield


def _seed_random(seed: Callable[..., None], generator: random.Random, a: Any = None, version: int = 2) -> None:
    seed(generator, _fresh_seed("random.Random") if a is None else a, version)


def _numpy_entropy(randbits: Callable[[int], int], bits: int) -> int:
    """Every NumPy generator that has no seed asks here."""
    seed = _fresh_seed("numpy generator")
    return randbits(bits) if seed is None else seed


def _redirect_framework(patches: Patches, generators: Seeding, _: ModuleType) -> None:
    generators.load().redirect_entropy(patches, _ForFrameworks())


def _arranged(entries: list[_Entry], names: Sequence[str | bytes]) -> list[_Entry]:
    now = source()
    return entries if now is None else [entries[i] for i in now.order(names, caller_outside())]


class _ForFrameworks:
    """Fills in `protocols.Entropy`."""

    fresh_seed = staticmethod(_fresh_seed)
    arranged = staticmethod(_arranged)


def _listdir(listdir: Callable[..., list[Any]], /, *args: Any, **kwargs: Any) -> list[Any]:
    names = listdir(*args, **kwargs)
    return _arranged(names, names)


class _Entries:
    """What `os.scandir` returns: an iterator that is a context manager too."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _scandir(scandir: Callable[..., Any], /, *args: Any, **kwargs: Any) -> _Entries:
    with scandir(*args, **kwargs) as found:
        entries = list(found)
    return _Entries(_arranged(entries, [entry.name for entry in entries]))
