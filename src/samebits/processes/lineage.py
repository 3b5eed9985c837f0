"""Names for threads, child processes and tasks that are the same in every run.

A name is a path from the first process, such as "main/_worker_loop#1": each part is what was started, and how many
such its parent had started before. Seeds are derived from these names, and traces are matched by them. The hooks in
`children.py` hand them out.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from enum import Enum
from typing import Any, Generic, NamedTuple, TypeVar

from samebits.processes import plan, ranks

_Result = TypeVar("_Result")

NAME_VARIABLE = "SAMEBITS_PROCESS"
# It follows a daemon's name in the variable.
_DAEMON_MARK = "!"


class ChildKind(str, Enum):
    """What is being started. Traces store the values."""

    THREAD = "thread"
    # One of `multiprocessing`'s.
    PROCESS = "process"
    # A program that `subprocess` runs.
    COMMAND = "command"

    __str__ = str.__str__


class Identity(NamedTuple):
    """A process's name, and whether it may be cut off at any point when the run ends."""

    name: str
    is_daemon: bool = False


class Turn(Enum):
    """Where a task stands in its pool. That decides how its worker's global generators are seeded for it."""

    # The pool has one worker, so nothing is left to chance.
    ONLY_WORKER = "only worker"
    # There is a worker for it that has run no other task.
    FIRST_ROUND = "first round"
    ANY = "any"


class Task(Generic[_Result]):
    """A call that any worker of a pool may get. What it starts and seeds is named after it, not after the worker."""

    def __init__(self, name: str, function: Callable[..., _Result], turn: Turn = Turn.ANY) -> None:
        self.name, self._function, self.turn = name, function, turn
        # How many children and seeds of each kind it has had.
        self.counts: Counter[object] = Counter()

    def __call__(self, /, *args: object, **kwargs: object) -> _Result:
        with self.as_current(), ExitStack() as exits:
            for context in around_task:
                exits.enter_context(context())
            return self._function(*args, **kwargs)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """A block in which whatever the calling thread starts or seeds is named after this task."""
        outer, _thread.task = _thread.task, self
        try:
            yield
        finally:
            _thread.task = outer


class _ThreadState(threading.local):
    # A thread that `threading` started carries these on its `Thread` instead.
    name: str | None = None
    is_daemon = False
    task: Task[Any] | None = None

    def __init__(self) -> None:
        self.children: Counter[object] = Counter()


_thread = _ThreadState()
_process = Identity("main")

# Called in a child process that has just taken its own name.
on_new_process: list[Callable[[], None]] = []
# Called as a child is started, with its kind and then the thread, the process, or the command's words.
on_start: list[Callable[[ChildKind, Any], None]] = []
# Entered by the worker that runs a task.
around_task: list[Callable[[], AbstractContextManager[object]]] = []
# Entered by a thread that `_thread` started, of which `threading` knows nothing.
around_bare_thread: list[Callable[[], AbstractContextManager[object]]] = []


def process_name() -> str:
    return _process.name


def thread_name() -> str:
    """The calling thread's name. A thread that was started unseen has its process's."""
    return _thread.name or getattr(threading.current_thread(), "_samebits_name", _process.name)


def is_process_thread() -> bool:
    """Whether this is the thread that a child process began with."""
    return _process.name != "main" and thread_name() == _process.name


def current_task() -> Task[Any] | None:
    return _thread.task


def is_in_shared_task() -> bool:
    """Whether this thread is running a task that another worker might have got."""
    return _thread.task is not None and _thread.task.turn is not Turn.ONLY_WORKER


def is_daemon() -> bool:
    """Whether this thread may be cut off at any point when the run ends."""
    return _process.is_daemon or (_thread.is_daemon if _thread.name else threading.current_thread().daemon)


@contextmanager
def bare_thread(name: str) -> Iterator[None]:
    """The life of a thread that `_thread` started. Nothing waits for such a thread when the run ends."""
    _thread.name, _thread.is_daemon = name, True
    with ExitStack() as exits:
        for context in around_bare_thread:
            exits.enter_context(context())
        yield


def restart_counts() -> None:
    """Number this thread's children from 0 again, so that one seed gives them the same names each time it is set."""
    _thread.children.clear()


def next_name(what: str) -> str:
    """Name a child that the calling task or thread is about to start, and count it."""
    task = _thread.task
    parent, counts = (task.name, task.counts) if task else (thread_name(), _thread.children)
    counts[what] += 1
    return f"{parent}/{what}#{counts[what] - 1}"


def label_of(function: object) -> str:
    """What stands for a callable in a name."""
    return str(getattr(function, "__name__", type(function).__name__))


def announce_start(kind: ChildKind, child: object) -> None:
    for action in on_start:
        action(kind, child)


def variables_for(child: Identity, environment: Mapping[str, str], command: str = "") -> dict[str, str]:
    """What to add to a child's `environment` so that it inherits its name and the plan."""
    variables = {NAME_VARIABLE: child.name + _DAEMON_MARK if child.is_daemon else child.name}
    variables[ranks.VARIABLE] = ranks.accounted_for(environment, command)
    if plan.for_children:
        variables |= plan.for_children.variables(environment)
    return variables


def adopt_inherited_name() -> None:
    """Take the name that `variables_for` left in this process's environment, with any rank given since."""
    text = os.environ.get(NAME_VARIABLE, "main")
    become(Identity(ranks.name_with_rank(text.removesuffix(_DAEMON_MARK), os.environ), text.endswith(_DAEMON_MARK)))


def rename(name: str) -> None:
    """Give a running process and its calling thread another name, and number the thread's children from 0 again."""
    global _process
    _process = _process._replace(name=name)
    _thread.name = name
    _thread.children.clear()


def become(identity: Identity) -> None:
    """Give a new process and its calling thread their name, and tell `on_new_process`."""
    global _process
    _process = identity
    _thread.name, _thread.task, _thread.is_daemon = identity.name, None, False
    _thread.children.clear()
    if NAME_VARIABLE in os.environ or plan.VARIABLE in os.environ:
        # For a child started in a way that is not hooked.
        os.environ[NAME_VARIABLE] = f"{identity.name}/exec"
        os.environ[ranks.VARIABLE] = ranks.accounted_for(os.environ)
    for action in on_new_process:
        action()
