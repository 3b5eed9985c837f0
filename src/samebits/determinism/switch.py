"""`enable_determinism` and its companions."""

import inspect
import itertools
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from samebits.base import settings as process
from samebits.base.patches import Patches
from samebits.base.settings import Settings, plain_name
from samebits.determinism import entropy, seeding
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Determinism
from samebits.processes import lineage, plan

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The first value is set unless the user has chosen another of them.
_VARIABLES = {"CUBLAS_WORKSPACE_CONFIG": (":4096:8", ":16:8"), "HOROVOD_FUSION_THRESHOLD": ("0",)}
_VARIABLES |= {"TF_DETERMINISTIC_OPS": ("1",), "TF_CUDNN_DETERMINISTIC": ("1",)}
_SWITCHES = {framework.name: framework.switch for framework in FRAMEWORKS if framework.switch}
_WITH_A_SEED = (
    "a stream of its own for each generator made without a seed, and for `random` after a fork",
    "directory listings in sorted order",
    "the same for Python child processes, each with its own seed",
)
_HASH_ORDER = "the order of sets of strings, which Python fixes as it starts: use `samebits run`, or set PYTHONHASHSEED"


@dataclass(frozen=True)
class Record:
    """What `enable_determinism` set, what it will set when a framework is imported, and what it could not."""

    applied: tuple[str, ...]
    on_import: tuple[str, ...]
    too_late: tuple[str, ...]
    unavailable: tuple[str, ...] = ()

    def __str__(self) -> str:
        sections = (
            ("Set", self.applied),
            ("Will be set on import", self.on_import),
            ("Too late", self.too_late),
            ("Not available", self.unavailable),
        )
        return "\n".join("\n  ".join((f"{title}:", *lines)) for title, lines in sections if lines)


@dataclass(eq=False)
class _Request:
    settings: Settings
    is_block: bool
    # What stands in for the system's entropy. A request with no seed keeps the one before it.
    source: entropy.Seeded | None = None
    ended: bool = False


class _Switch:
    """The latest open request decides. Blocks in different threads may therefore end in any order."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.requests: list[_Request] = []
        self.patches = Patches()
        # The latest seeds, where they wait for a framework's import.
        self.waiting_seeds = Patches()
        # The frameworks that are on, with what each cannot be given.
        self.frameworks: dict[Determinism, list[str]] = {}
        # What this process's children get while no seed is set: a traced run's plan, if any.
        self.base_plan: plan.Plan | None = None

    def open(self, request: _Request, seed: int | None) -> Record:
        with self.lock:
            unset = {name for name, good in _VARIABLES.items() if os.environ.get(name) not in good}
            earlier = self.requests[-1].source if self.requests else None
            request.source = earlier if seed is None else entropy.Seeded(seed)
            self.settle([*(r for r in self.requests if r.is_block or request.is_block), request])
            applied = [f"{name}={os.environ[name]}" for name in _VARIABLES]
            waiting: list[str] = []
            late: list[str] = []
            for name, switch in _SWITCHES.items():
                (waiting if sys.modules.get(name) is None else applied).append(switch.summary)
            late += [text for framework in self.frameworks for text in framework.too_late(unset)]
            if "HOROVOD_FUSION_THRESHOLD" in unset and "horovod" in sys.modules:
                late.append("HOROVOD_FUSION_THRESHOLD=0, if hvd.init() has been called")
            if seed is not None:
                lineage.restart_counts()
                assert request.source is not None
                seeds = _seeds(request.source, lineage.process_name())
                self.waiting_seeds.undo()
                for what, is_done in seeding.seed_global_generators(seeds, self.waiting_seeds).items():
                    (applied if is_done else waiting).append(seeding.describe(what, seed))
                applied += _WITH_A_SEED
                late.append("generators that were made, and children that were started, before this call")
                if not _hash_seed_is_fixed():
                    late.append(_HASH_ORDER)
            return Record(
                tuple(applied), tuple(waiting), tuple(late), tuple(itertools.chain(*self.frameworks.values()))
            )

    def settle(self, requests: list[_Request]) -> None:
        was_on, self.requests = bool(self.requests), requests
        process.current = requests[-1].settings if requests else None
        entropy.fixed = source = requests[-1].source if requests else None
        plan.for_children = self.base_plan
        if not requests:
            self.waiting_seeds.undo()
            self.patches.undo()
            return
        try:
            if source:
                settings = requests[-1].settings
                options = {**vars(settings), "allow": sorted(settings.allow)}
                plan.for_children = replace(self.base_plan or plan.Plan(), seed=source.seed, options=options)
                entropy.install(self.patches)
            environment = dict(os.environ)
            for name, good in _VARIABLES.items():
                if os.environ.get(name) not in good:
                    self.patches.variable(name, good[0])
            for framework in self.frameworks:
                framework.apply(requests[-1].settings)
            for name in () if was_on else _SWITCHES:
                self.patches.on_import(name, partial(self._start, name, environment))
        except BaseException:
            self.settle([])
            raise

    def _start(self, name: str, environment: dict[str, str], _: ModuleType) -> None:
        framework = _SWITCHES[name].load()
        self.frameworks[framework] = lost = framework.install(self.patches, environment)
        self.patches.on_undo(partial(self.frameworks.pop, framework))
        framework.apply(self.requests[-1].settings)
        for text in lost:
            warnings.warn(f"samebits: {text}", stacklevel=2)


_SWITCH = _Switch()


def _hash_seed_is_fixed() -> bool:
    """Setting the variable in a running process does nothing, so it is read as it was at the start where possible."""
    try:
        with open("/proc/self/environ", "rb") as file:
            found = re.search(rb"(^|\0)PYTHONHASHSEED=\d", file.read())
    except OSError:
        return os.environ.get("PYTHONHASHSEED", "").isdecimal()
    return bool(found) and not sys.flags.ignore_environment


def start_with(inherited: plan.Plan) -> None:
    """Carry out a plan's settings in a new process. A child's global generators get seeds of their own."""
    _SWITCH.base_plan = plan.for_children = inherited
    if (seed := inherited.seed) is None:
        return
    source = entropy.Seeded(seed)
    _SWITCH.settle([_Request(_settings_from(**inherited.options), False, source)])  # type: ignore[arg-type]
    seeding.seed_global_generators(_seeds(source, "main"), _SWITCH.waiting_seeds)


def _seeds(source: entropy.Seeded, process: str) -> Callable[[str], int]:
    """Only the process that was given the seed uses it as it is."""
    return lambda what: source.seed if lineage.process_name() == process else source.fresh_seed(what, None)


def _settings_from(on_nondeterministic: str = "error", allow: Iterable[str] = (), duplicates: str = "last") -> Settings:
    if on_nondeterministic not in ("error", "warn"):
        raise ValueError(f"on_nondeterministic must be 'error' or 'warn', but it is {on_nondeterministic!r}")
    if duplicates not in ("last", "error"):
        raise ValueError(f"duplicates must be 'last' or 'error', but it is {duplicates!r}")
    names = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"allow must hold the names of ops, such as 'ctc_loss', but it is {allow!r}")
    return Settings(on_nondeterministic, frozenset(map(plain_name, names)), duplicates)


def enable_determinism(
    seed: int | None = None, *, on_nondeterministic: str = "error", allow: Iterable[str] = (), duplicates: str = "last"
) -> Record:
    """Make this process repeat, and return a printable record of what was set.

    Call it before or after importing a framework. A second call replaces the first one's settings.

    Args:
        seed: Seeds Python, NumPy, PyTorch, TensorFlow and Keras. Without one, no generator is touched.
        on_nondeterministic: "error" or "warn", for an op that has no deterministic implementation.
        allow: Names of such ops to let through.
        duplicates: "last" or "error", for an overwrite whose indices repeat.
    """
    request = _Request(_settings_from(on_nondeterministic, allow, duplicates), is_block=False)
    return _SWITCH.open(request, seeding.checked_seed(seed))


def disable_determinism() -> None:
    """Put back every flag, environment variable and kernel. Generators keep their state."""
    with _SWITCH.lock:
        _SWITCH.settle([])


def is_enabled() -> bool:
    """Whether determinism is on."""
    return process.current is not None


def deterministic(
    seed: int | None = None, *, on_nondeterministic: str = "error", allow: Iterable[str] = (), duplicates: str = "last"
) -> "_Block":
    """`enable_determinism` for a block or a decorated function. The earlier settings return however it ends."""
    return _Block(_settings_from(on_nondeterministic, allow, duplicates), seeding.checked_seed(seed))


class _Block:
    def __init__(self, settings: Settings, seed: int | None) -> None:
        self._arguments = settings, seed
        self._entered: list[AbstractContextManager[Record]] = []

    def __enter__(self) -> Record:
        block = _block(*self._arguments)
        record = block.__enter__()
        self._entered.append(block)
        return record

    def __exit__(self, *error: object) -> None:
        self._entered.pop().__exit__(None, None, None)

    def __call__(self, function: _Function) -> _Function:
        deferred = (
            inspect.isgeneratorfunction,
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
            inspect.isclass,
        )
        if any(test(function) for test in deferred):
            raise TypeError(
                f"@samebits.deterministic() would end before the code of {function.__name__} runs. "
                "Use `with samebits.deterministic():` inside it."
            )
        return _block(*self._arguments)(function)


@contextmanager
def _block(settings: Settings, seed: int | None) -> Iterator[Record]:
    request, before = _Request(settings, is_block=True), _SWITCH.requests
    try:
        yield _SWITCH.open(request, seed)
    finally:
        with _SWITCH.lock:
            request.ended = True
            newer_blocks = [r for r in _SWITCH.requests if r.is_block and r not in before]
            _SWITCH.settle([r for r in (*before, *newer_blocks) if not r.ended])


def patch() -> Record:
    """Deprecated name of `enable_determinism()`."""
    warnings.warn(
        "samebits.patch() is deprecated; call samebits.enable_determinism()", DeprecationWarning, stacklevel=2
    )
    return enable_determinism()
