"""The names of modules and parameters, as the outermost model's `named_modules()` and `named_parameters()` give them.

Nothing is hooked, since a hook would change what `torch.compile` sees: the running modules are read from the stack.
"""

import gc
import weakref
from collections.abc import Iterable, Iterator
from types import FrameType

from torch import Tensor, nn

from samebits.base.identity import identity
from samebits.frameworks.torch import internals

# A search goes through every object of the process. A script that makes a model at each step gets names from the stack.
_MOST_SEARCHES = 20
_MODULE_GLOBALS = vars(nn.modules.module)


class ModuleNames:
    def __init__(self) -> None:
        # By the identity of a module or a parameter. The reference tells when that has been reused.
        self._names: dict[int, tuple[weakref.ref[object], str | None]] = {}
        self._models: list[weakref.ref[nn.Module]] = []
        self._searches = 0

    def running(self, frame: FrameType | None) -> str | None:
        """The innermost module that is running: "" for the outermost model itself, and None outside any."""
        for module in _modules_on(frame):
            if not self._knows(module):
                outer = list(_modules_on(frame))[-1]
                # A loss that stands alone is no model.
                if not self._knows(outer) and _parts_of(outer):
                    self._search(outer)
                if not self._knows(module):
                    self._note(module, None)
            if (name := self._names[identity(module)][1]) is not None:
                return name
        return None

    def of_parameters(self, parameters: Iterable[Tensor]) -> list[str]:
        """A name for each. One that no module holds is named by its position."""
        parameters = list(parameters)
        if not all(map(self._knows, parameters)):
            self._search(None)
            for parameter in parameters:
                if not self._knows(parameter):
                    self._note(parameter, None)
        return [self._names[identity(x)][1] or f"parameter {at}" for at, x in enumerate(parameters)]

    def held_tensors(self) -> list[tuple[str, Tensor]]:
        """The parameters and buffers of the outermost models that the last search found."""
        return [
            pair
            for model in (reference() for reference in self._models)
            if model is not None
            for each in (nn.Module.named_parameters, nn.Module.named_buffers)
            for pair in each(model)
            if not nn.parameter.is_lazy(pair[1])
        ]

    def _knows(self, thing: object) -> bool:
        return (entry := self._names.get(identity(thing))) is not None and entry[0]() is thing

    def _note(self, thing: object, name: str | None) -> None:
        self._names[identity(thing)] = weakref.ref(thing), name

    def _search(self, fallback: nn.Module | None) -> None:
        """Name everything in the models that exist. Such as Lightning's are never called, but hold those that are."""
        self._searches += 1
        self._names = {key: entry for key, entry in self._names.items() if entry[0]() is not None}
        modules = [] if fallback is None else [fallback]
        if self._searches <= _MOST_SEARCHES:
            modules = [x for x in gc.get_objects() if issubclass(type(x), nn.Module) and "training" in vars(x)]
        parts = {identity(module): _parts_of(module) for module in modules}
        inner = {identity(part) for each in parts.values() for name, part in each if name}
        self._models = [
            weakref.ref(module) for module in modules if parts[identity(module)] and identity(module) not in inner
        ]
        # Where models share a part, the largest names it.
        for each in sorted((each for key, each in parts.items() if key not in inner), key=len):
            for name, part in each:
                self._note(part, name)


def _parts_of(model: nn.Module) -> list[tuple[str, object]]:
    """A model's modules and parameters with their names, or nothing if it has no parameters."""
    try:
        parameters = list(model.named_parameters())
        return [*model.named_modules(), *parameters] if parameters else []
    # A model may override or break these methods, which its script need never call.
    except Exception:
        return []


def _modules_on(frame: FrameType | None) -> Iterator[nn.Module]:
    """The modules that are being called, from the innermost."""
    while frame is not None:
        # Reading a frame's code is slow in a traced run, and its globals rule out most.
        if frame.f_globals is _MODULE_GLOBALS and frame.f_code is internals.MODULE_CALL_CODE:
            yield frame.f_locals["self"]
        frame = frame.f_back
