"""Process ids and the system's random bytes: notes where the user's code asks for them.

They cannot be replayed, so an experiment pins them to values that are the same in every run.
"""

import os
import random
from collections.abc import Callable
from functools import partial

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside
from samebits.determinism.entropy import derive
from samebits.processes import lineage
from samebits.recording.call_sites import stand_in_caller, users_line
from samebits.recording.sources.replay import Replay
from samebits.trace.format import ReadingKind, source_name
from samebits.trace.pins import Pin
from samebits.trace.stream import note

# A pinned id must be no process's, in case the script sends it a signal.
_ABOVE_EVERY_PID = 2**23


def install(patches: Patches, replay: Replay) -> None:
    for name in ("getpid", "getppid", "urandom"):
        patches.stand_in(os, name, partial(_ask, replay, f"os.{name}"))
    patches.stand_in(random, "_urandom", partial(_ask, replay, "os.urandom"))


def _ask(replay: Replay, what: str, read: Callable[..., int | bytes], *args: object) -> int | bytes:
    """Call `read`, and note that if the user's code asked, directly or through `random`, `secrets` or `uuid`."""
    value, caller = read(*args), stand_in_caller()
    is_ours = caller is not None and caller.f_globals.get("__name__", "").startswith("samebits")
    line = users_line(caller_outside("random", "secrets", "uuid"))
    if is_ours or line is None:
        return value
    # Random bytes may be a secret, so they stay out of the trace.
    note(ReadingKind.SYSTEM, what, line, value if isinstance(value, int) else None, most=1)
    if not replay.is_pinned(Pin.SYSTEM):
        return value
    source = source_name(ReadingKind.SYSTEM, what, line)
    variant = "flipped" if replay.is_flipped(source) else ""
    if isinstance(value, int):
        return _ABOVE_EVERY_PID + derive(what, lineage.process_name(), variant) % 2**20
    return random.Random(replay.own_seeds.next_seed(source, variant, is_global=False)).randbytes(len(value))
