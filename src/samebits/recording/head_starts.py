"""Holds back the first of several workers for a moment, as a busy machine might.

Workers that start one after another mostly finish in that order too, so two runs could agree by luck.
"""

import re
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from samebits.base.patches import Patches
from samebits.base.user_line import is_users_file
from samebits.processes import lineage

_SECONDS = 0.05
# So a script that starts many pools is not slowed down.
_MOST_DELAYS = 3
_FIRST = re.compile(r"(?:task [^/]*#|\.)0$")


def install(patches: Patches) -> None:
    left = iter(range(_MOST_DELAYS, 0, -1))

    def delay_task() -> AbstractContextManager[None]:
        if (task := lineage.current_task()) and _FIRST.search(task.name) and next(left, 0):
            time.sleep(_SECONDS)
        return nullcontext()

    def delay_thread(run: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
        code = getattr(getattr(thread, "_target", None), "__code__", None)
        is_users = code is not None and is_users_file(code.co_filename)
        if is_users and not thread.daemon and lineage.thread_name().endswith("#0") and next(left, 0):
            time.sleep(_SECONDS)
        run(thread)

    patches.append(lineage.around_task, delay_task)
    patches.wrap(threading.Thread, "run", delay_thread)
