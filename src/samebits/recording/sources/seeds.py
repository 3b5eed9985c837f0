"""Seeds: notes those that the script gives, and supplies one that can be replayed wherever it gives none."""

import hashlib
import random
import re
from collections.abc import Callable
from functools import partial
from types import FrameType, ModuleType
from typing import TypeVar

from samebits.base.patches import Patches
from samebits.base.user_line import file_of, is_users, line_outside_imports, source_of, user_line
from samebits.determinism import entropy, libraries, seeding
from samebits.determinism.global_generators import SELF_SEEDING
from samebits.recording.sources import draws
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind, source_name
from samebits.trace.stream import note, stand_in_seeds

_Result = TypeVar("_Result")


def install(patches: Patches, replay: Replay) -> None:
    def hook_global_generator(what: str, module: ModuleType) -> None:
        for name in ("seed", "setstate", "set_state"):
            if hasattr(module, name):
                patches.stand_in(module, name, partial(note_seed, what))

    def hook_numpy(module: ModuleType) -> None:
        hook_global_generator("numpy.random", module)
        patches.stand_in(module, "default_rng", partial(note_seed, "numpy generator"))

    if not entropy.fixed:
        seeding.seed_global_generators(
            lambda what: fresh_seed(replay, what, None), patches, SELF_SEEDING, as_entropy=True
        )
    seeding.watch_library_seeds(patches, lambda what: partial(note_seed, what))
    hook_global_generator("random", random)
    patches.on_import("numpy.random", hook_numpy)


def fresh_seed(replay: Replay, what: str, caller: FrameType | None) -> int:
    """A seed for a generator that was given none. With no caller, it is a global one, in a new process or task."""
    line, is_global = line_outside_imports(_whoever_gave_no_seed(caller)), caller is None
    if is_global:
        draws.mark_unseeded(what)
        if what in libraries.BY_MODULE:
            # Not all of its draws can be seen, so this is what tells an experiment to flip it.
            note(ReadingKind.GLOBAL, what, None, most=1)
    elif line:
        note(ReadingKind.RNG, what, line, most=1)
    source = source_name(ReadingKind.RNG, what, line)
    # Counted by line, so that one source's seeds do not depend on which others are flipped.
    seed = replay.seeds_for(source).next_seed(source, "", is_global)
    if is_global:
        stand_in_seeds.add((what, seed % 2**64))
    return seed


def note_seed(what: str, seed: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    """Call `seed`, a function that seeds the generator `what`, and note its first argument if that is plain data."""
    draws.mark_seeded(what)
    if not entropy.fixed:
        seeding.leave_to_script(what)
    value = next(iter((*args, *kwargs.values())), None)
    if isinstance(value, (int, float, str, bytes, list)) or hasattr(value, "__index__"):
        shown = _as_text(value)
        note(ReadingKind.SEED, what, user_line(), shown, most=1000)
    return seed(*args, **kwargs)


def _as_text(seed: object) -> str:
    """A number's own digits, or a hash of any other seed."""
    # Python refuses to write a huge integer in decimal.
    if isinstance(seed, int) and seed.bit_length() > 256:
        seed = hex(seed)
    text = str(seed)
    return text if text.replace(".", "").isdecimal() else hashlib.sha256(ascii(seed).encode()).hexdigest()[:16]


def _whoever_gave_no_seed(frame: FrameType | None) -> FrameType | None:
    """The frame to blame for a missing seed. A function that only passes on a `seed=None` leaves that to its caller."""
    while frame and frame.f_back and is_users(frame) and is_users(frame.f_back) and _passes_on_none(frame):
        frame = frame.f_back
    return frame


def _passes_on_none(frame: FrameType) -> bool:
    """Whether a frame's line has, as an argument, one of its own parameters that is None."""
    code, text = frame.f_code, source_of(file_of(frame), frame.f_lineno)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return any(frame.f_locals.get(name, 0) is None and re.search(rf"[(=,] ?{name}[),]", text) for name in parameters)
