"""Where the system's entropy and the file system's order enter a Python program, and what takes their place.

`os.urandom`, `secrets`, `uuid4` and the standard library's own generators, such as `tempfile`'s, are left alone.
"""

import hashlib
import random
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType, ModuleType
from typing import Any, Protocol, TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_standard_library
from samebits.determinism import library_calls, listings, worker_seeds
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Seeding
from samebits.processes import children, lineage

_Entry = TypeVar("_Entry")

# The modules whose generators make up names for cache files. With a seed, a run would load what another had left.
_NAME_MAKERS = ("datasets.fingerprint",)


def derive(*keys: object) -> int:
    """Hash the keys to 128 bits that are unrelated for any other keys. Users' results depend on these bits."""
    return int.from_bytes(hashlib.sha256("\0".join(map(str, keys)).encode(errors="surrogatepass")).digest()[:16], "big")


class Source(Protocol):
    """What gives seeds in place of the system's entropy, and orders listings in place of the file system."""

    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        """A seed for a generator that was given none. With no caller, it is a global one, in a new process or task."""

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        """The positions of a directory's entries, in the order that the script is to see them."""


class Seeded:
    """The source that derives every seed from one number, and sorts listings.

    Each generator gets its own stream, by its thread or task, the module that made it, and how many came before. No
    line number is used, so editing a script does not change its numbers.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        # How many streams have been given outside any task, by seed, owner, kind of generator and module.
        self.made: Counter[Any] = Counter()

    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        module = caller.f_globals.get("__name__", "") if caller else ""
        return self.next_seed(what, "__main__" if module == "__mp_main__" else module, is_global=caller is None)

    def next_seed(self, what: str, maker: str, is_global: bool) -> int:
        """The next seed for a generator of the kind `what`. A global one belongs to the process, not the thread."""
        task = lineage.current_task()
        if task:
            owner = task.name
        elif is_global:
            owner = lineage.process_name()
        else:
            owner = lineage.thread_name()
        made = task.counts if task else self.made
        key = (self.seed, owner, what, maker)
        made[key] += 1
        return derive(*key, made[key])

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        return sorted(range(len(names)), key=names.__getitem__)


# The first is set while determinism is on with a seed, and overrules the second, which a traced run sets.
fixed: Source | None = None
observed: Source | None = None
_installed = False


def source() -> Source | None:
    """The source that is in force, or None if the system's own entropy is."""
    return fixed or observed


def get_counts() -> list[list[int | str]]:
    """How many streams this thread has been given, by seed, kind and module. A resumed run must not get them again."""
    made = fixed.made if isinstance(fixed, Seeded) else {}
    return [[seed, *rest, count] for (seed, owner, *rest), count in made.items() if owner == lineage.thread_name()]


def set_counts(counts: list[list[int | str]]) -> None:
    """Put back what `get_counts` gave, as the calling thread's counts."""
    wanted = {(seed, lineage.thread_name(), what, maker): int(count) for seed, what, maker, count in counts}
    if isinstance(fixed, Seeded):
        others = {key: count for key, count in fixed.made.items() if key[1] != lineage.thread_name()}
        fixed.made = Counter(others | wanted)


def install(patches: Patches) -> None:
    """Send unseeded generators and directory listings to `source`, in children too. A second call is ignored."""
    if _installed:
        return
    patches.attribute(sys.modules[__name__], "_installed", True)
    patches.teach_dill()
    children.install(patches)
    worker_seeds.install(patches, worker_seeds.Seeds(_next_global_seed, lambda: fixed is not None))
    patches.wrap(random.Random, "seed", _seed_random)
    patches.attribute(random, "seed", random._inst.seed)
    patches.on_import("numpy.random", lambda module: patches.stand_in(module.bit_generator, "randbits", _numpy_entropy))
    for framework in FRAMEWORKS:
        if framework.seeding:
            patches.on_import(framework.name, partial(_redirect_framework, patches, framework.seeding))
    library_calls.install(patches, _CurrentEntropy())
    listings.install(patches, _CurrentEntropy())


def _fresh_seed(what: str) -> int | None:
    """A seed for a generator that is being made without one, or None if it is to ask the system."""
    now, caller = source(), caller_outside("random", "numpy")
    if now is None or caller is None or is_standard_library(caller) or caller.f_globals.get("__name__") in _NAME_MAKERS:
        return None
    return now.fresh_seed(what, caller)


def _next_global_seed(what: str) -> int | None:
    now = source()
    return None if now is None else now.fresh_seed(what, None)


def _seed_random(seed: Callable[..., None], generator: random.Random, a: object = None, version: int = 2) -> None:
    seed(generator, _fresh_seed("random.Random") if a is None else a, version)


def _numpy_entropy(randbits: Callable[[int], int], bits: int) -> int:
    """Stand in for the function that every NumPy generator with no seed asks."""
    seed = _fresh_seed("numpy generator")
    return randbits(bits) if seed is None else seed


def _redirect_framework(patches: Patches, generators: Seeding, _: ModuleType) -> None:
    generators.load().redirect_entropy(patches, _CurrentEntropy())


def _arranged(entries: list[_Entry], names: Sequence[str | bytes]) -> list[_Entry]:
    now = source()
    return entries if now is None else [entries[i] for i in now.order(names, caller_outside())]


class _CurrentEntropy:
    """Fills in `protocols.Entropy` from whichever source is in force at each call."""

    fresh_seed = staticmethod(_fresh_seed)
    arranged = staticmethod(_arranged)
