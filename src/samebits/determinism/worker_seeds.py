"""Seeds for the global generators of new processes, threads and pools' tasks.

Which worker gets a task is chance, so a task's draws must not depend on what its worker drew before.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from samebits.base.patches import Patches
from samebits.determinism import libraries, numba_generators, seeding
from samebits.determinism.global_generators import GENERATORS
from samebits.processes import lineage
from samebits.processes.lineage import Turn
from samebits.trace.marks import ignore


class Seeds(NamedTuple):
    """Where seeds come from at the time of each call."""

    # The next seed for a global generator, or None if the system's own entropy is in force.
    next: Callable[[str], int | None]
    # Whether the seeds are to cure the run. If not, they only stand in for entropy, and must change nothing else.
    are_fixed: Callable[[], bool]


# The generators that came through a fork, each with what showed its state at that time.
_at_fork: dict[str, object] = {}
# The whole states of those that were still untouched when this worker's first task began.
_forked_states: dict[str, Any] = {}


def install(patches: Patches, seeds: Seeds) -> None:
    def hook_numba(module: ModuleType) -> None:
        if not libraries.is_namesake(module):
            numba_generators.redirect_entropy(patches, partial(seeds.next, "numba"), partial(seeding.note_use, "numba"))

    patches.append(lineage.on_new_process, lambda: _begin_process(seeds))
    patches.append(lineage.around_task, lambda: _begin_task(seeds))
    seeding.watch_library_seeds(patches, lambda what: partial(_seed_library, what))
    patches.on_import("numba", hook_numba)


def _seed_library(what: str, seed: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    seeding.note_use(what)
    return seed(*args, **kwargs)


def _seed_anew(seeds: Seeds, names: Iterable[str]) -> None:
    for what in names:
        if (seed := seeds.next(what)) is not None:
            seeding.seed_generator(what, seed, as_entropy=not seeds.are_fixed())


def _begin_process(seeds: Seeds) -> None:
    """Seed `random` in a new process. After a fork Python seeds it from the system, whatever the parent's seed was."""
    seeding.forget_seeds()
    _seed_anew(seeds, ["random"])
    _at_fork.clear()
    _forked_states.clear()
    # A run that is only traced keeps the copies that a fork makes, as plain Python does.
    if seeds.are_fixed():
        names = [what for what in GENERATORS if GENERATORS[what].save and seeding.is_inherited(what)]
        _at_fork.update({what: state for what in names if (state := GENERATORS[what].state()) is not None})


@contextmanager
def _begin_task(seeds: Seeds) -> Iterator[None]:
    """Seed anew, for a task, the global generators that the script has not seeded in this worker."""
    if task := lineage.current_task():
        is_process_thread = lineage.is_process_thread()
        if task.turn is not Turn.ONLY_WORKER:
            _seed_anew(seeds, seeding.left_to_us(of_process=is_process_thread))
            if is_process_thread and seeds.are_fixed():
                with ignore():
                    _restart_inherited(seeds, task.turn)
        elif is_process_thread and seeds.are_fixed():
            # One task may seed a library for the next. Users' results depend on the others being seeded anew.
            _seed_anew(seeds, [w for w in seeding.left_to_us(of_process=True) if w not in libraries.BY_MODULE])
    yield


def _restart_inherited(seeds: Seeds, turn: Turn) -> None:
    """Set the generators that a forked worker has from its parent, unless its initializer has touched them.

    A task of the first round gets the parent's state, as it does in plain Python when no worker is quick enough to take
    two. A later one gets a stream of its own, which follows the parent's state and so the script's own seed.
    """
    while _at_fork:
        what, state = _at_fork.popitem()
        if (save := GENERATORS[what].save) and state == GENERATORS[what].state():
            _forked_states[what] = save()
    for what, saved in _forked_states.items():
        generator = GENERATORS[what]
        if turn is Turn.FIRST_ROUND and generator.restore:
            generator.restore(saved)
        else:
            digest = hashlib.sha256(f"{seeds.next(what)} {saved!r}".encode()).digest()
            generator.seed(generator.argument(int.from_bytes(digest[:16], "big")))
