"""Saving and restoring the global generators. Users keep these states, and tests/data holds a sample of each format."""

import importlib
import random
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from samebits.base import shadows
from samebits.base.errors import TooOldError
from samebits.determinism import entropy
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Generators
from samebits.trace.marks import ignore

FORMAT = 1


class _Part(NamedTuple):
    """One entry of a state: the module whose generators it is of, and how to read and write them."""

    module: str
    get: Callable[[], object]
    set: Callable[[Any], object]


def _get_python() -> list[object]:
    version, words, gaussian = random.getstate()
    return [version, list(words), gaussian]


def _set_python(state: list[Any]) -> None:
    random.setstate((state[0], tuple(state[1]), state[2]))


def _with_lists(state: dict[str, object]) -> dict[str, object]:
    """A copy of one of NumPy's states, with a list for each array."""
    return {key: _plain(value) for key, value in state.items()}


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return _with_lists(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _get_numpy() -> dict[str, object]:
    return _with_lists(sys.modules["numpy.random"].get_state(legacy=False))


def _set_numpy(state: dict[str, Any]) -> None:
    module, kind = sys.modules["numpy.random"], state["bit_generator"]
    if kind != _get_numpy()["bit_generator"]:
        if kind not in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"):
            raise ValueError(f"its generator is a {kind}: install one with numpy.random.set_bit_generator first")
        module.set_bit_generator(getattr(module, kind)(0))
    module.set_state(state)


def _of_framework(name: str, load: Callable[[], Generators]) -> _Part:
    return _Part(name, lambda: load().get_state(), lambda state: load().set_state(state))


# States are set in this order, since setting a framework's may draw from those below it.
_PARTS = {
    **{f.name: _of_framework(f.name, f.seeding.load) for f in reversed(FRAMEWORKS) if f.seeding},
    "numpy": _Part("numpy.random", _get_numpy, _set_numpy),
    "python": _Part("random", _get_python, _set_python),
    "derived": _Part(__name__, entropy.get_counts, entropy.set_counts),
}


def get_rng_state() -> dict[str, Any]:
    """The state of the global generators of Python, NumPy and each imported framework.

    It holds only dicts, lists, numbers and strings, so JSON and `torch.load(weights_only=True)` can carry it.
    """
    importlib.import_module("numpy.random")
    with ignore():
        loaded = {}
        for name, part in _PARTS.items():
            # A framework that is too old may have been imported by a library, and never used.
            with suppress(TooOldError):
                if shadows.loaded(part.module) is not None:
                    loaded[name] = part.get()
    return {"format": FORMAT, **loaded}


def set_rng_state(state: Mapping[str, Any]) -> None:
    """Put the global generators back into a state that `get_rng_state` returned, in this or an earlier release.

    It imports the frameworks whose generators the state holds. If the state cannot be used, no generator changes.
    """
    if not isinstance(state, Mapping) or type(state.get("format")) is not int:
        raise TypeError(
            f"set_rng_state: state must be what get_rng_state gave, but it is a {type(state).__name__} with no format"
        )
    if state["format"] > FORMAT:
        raise ValueError(
            f"set_rng_state: the state has format {state['format']}, from a newer samebits; "
            f"this one reads up to {FORMAT}"
        )
    faults = [f"has no {name!r}" for name in ("python", "numpy") if name not in state]
    faults += [f"has the unknown part {name!r}" for name in state if name not in ("format", *_PARTS)]
    if faults:
        raise ValueError(f"set_rng_state: the state is damaged: it {faults[0]}")
    # Some frameworks draw from the global generators as they are imported.
    usable = {name: state[name] for name, part in _PARTS.items() if name in state and _import_or_warn(part.module)}
    before = get_rng_state()
    try:
        _set_parts(usable)
    except BaseException:
        _set_parts({name: before[name] for name in usable})
        raise


def _import_or_warn(module: str) -> bool:
    """Import a module, and return whether that could be done."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        warnings.warn(f"set_rng_state: the generators of {module} are left out: {error}", stacklevel=4)
        return False
    return True


def _set_parts(parts: Mapping[str, object]) -> None:
    for name, saved in parts.items():
        try:
            with ignore():
                _PARTS[name].set(saved)
        except (LookupError, TypeError, ValueError, RuntimeError, OverflowError, AttributeError) as error:
            raise ValueError(f"set_rng_state: the state's {name!r} part cannot be used: {error!r}") from None
