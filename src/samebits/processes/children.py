"""Hooks that name each thread, `multiprocessing` process and fork as it starts, and pass the plan on to it."""

import _thread
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from samebits.base.patches import Patches
from samebits.processes import commands, lineage, pools
from samebits.processes.lineage import ChildKind, Identity

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess


class _Starting(threading.local):
    # The process that this thread is about to start.
    child: Identity | None = None


_starting = _Starting()
_environment_lock = threading.RLock()
_installed = False
_fork_is_hooked = False


def install(patches: Patches) -> None:
    """Name every kind of child, with commands and pools' tasks, until `patches` is undone. A second call is ignored."""
    if _installed:
        return
    patches.attribute(sys.modules[__name__], "_installed", True)
    patches.wrap(threading.Thread, "start", _start_thread)
    for name in ("start_new_thread", "start_new"):
        if hasattr(_thread, name):
            patches.stand_in(_thread, name, _start_bare_thread)
    commands.install(patches)
    patches.on_import("multiprocessing.process", lambda module: _hook_processes(patches, module.BaseProcess))
    pools.install(patches)
    _hook_forks()


def _name_worker(kind: ChildKind, worker: "threading.Thread | BaseProcess | SimpleNamespace") -> str:
    """Name a thread or process after what it runs. The name stays on the object, which the child also sees."""
    target = getattr(worker, "_target", None)
    name = lineage.next_name(type(worker).__name__ if target is None else lineage.label_of(target))
    worker._samebits_name = name  # type: ignore[union-attr]
    lineage.announce_start(kind, worker)
    return name


def _start_thread(start: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    _name_worker(ChildKind.THREAD, thread)
    start(thread)


def _start_bare_thread(start: Callable[..., int], /, *args: Any, **kwargs: Any) -> int:
    """Start a thread through `_thread`. `threading` has its own reference to `start`, and so does not come here."""
    if not (_installed and args and callable(args[0])):
        return start(*args, **kwargs)
    function, *rest = args
    name = _name_worker(ChildKind.THREAD, SimpleNamespace(_target=function))

    @functools.wraps(function, updated=())
    def run(*args: object, **kwargs: object) -> None:
        with lineage.bare_thread(name):
            function(*args, **kwargs)

    return start(run, *rest, **kwargs)


def _hook_processes(patches: Patches, process_type: "type[BaseProcess]") -> None:
    patches.wrap(process_type, "start", _start_process)
    patches.wrap(process_type, "_bootstrap", _bootstrap_process)


def _start_process(start: "Callable[[BaseProcess], None]", process: "BaseProcess") -> None:
    with _about_to_start(Identity(_name_worker(ChildKind.PROCESS, process), process.daemon)):
        start(process)


def _bootstrap_process(
    bootstrap: Callable[..., int], /, process: "BaseProcess", *args: object, **kwargs: object
) -> int:
    # A fork server's children learn their names only here.
    name = getattr(process, "_samebits_name", lineage.process_name())
    if name != lineage.process_name():
        lineage.become(Identity(name, process.daemon))
    return bootstrap(process, *args, **kwargs)


@contextmanager
def _about_to_start(child: Identity) -> Iterator[None]:
    """A block in which a new process gets this identity: from the environment if spawned, and from memory if forked."""
    with _environment_lock:
        variables = Patches()
        for name, value in lineage.variables_for(child, os.environ).items():
            variables.variable(name, value)
        _starting.child = child
        try:
            yield
        finally:
            _starting.child = None
            variables.undo()


def _hook_forks() -> None:
    """Register the fork hooks once. They cannot be taken back, so they check `_installed`."""
    global _fork_is_hooked
    if not _fork_is_hooked:
        _fork_is_hooked = True
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child)


def _before_fork() -> None:
    if _installed and not _starting.child:
        _starting.child = Identity(lineage.next_name("fork"))


def _after_fork() -> None:
    _starting.child = None


def _in_forked_child() -> None:
    global _environment_lock
    # The thread that held it in the parent may not exist here.
    _environment_lock = threading.RLock()
    if _installed and (child := _starting.child):
        _starting.child = None
        lineage.become(child)
