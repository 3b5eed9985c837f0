"""Names for threads and child processes that are the same in every run, and how children inherit a plan.

A name is a path from the first process, such as "main/_worker_loop#1": each part is what was started, and how many
such its parent had started before. Seeds are derived from these names, and traces are matched by them.
"""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.processes import plan

NAME_VARIABLE = "SAMEBITS_PROCESS"


class Task:
    """A call that any worker of a pool may get. What it starts and seeds is named after it, not after the worker."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function = name, function
        self.counts: Counter[object] = Counter()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer, _thread.task = _thread.task, self
        try:
            with ExitStack() as exits:
                for context in around_task:
                    exits.enter_context(context())
                return self._function(*args, **kwargs)
        finally:
            _thread.task = outer


class _Thread(threading.local):
    name: str | None = None
    task: Task | None = None
    daemon = False
    # The child that this thread is about to start.
    starting: tuple[str, bool] | None = None

    def __init__(self) -> None:
        self.children: Counter[object] = Counter()


_thread = _Thread()
_environment_lock = threading.RLock()
_process, _process_is_daemon = "main", False
_installed = _fork_hooked = False

# Called in a child process that has just taken its own name.
on_new_process: list[Callable[[], None]] = []
# Called with "thread" or "process" and the child, or with "command" and its words, as one is started.
on_start: list[Callable[[str, Any], None]] = []
# Entered by the worker that runs a task.
around_task: list[Callable[[], AbstractContextManager[object]]] = []


def process_name() -> str:
    return _process


def thread_name() -> str:
    return _thread.name or getattr(threading.current_thread(), "_samebits_name", _process)


def is_process_thread() -> bool:
    """Whether this is the thread that a child process began with."""
    return _process != "main" and thread_name() == _process


def current_task() -> Task | None:
    return _thread.task


def is_daemon() -> bool:
    """Whether this thread may be cut off at any point when the run ends."""
    return _process_is_daemon or (_thread.name is None and threading.current_thread().daemon)


def restart_counts() -> None:
    _thread.children.clear()


def adopt_inherited_name() -> None:
    name = os.environ.get(NAME_VARIABLE, "main")
    _become(name.removesuffix("!"), name.endswith("!"))


def install(patches: Patches) -> None:
    global _fork_hooked
    if _installed:
        return
    patches.attribute(sys.modules[__name__], "_installed", True)
    patches.wrap(threading.Thread, "start", _start_thread)
    patches.stand_in(os, "system", _system)
    patches.on_import("subprocess", lambda module: patches.wrap(module.Popen, "__init__", _popen))
    patches.on_import("multiprocessing.process", lambda module: _hook_processes(patches, module.BaseProcess))
    patches.on_import("multiprocessing.pool", lambda module: _hook_pool(patches, module.Pool))
    for kind in ("Thread", "Process"):
        patches.on_import(f"concurrent.futures.{kind.lower()}", partial(_hook_executor, patches, f"{kind}PoolExecutor"))
    if not _fork_hooked:
        # These cannot be taken back, so they check `_installed`.
        _fork_hooked = True
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child)


def _become(name: str, daemon: bool) -> None:
    global _process, _process_is_daemon
    _process = _thread.name = name
    _process_is_daemon, _thread.task = daemon, None
    _thread.children.clear()
    if NAME_VARIABLE in os.environ or plan.VARIABLE in os.environ:
        # For a child started in a way that is not hooked.
        os.environ[NAME_VARIABLE] = f"{name}/exec"
    for action in on_new_process:
        action()


def _next_name(what: str) -> str:
    task = _thread.task
    parent, counts = (task.name, task.counts) if task else (thread_name(), _thread.children)
    counts[what] += 1
    return f"{parent}/{what}#{counts[what] - 1}"


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _what_runs(child: Any) -> str:
    target = getattr(child, "_target", None)
    return type(child).__name__ if target is None else _name_of(target)


def _start_thread(start: Callable[..., None], thread: Any) -> None:
    thread._samebits_name = _next_name(_what_runs(thread))
    for action in on_start:
        action("thread", thread)
    start(thread)


def _variables(name: str, daemon: bool, environment: Any) -> dict[str, str]:
    return {
        NAME_VARIABLE: name + "!" * daemon,
        **(plan.for_children.variables(environment) if plan.for_children else {}),
    }


@contextmanager
def _starting(name: str, daemon: bool = False) -> Iterator[None]:
    with _environment_lock:
        variables = Patches()
        for variable, value in _variables(name, daemon, os.environ).items():
            variables.variable(variable, value)
        _thread.starting = name, daemon
        try:
            yield
        finally:
            _thread.starting = None
            variables.undo()


def _system(system: Callable[[str], int], command: str) -> int:
    import shlex

    variables = _variables(_next_name("shell"), False, os.environ)
    return system(
        "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items()) + os.fsdecode(command)
    )


def _popen(initialize: Callable[..., None], popen: Any, /, args: Any, *rest: Any, **options: Any) -> None:
    # The environment is the eleventh argument.
    if len(rest) < 10:
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        environment = dict(os.environ if options.get("env") is None else options["env"])
        program = os.path.basename(os.fsdecode(args[0])) if isinstance(args, list) and args else "shell"
        name = _next_name("python" if program.startswith("python") else "program")
        # A launcher's first child is another rank on each machine, and must get other seeds.
        if (rank := environment.get("RANK")) not in (None, os.environ.get("RANK")):
            name = f"{name.rpartition('/')[0]}/rank#{rank}"
        options["env"] = environment | _variables(name, False, environment)
        for action in on_start:
            action("command", args)
    initialize(popen, args, *rest, **options)


def _hook_processes(patches: Patches, base: type) -> None:
    def start(original: Callable[..., None], process: Any) -> None:
        process._samebits_name = _next_name(_what_runs(process))
        for action in on_start:
            action("process", process)
        with _starting(process._samebits_name, process.daemon):
            original(process)

    def bootstrap(original: Callable[..., int], /, process: Any, *args: Any, **kwargs: Any) -> int:
        # A fork server's children learn their names only here.
        if getattr(process, "_samebits_name", _process) != _process:
            _become(process._samebits_name, process.daemon)
        return original(process, *args, **kwargs)

    patches.wrap(base, "start", start)
    patches.wrap(base, "_bootstrap", bootstrap)


def _hook_executor(patches: Patches, name: str, module: ModuleType) -> None:
    def submit(original: Callable[..., Any], pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(pool, Task(_next_name(f"task {_name_of(function)}"), function), *args, **kwargs)

    patches.wrap(getattr(module, name), "submit", submit)


def _hook_pool(patches: Patches, pool_type: type) -> None:
    def apply_async(original: Callable[..., Any], /, pool: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        return original(pool, Task(_next_name(f"task {_name_of(func)}"), func), *args, **kwargs)

    def chunks(original: Callable[..., Iterator[Any]], *args: Any) -> Iterator[Any]:
        # The name is taken now, since another thread goes through the chunks.
        name = _next_name("map")
        return ((job, i, Task(f"{name}.{i}", function), *rest) for job, i, function, *rest in original(*args))

    patches.wrap(pool_type, "apply_async", apply_async)
    patches.wrap(pool_type, "_guarded_task_generation", chunks)


def _before_fork() -> None:
    if _installed and not _thread.starting:
        _thread.starting = _next_name("fork"), False


def _after_fork() -> None:
    _thread.starting = None


def _in_forked_child() -> None:
    global _environment_lock
    _environment_lock = threading.RLock()
    if _installed and (starting := _thread.starting):
        _thread.starting = None
        _become(*starting)
