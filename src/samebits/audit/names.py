"""Reading the names of frameworks, ops and devices that users give to `samebits audit`."""

import difflib
import importlib.util
from collections.abc import Collection, Sequence

from samebits.audit.callers.devices import Device, parse_device
from samebits.audit.callers.lookup import FRAMEWORKS
from samebits.audit.catalogue import CATALOGUE, PORTABLE_CATALOGUE
from samebits.audit.op import Op
from samebits.base.errors import UsageError

_ALIASES = {"pytorch": "torch", "tf": "tensorflow"}
_DEVICES = "cpu", "cuda", "gpu", "mps", "xpu", "tpu"


def _split(values: Sequence[str]) -> list[str]:
    """Return the names in options that may each hold a list with commas."""
    return [name.strip() for value in values for name in value.split(",")]


def _unknown(kind: str, name: str, known: Collection[str]) -> UsageError:
    """Return the error for an unknown name, which suggests the nearest known ones."""
    nearest = [*difflib.get_close_matches(name, known), *(other for other in known if name and name in other)]
    nearest = list(dict.fromkeys(nearest))[:6]
    if not nearest:
        nearest = list(known) if len(known) < 10 else difflib.get_close_matches(name, known, n=5, cutoff=0)
    return UsageError(f"no {kind} is named {name!r}; the nearest are {', '.join(nearest)}")


def _is_installed(name: str) -> bool:
    """Whether a package can be imported. A bare folder of that name is no install."""
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None


def frameworks_named(values: Sequence[str], portable: bool = False) -> list[str]:
    """Return the frameworks that are named. If none is, they are all that are installed, or that `portable` covers."""
    if portable and not values:
        values = ["torch"]
    names = list(dict.fromkeys(_ALIASES.get(name.lower(), name.lower()) for name in _split(values)))
    for name in names:
        if name not in FRAMEWORKS:
            raise _unknown("framework", name, FRAMEWORKS)
        if portable and name != "torch":
            raise UsageError(f"portable mode covers only PyTorch, so --portable cannot audit {name}")
        if not _is_installed(name):
            raise UsageError(f"{name} is not installed")
    return names or [name for name in FRAMEWORKS if _is_installed(name)]


def ops_named(values: Sequence[str], portable: bool = False) -> list[Op]:
    """Return the ops that are named, with their variants, or all if none is."""
    names, catalogue = _split(values), PORTABLE_CATALOGUE if portable else CATALOGUE
    known = dict.fromkeys(name for op in catalogue.values() for name in (op.family, op.name))
    for name in names:
        if name not in known:
            raise _unknown("op", name, known)
    return [op for op in catalogue.values() if not names or op.name in names or op.family in names]


def device_named(name: str) -> Device:
    device = parse_device(name)
    if device is None or device.kind not in _DEVICES:
        raise _unknown("device", name, _DEVICES)
    return device
