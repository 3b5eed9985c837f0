"""Notes where something that may differ between runs enters a traced process, and replays it in an experiment.

Each note is a reading of one kind:

- "rng": a generator got no seed. "seed": one got this seed. "draw": a thread first drew from a global generator.
- "keras": that draw was Keras's, for a seed of its own.
- "clock": the user's code read this time. "listing": a directory came in this order.
- "memory": the user's code made an `np.empty` array. "load": it loaded a saved one, or a checkpoint.
- "system": the user's code asked for what cannot be replayed, such as `os.getpid` or `os.urandom`.
- "worker": a thread or process was started. "queue": the user's code took from a queue.
- "order": a result arrived that was this one in the order of submission.
- "pipeline": a stage of `tf.data` runs in parallel, and has state or gives up its order.
- "kernel": a graph was given an op that is known to race.
- "file": a file was read that an earlier run of this check wrote.
"""

import hashlib
import linecache
import os
import random
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from types import FrameType, ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import Line, caller_outside, is_users, line_outside_imports, user_line
from samebits.determinism import entropy, seeding
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Tracer
from samebits.processes import lineage
from samebits.processes.plan import Plan
from samebits.recording.sources import completion, uninitialized
from samebits.trace.format import source_name
from samebits.trace.reader import Trace
from samebits.trace.recorder import current, note, stand_in_seeds

_CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time")
_NOT_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state"}
_MOST_NAMES = 200_000
# A pinned id must be no process's, in case the script sends it a signal.
_ABOVE_EVERY_PID = 2**23


class Sources:
    def __init__(self, plan: Plan, patches: Patches) -> None:
        self._plan, self._patches = plan, patches
        self._seeds = {"": entropy.Seeded(plan.key)}
        self._replays: dict[tuple[str, str], Iterator[Any]] = {}
        self._clock_offsets: dict[str, float] = {}
        # The global generators that have had no seed, and the thread that last drew from each.
        self._unseeded: set[str] = set()
        self._last_drawer: dict[str, int] = {}
        self._unknown_to_dynamo: dict[int, object] = {}

        entropy.observed = self
        if not entropy.fixed:
            seeding.seed_global_generators(lambda what: self.fresh_seed(what, None), patches, seeding.SELF_SEEDING)
        self._hook_generator("random", random)
        patches.on_import("numpy", self._hook_empty)
        patches.on_import("numpy.random", self._hook_numpy)
        for framework in FRAMEWORKS:
            if framework.tracer:
                patches.on_import(framework.name, partial(self._hook_framework, framework.tracer))
        for name in _CLOCKS:
            patches.stand_in(time, name, partial(self._clock, f"time.{name}"))
        for name in ("getpid", "getppid", "urandom"):
            patches.stand_in(os, name, partial(self._system_value, f"os.{name}"))
        patches.stand_in(random, "_urandom", partial(self._system_value, "os.urandom"))
        lineage.on_start.append(_note_worker)
        completion.install(patches, pinned="completion" in plan.pins)
        if plan.earlier_runs:
            sys.addaudithook(partial(_audit, *plan.earlier_runs))

    def fresh_seed(self, what: str, caller: FrameType | None) -> int:
        line = line_outside_imports(_whoever_gave_no_seed(caller))
        if caller is None:
            self._unseeded.add(what)
            self._last_drawer.pop(what, None)
        elif line:
            note("rng", what, line, most=1)
        seeds = self._seeds[""]
        name = source_name("rng", what, line)
        if self._plan.other and name in self._plan.flipped:
            seeds = self._seeds.setdefault("other", entropy.Seeded(self._other_run["key"]))
        # Counted by line, so that one source's seeds do not depend on which others are flipped.
        seed = seeds.next_seed(name, "", is_global=caller is None)
        if caller is None:
            stand_in_seeds.add((what, seed % 2**64))
        return seed

    @cached_property
    def _other_run(self) -> dict[str, Any]:
        assert self._plan.other is not None
        with closing(Trace(self._plan.other)) as other:
            return other.about

    def order(self, names: Sequence[str | bytes], caller: FrameType | None) -> list[int]:
        order, line = list(range(len(names))), line_outside_imports(caller)
        if line is None or not 1 < len(names) <= _MOST_NAMES or _is_removing(caller):
            return order
        ranked = sorted(order, key=names.__getitem__)
        recorded = self._replayed("listing", "a directory listing", line)
        if recorded is not None and len(recorded) == len(names):
            order = [ranked[rank] for rank in recorded]
        elif self._plan.reorder_listings:
            order.reverse()
        rank_of = {position: rank for rank, position in enumerate(ranked)}
        note("listing", "a directory listing", line, [rank_of[position] for position in order], most=1000)
        return order

    def _replayed(self, kind: str, what: str, line: Line) -> Any:
        name = source_name(kind, what, line)
        path = self._plan.other if name in self._plan.flipped else self._plan.replay
        if path is None or current.stream is None:
            return None
        key = current.stream.name, name
        if key not in self._replays:
            with closing(Trace(path)) as trace:
                self._replays[key] = iter([r.value for r in trace.readings(kind) if (r.stream, r.source) == key])
        return next(self._replays[key], None)

    def _clock(self, what: str, read: Callable[[], float]) -> float:
        now: float = read()
        caller = sys._getframe(1).f_back
        if caller is None or not is_users(caller):
            return now
        line = caller.f_code.co_filename, caller.f_lineno
        if (recorded := self._replayed("clock", what, line)) is not None:
            self._clock_offsets[what], now = recorded - now, recorded
        else:
            now += self._clock_offsets.get(what, 0)
        note("clock", what, line, now)
        return now

    def _system_value(self, what: str, read: Callable[..., Any], *args: Any) -> Any:
        value, caller = read(*args), caller_outside("random", "secrets", "uuid")
        is_ours = sys._getframe(2).f_globals.get("__name__", "").startswith("samebits")
        if is_ours or not (caller and is_users(caller)):
            return value
        line = caller.f_code.co_filename, caller.f_lineno
        note("system", what, line, value if isinstance(value, int) else None, most=1)
        if "system" not in self._plan.pins:
            return value
        name = source_name("system", what, line)
        maker = "flipped" if name in self._plan.flipped else ""
        if isinstance(value, int):
            return _ABOVE_EVERY_PID + entropy.derive(what, lineage.process_name(), maker) % 2**20
        return random.Random(self._seeds[""].next_seed(name, maker, is_global=False)).randbytes(len(value))

    def _hook_empty(self, numpy: ModuleType) -> None:
        for name in ("empty", "empty_like"):
            self._patches.stand_in(numpy, name, self._empty)
            self._unknown_to_dynamo[id(getattr(numpy, name))] = getattr(numpy, name)

    def _empty(self, empty: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        array, caller = empty(*args, **kwargs), sys._getframe(1).f_back
        if caller and is_users(caller):
            line = caller.f_code.co_filename, caller.f_lineno
            is_flipped = source_name("memory", "numpy.empty", line) in self._plan.flipped
            if uninitialized.fill(array, self._other_run["poison"] if is_flipped else self._plan.poison):
                note("memory", "numpy.empty", line, most=1)
        return array

    def _hook_numpy(self, module: ModuleType) -> None:
        self._hook_generator("numpy.random", module)

        class Watched(ModuleType):
            # scikit-learn takes the global generator from here whenever it is given no `random_state`.
            _rand = property(
                lambda inner: self._draw("numpy.random", lambda: vars(inner)["_rand"]),
                lambda inner, value: vars(inner).update(_rand=value),
            )

        self._patches.attribute(module.mtrand, "__class__", Watched)
        self._patches.stand_in(module, "default_rng", partial(self.note_seed, "numpy generator"))

    def is_pinned(self, source: str) -> bool:
        return source in self._plan.pins

    def _hook_framework(self, load: Callable[[], Tracer], _: ModuleType) -> None:
        # A tracer that cannot be loaded is reported by `Tracers`.
        with suppress(ImportError, AttributeError):
            load().watch_sources(self._patches, self)

    def stop_watching_draws(self) -> None:
        """Dynamo knows the generators' functions by identity, and would compile other code for a stand-in."""
        for what in self._unseeded - {"torch", *self._last_drawer}:
            note("draw", what, None, True, most=1)
        for module in list(sys.modules.values()) if self._unknown_to_dynamo else ():
            for name, value in list(vars(module).items()) if type(module) is ModuleType else ():
                if id(value) in self._unknown_to_dynamo:
                    setattr(module, name, value.__wrapped__)
        self._unknown_to_dynamo.clear()

    def _hook_generator(self, what: str, module: ModuleType) -> None:
        generator = module.random.__self__
        for name in module.__all__:
            if getattr(getattr(module, name), "__self__", None) is generator and name not in _NOT_DRAWS:
                self._patches.stand_in(module, name, partial(self._draw, what))
                self._unknown_to_dynamo[id(getattr(module, name))] = getattr(module, name)
        for name in ("seed", "setstate", "set_state"):
            if hasattr(module, name):
                self._patches.stand_in(module, name, partial(self.note_seed, what))

    def note_seed(self, what: str, seed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._unseeded.discard(what)
        value = next(iter((*args, *kwargs.values())), None)
        if isinstance(value, int) and value.bit_length() > 256:
            value = hex(value)
        if isinstance(value, (int, float, str, bytes, list)) or hasattr(value, "__index__"):
            text = str(value)
            shown = (
                text if text.replace(".", "").isdecimal() else hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
            )
            note("seed", what, user_line(), shown, most=1000)
        return seed(*args, **kwargs)

    def _draw(self, what: str, draw: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._last_drawer.get(what) != (thread := threading.get_ident()) and (
            line := line_outside_imports(caller_outside())
        ):
            self._last_drawer[what] = thread
            note("draw", what, line, what in self._unseeded, most=1)
            if (caller := caller_outside()) and "keras" in caller.f_globals.get("__name__", "").partition(".")[0]:
                note("keras", what, line, most=1)
        return draw(*args, **kwargs)


def _whoever_gave_no_seed(frame: FrameType | None) -> FrameType | None:
    """A function that only passes on a `seed=None` is not at fault: its caller is."""
    while frame and frame.f_back and is_users(frame) and is_users(frame.f_back):
        code, text = frame.f_code, linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if not any(
            frame.f_locals.get(name, 0) is None and re.search(rf"[(=,] ?{name}[),]", text) for name in parameters
        ):
            break
        frame = frame.f_back
    return frame


def _is_removing(frame: FrameType | None) -> bool:
    return frame is not None and "rmtree" in frame.f_code.co_name


def _note_worker(kind: str, worker: Any) -> None:
    if kind == "command":
        return
    caller = caller_outside("threading", "multiprocessing", "concurrent")
    # The standard library's own helpers, such as a queue's feeder, run none of the user's code.
    target = getattr(worker, "_target", None)
    is_helper = getattr(target or type(worker), "__module__", "").startswith(("multiprocessing", "concurrent"))
    if (
        caller
        and is_users(caller)
        and not (is_helper and getattr(target, "__name__", "") not in ("worker", "_worker", "_process_worker"))
    ):
        note("worker", kind, (caller.f_code.co_filename, caller.f_lineno), worker._samebits_name, most=64)


def _audit(first_began: int, this_began: int, event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
        return
    with suppress(OSError, ValueError):
        status = os.stat(arguments[0])
        if first_began <= status.st_mtime_ns < this_began and os.path.isfile(arguments[0]) and status.st_size:
            path, caller = os.path.abspath(os.fsdecode(arguments[0])), caller_outside()
            if (line := line_outside_imports(caller)) and not _is_compiler_cache(path):
                note("file", "a file", line, path, most=3)


def _is_compiler_cache(path: str) -> bool:
    caches = tuple(filter(None, map(os.environ.get, ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))))
    return (
        path.endswith((".pyc", ".lock", "keras.json"))
        or "__autograph_generated" in path
        or "torchinductor" in path
        or "/.triton/" in path
        or path.startswith(caches)
    )
