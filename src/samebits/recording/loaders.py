"""Leaves a data loader's workers, its threads and what it prints out of a run that `--vary workers` compares."""

import re
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from samebits.base.patches import Patches
from samebits.processes import lineage
from samebits.trace.loading import is_loading, loading

_WORKER = re.compile(r"/_worker_loop#\d+")
# It is never closed. A spawned worker is loading from its start, when it imports the script again.
_for_life = ExitStack()


def install(patches: Patches) -> None:
    _begin_process()
    patches.append(lineage.on_new_process, _begin_process)
    patches.append(lineage.on_start, _pass_to_thread)
    with suppress(AttributeError):
        patches.wrap(sys.stdout, "write", _write)


def _begin_process() -> None:
    if _WORKER.search(lineage.process_name()):
        _for_life.enter_context(loading())


def _pass_to_thread(kind: lineage.ChildKind, thread: Any) -> None:
    if is_loading() and isinstance(thread, threading.Thread):
        thread.run = partial(_run_loading, thread.run)  # type: ignore[method-assign]


def _run_loading(run: Callable[[], None]) -> None:
    with loading():
        run()


def _write(write: Callable[[str], int], text: str, /) -> int:
    return len(text) if is_loading() else write(text)
