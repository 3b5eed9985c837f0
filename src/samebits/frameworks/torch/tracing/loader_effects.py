"""Follows the script's lines while a DataLoader makes its first batches, and notes what each does besides.

This runs only in the rerun that looks for a cause, once the number of workers is known to matter.
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch

from samebits.base.patches import Patches
from samebits.base.user_line import Line, file_of, is_users, is_users_file, source_of, user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_plain
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.outputs.objects import attributes_of
from samebits.trace.format import ReadingKind
from samebits.trace.loading import Effect
from samebits.trace.stream import note

# How much is followed for each dataset, and how much of one container or array is looked at.
_MOST_LINES, _MOST_ITEMS, _MOST_ELEMENTS = 5_000, 1_000, 10_000
_SEEDING = re.compile(r"(seed\w*|state|rng|Random\w*|Generator)\(")
_GLOBALS = "torch's global generator", "NumPy's global generator", "Python's global generator"

_lines_followed: Counter[int] = Counter()


class _State(NamedTuple):
    """Something that outlasts a batch, as it is at one moment."""

    # What a line does by changing it.
    effect: Effect
    value: object


def install(patches: Patches) -> None:
    def make_fetcher(make: Callable[..., None], fetcher: object, dataset: object, /, *args: object) -> None:
        _Follower(dataset).call(partial(make, fetcher, dataset, *args))

    def fetch(original: Callable[..., object], fetcher: Any, indices: object) -> object:
        return _Follower(fetcher.dataset).call(partial(original, fetcher, indices))

    internals.wrap_fetchers(patches, make_fetcher, fetch)


def note_preparation(dataset: str, function: Any) -> None:
    """Note a loader's `worker_init_fn`, if it is the script's own."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    if code and is_users_file(code.co_filename):
        effect = Effect.ASKS_WORKER if "get_worker_info" in code.co_names else Effect.PREPARES_WORKER
        note(ReadingKind.LOADING, dataset, (code.co_filename, code.co_firstlineno), [effect, code.co_name], most=1)


class _Follower:
    """Follows the making of one batch."""

    def __init__(self, dataset: object) -> None:
        self._name, self._key = type(dataset).__name__, id(dataset)
        # The line that first changed each generator, and those that were seeded for this batch.
        self._changed_at: dict[str, Line] = {}
        self._seeded: set[str] = set()

    def call(self, function: Callable[[], Any]) -> Any:
        if _lines_followed[self._key] > _MOST_LINES:
            return function()
        _lines_followed[self._key] += 1
        outer, before = sys.gettrace(), _global_generators()
        sys.settrace(self._enter)
        try:
            return function()
        finally:
            sys.settrace(outer)
            for name in _changed(before, _global_generators()):
                # A library's dataset or collator has no line of the script's.
                if name not in self._changed_at:
                    self._note(Effect.DRAWS, name, None)
                self._note(Effect.MOVES_GENERATOR, name, self._changed_at.get(name))

    def _enter(self, frame: FrameType, event: str, _: object) -> Any:
        name = frame.f_code.co_name
        caller = frame.f_back
        # PyTorch's own collate function asks too, to put a batch in shared memory.
        if name == "get_worker_info" and caller and caller.f_code.co_name != "collate_tensor_fn":
            self._note(Effect.ASKS_WORKER, "", user_line(caller) if is_users(caller) else None)
        if not is_users(frame) or _lines_followed[self._key] > _MOST_LINES:
            return None
        if name == "__iter__":
            self._note(Effect.ITERATES, "", (file_of(frame), frame.f_code.co_firstlineno))
        number, before = frame.f_lineno, _states(frame)

        def after_line(frame: FrameType, event: str, _: object) -> Any:
            nonlocal number, before
            _lines_followed[self._key] += 1
            now = _states(frame)
            for name in _changed(before, now):
                self._note_change(now[name].effect, name, (file_of(frame), number))
            number, before = frame.f_lineno, now
            frame.f_trace_lines = _lines_followed[self._key] <= _MOST_LINES
            return after_line

        return after_line

    def _note_change(self, effect: Effect, name: str, line: Line) -> None:
        if effect is Effect.DRAWS:
            self._changed_at.setdefault(name, line)
            if _SEEDING.search(source_of(*line)):
                self._seeded.add(name)
        if name not in self._seeded:
            self._note(effect, name, line)

    def _note(self, effect: Effect, subject: str, line: Line | None) -> None:
        note(ReadingKind.LOADING, self._name, line, [effect, subject], most=8)


def _changed(before: dict[str, _State], now: dict[str, _State]) -> list[str]:
    """The names whose state has changed. One that is new, as a file that is opened on first use, has not."""
    return [name for name, state in now.items() if before.get(name, state) != state]


def _global_generators() -> dict[str, _State]:
    _, key, *position = np.random.get_state()
    states = _generator_state(torch.default_generator), (np.asarray(key).tobytes(), position), random.getstate()
    return {name: _State(Effect.DRAWS, state) for name, state in zip(_GLOBALS, states, strict=True)}


def _states(frame: FrameType) -> dict[str, _State]:
    """The state of the global generators, and of the attributes and global variables that a frame's code names."""
    found = _global_generators()
    for name, value in _named_in(frame):
        if (state := _generator_state(value)) is not None:
            found[name] = _State(Effect.DRAWS, state)
        elif isinstance(value, (int, float)):
            found[name] = _State(Effect.COUNTS, repr(value))
        elif isinstance(value, (list, dict, set)):
            items = islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
            found[name] = _State(Effect.STORES, (len(value), [item for item in items if type(item) is int]))
        elif type(value) is np.ndarray and value.size <= _MOST_ELEMENTS:
            found[name] = _State(Effect.COUNTS, value.tobytes())
        elif type(value) is torch.Tensor and value.is_cpu and is_plain(value):
            with untraced():
                found[name] = _State(Effect.COUNTS, value.numel() <= _MOST_ELEMENTS and hash_plain(value, 1))
    return found


def _named_in(frame: FrameType) -> Iterator[tuple[str, object]]:
    code = frame.f_code
    has_self = code.co_varnames[:1] == ("self",) and code.co_name != "__init__"
    attributes = attributes_of(frame.f_locals.get("self")) if has_self else {}
    for name in code.co_names:
        if name in attributes:
            yield f"self.{name}", attributes[name]
        if name in frame.f_globals:
            yield name, frame.f_globals[name]


def _generator_state(value: object) -> object:
    """The state of a generator, in a form that can be compared, or None for any other value."""
    if isinstance(value, torch.Generator):
        with untraced():
            return value.get_state().numpy().tobytes()
    if isinstance(value, np.random.RandomState):
        return [np.asarray(part).tobytes() for part in value.get_state()]
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return value.getstate() if type(value) is random.Random else None
