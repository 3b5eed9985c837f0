"""numba's generators. Each thread has one for `np.random` and one for `random`, which only compiled code can seed.

Each takes its first state from `os.urandom` when the thread first uses it, and again after a fork. That call is the
only way to reach the threads of a `prange`, which run no Python.
"""

import hashlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FrameType, ModuleType

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside
from samebits.processes import lineage

_STATE_BYTES = 624 * 4


class _OfThread(threading.local):
    # Whether the states that are being started will be overwritten, or only read, by this module.
    is_in_our_call = False
    # The seed from which the first of the two generators was started, while the other still waits.
    half_used_seed: int | None = None


_thread = _OfThread()
# How many generators have been started in each thread of numba's own pool, by its name.
_started_in_pool: Counter[str] = Counter()


def seed(numba: ModuleType, number: int) -> None:
    """Seed the calling thread's generators. Nothing is compiled."""
    for index, address in enumerate(_addresses(numba)):
        numba._helperlib.rnd_seed(address, _first_state(number, index))
    _thread.half_used_seed = None


def state(numba: ModuleType) -> object:
    return [numba._helperlib.rnd_get_state(address) for address in _addresses(numba)]


def redirect_entropy(patches: Patches, next_seed: Callable[[], int | None], on_start: Callable[[], object]) -> None:
    """Start each generator that we have not seeded from `next_seed`, which gives None for the system's entropy."""
    patches.stand_in(os, "urandom", partial(_urandom, next_seed, on_start))


def _is_numbas(size: object, caller: FrameType | None) -> bool:
    """Whether a call of `os.urandom` is numba's: it is for one state, and the innermost Python code did not make it."""
    if size != _STATE_BYTES or "numba._helperlib" not in sys.modules:
        return False
    if caller is None:
        return True
    # Any code that can name the function gets true entropy, even if it also calls a jitted function.
    return not any("urandom" in name or caller.f_globals.get(name) is os.urandom for name in caller.f_code.co_names)


def _addresses(numba: ModuleType) -> list[int]:
    _thread.is_in_our_call = True
    try:
        return [numba._helperlib.rnd_get_np_state_ptr(), numba._helperlib.rnd_get_py_state_ptr()]
    finally:
        _thread.is_in_our_call = False


def _first_state(number: int, index: int) -> bytes:
    # numba has the algorithm of Python and NumPy, so the plain seed would repeat their draws.
    return hashlib.shake_256(f"numba {index} {number}".encode()).digest(_STATE_BYTES)


def _urandom(
    next_seed: Callable[[], int | None], on_start: Callable[[], object], urandom: Callable[[int], bytes], size: int, /
) -> bytes:
    caller = caller_outside()
    if _thread.is_in_our_call or not _is_numbas(size, caller):
        return urandom(size)
    if (number := _thread.half_used_seed) is not None:
        _thread.half_used_seed = None
        return _first_state(number, 1)
    if (owner := _owner(caller)) is None:
        return urandom(size)
    with owner.as_current():
        _thread.half_used_seed = number = next_seed()
    on_start()
    return urandom(size) if number is None else _first_state(number, 0)


def _owner(caller: FrameType | None) -> "lineage.Task[object] | None":
    """What the calling thread's seed is named after, or None for a thread that neither Python nor numba started."""
    if caller:
        return lineage.current_task() or lineage.Task(lineage.next_name("numba"), object)
    # The public function takes a lock, and would start the pool.
    thread_id = getattr(sys.modules.get("numba.np.ufunc.parallel"), "_get_thread_id", None)
    if thread_id is None:
        return None
    name = f"{lineage.process_name()}/prange {thread_id()}"
    _started_in_pool[name] += 1
    return lineage.Task(f"{name}#{_started_in_pool[name]}", object)


def _forget_half_used_seed() -> None:
    _thread.half_used_seed = None


os.register_at_fork(after_in_child=_forget_half_used_seed)
