"""Running a function in portable mode, and making the pin of that run."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import NamedTuple, TypeVar

from samebits.arrays.nested import is_degenerate
from samebits.base import let_through, settings
from samebits.base.patches import Patches
from samebits.determinism.generator_states import get_rng_state, set_rng_state
from samebits.determinism.switch import deterministic
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Framework
from samebits.kernels import portable
from samebits.testing._pins import values
from samebits.testing._pins.format import Parameter, Pin, one_line
from samebits.testing._pins.marks import History

_Result = TypeVar("_Result")

_SEED = 0
_NO_VALUES = "-"
_NOTHING_TO_PIN = (
    "it returned nothing, and took no training step in this process that changed a weight. Return what is to be "
    "pinned, such as the loss, the outputs or the model"
)


class UnpinnableError(Exception):
    """A run leaves nothing that a pin could hold it to."""


class _Trained(NamedTuple):
    position: int
    name: str
    # Holding it keeps its id its own, and its last values at hand when the function has returned.
    array: object
    start: str


class _Log:
    """Fills in `protocols.StepLog`."""

    def __init__(self) -> None:
        self.trained: dict[int, _Trained] = {}
        self.history = History()
        self.on_end: list[Callable[[], Sequence[tuple[str, object]]]] = []
        self.has_left_mode = False
        self._names: set[str] = set()
        self._lock = threading.Lock()

    def knows(self, parameter: object) -> bool:
        return id(parameter) in self.trained

    def add_parameter(self, name: str, parameter: object, start: str) -> None:
        with self._lock:
            self.trained[id(parameter)] = _Trained(len(self.trained), self.distinct(name), parameter, start[:8])

    def end_step(self, parameters: Sequence[object]) -> None:
        digests = [(self.trained[id(each)].position, values.digest_of(each)) for each in parameters]
        with self._lock:
            self.history.add_step(digests)
        self.check_mode()

    def check_mode(self) -> None:
        self.has_left_mode |= not (settings.current and settings.current.portable)

    def distinct(self, name: str) -> str:
        """Return a name that is fit for a pin, with a count after it if it has been given out before."""
        found, count = one_line(name), 1
        while found in self._names:
            count += 1
            found = f"{one_line(name)} ({count})"
        self._names.add(found)
        return found


def run_pinned(fn: Callable[..., _Result], args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[_Result, Pin]:
    """Call a function, seeded and in portable mode, and return its result and its pin."""
    __tracebackhide__ = True
    log, patches = _Log(), Patches()
    arguments = {**{f"args[{at}]": x for at, x in enumerate(args)}, **{f"kwargs[{k!r}]": x for k, x in kwargs.items()}}
    with ExitStack() as exits:
        exits.callback(set_rng_state, get_rng_state())
        unportable_ops = exits.enter_context(_ops_let_through())
        exits.enter_context(deterministic(_SEED, portable=True))
        exits.callback(patches.undo)
        for framework in FRAMEWORKS:
            patches.on_import(framework.name, partial(_watch_steps, framework, log, patches))
        before = {name: _digest_of_argument(argument) for name, argument in arguments.items()}
        result = fn(*args, **kwargs)
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            result.close()
            raise UnpinnableError(f"it returned a {type(result).__name__}, whose code has not run. Run it to its end")
        log.check_mode()
        results = {name: x for name, x in arguments.items() if _digest_of_argument(x) != before[name]}
        pin = _pin_of(log, results if result is None else {**results, "result": result})
        pin.warnings += [f"{text} was let through, and is not portable" for text in _without_lines(unportable_ops)]
    return result, pin


def _watch_steps(framework: Framework, log: _Log, patches: Patches, _: ModuleType) -> None:
    if framework.steps:
        framework.steps()(log, patches)


@contextmanager
def _ops_let_through() -> Iterator[list[str]]:
    """Give the process's list of such ops as it would be if it had been empty before the block."""
    earlier = let_through.ops[:]
    let_through.ops.clear()
    try:
        yield let_through.ops
    finally:
        let_through.ops[:] = dict.fromkeys([*earlier, *let_through.ops])


def _without_lines(ops: list[str]) -> list[str]:
    """Return the ops' names. A pin must hold no path of the machine that made it."""
    return sorted({text.partition(" at ")[0] for text in ops})


def _digest_of_argument(argument: object) -> str | None:
    """Return the digest of an array or a model. Other arguments are left alone, since reading one may use it up."""
    if values.is_array(argument) or (values.has_state(argument) and hasattr(argument, "parameters")):
        with suppress(TypeError, ValueError):
            return values.digest_of(argument)
    return None


def _pin_of(log: _Log, results: Mapping[str, object]) -> Pin:
    state = [(log.distinct(name), array) for finish in log.on_end for name, array in finish()]
    pin = Pin(portable.VERSION, steps=log.history.finish(), made_with=_releases())
    for _, name, array, start in log.trained.values():
        # A model that was sent to the meta device after its training has no values left.
        end = _digest_of_argument(array)
        if end and is_degenerate(array, infinite_too=False):
            raise UnpinnableError(f"{name} holds no finite number at the end, so it would agree whatever led to that")
        pin.parameters[name] = Parameter(values.kind_of(array), start, end or _NO_VALUES)
    parts = [leaf for name, result in results.items() for leaf in values.leaves(result, name)]
    for name, value in state:
        pin.values[name] = values.value_of(value)
    for path, value in parts:
        try:
            kept = values.value_of(value)
        except (TypeError, ValueError) as error:
            raise UnpinnableError(str(error).removeprefix("fingerprint: ").replace("obj", path, 1)) from None
        pin.values[log.distinct(path)] = kept
    _judge(pin, log, parts)
    return pin


def _judge(pin: Pin, log: _Log, parts: list[tuple[str, object]]) -> None:
    """Refuse a pin that could not fail, and add a warning for each reason why it may not hold elsewhere."""
    not_finite = [path for path, value in parts if is_degenerate(value, infinite_too=False)]
    has_trained = any(not each.end.startswith(each.start) for each in pin.parameters.values())
    if not has_trained and all(values.is_empty(value) or path in not_finite for path, value in parts):
        raise UnpinnableError(f"{not_finite[0]} holds no finite number" if not_finite else _NOTHING_TO_PIN)
    weights = [(each.name, each.array) for each in log.trained.values() if pin.parameters[each.name].end != _NO_VALUES]
    if path := next((path for path, value in (*weights, *parts) if values.holds_nan(value)), None):
        pin.warnings.append(f"{path} holds a NaN, whose bits portable mode does not cover")
    if log.has_left_mode:
        pin.warnings.append("the function turned portable mode off")
    if path := next((path for path, value in parts if values.is_from_numpy(value)), None):
        pin.warnings.append(f"{path} comes from NumPy, whose arithmetic portable mode does not cover")


def _releases() -> str:
    """Return such as "torch 2.13.0". What follows a `+` names the build, which does not matter."""
    names = [framework.name for framework in FRAMEWORKS if framework.steps and sys.modules.get(framework.name)]
    return ", ".join(f"{name} {sys.modules[name].__version__.partition('+')[0]}" for name in names)
