"""Evenly spaced numbers, which are computed in float64, with nothing fused."""

import decimal
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.destinations import can_receive, deliver
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, INTEGERS
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_TYPES = (FLOATS | INTEGERS) - {torch.bool}
_POWERS = decimal.Context(prec=25, rounding=decimal.ROUND_HALF_EVEN, Emin=-999, Emax=999, traps=[])
Doubles = np.ndarray[Any, np.dtype[np.float64]]


def _fits(out: Tensor, *numbers: float) -> bool:
    is_real = not any(isinstance(number, complex) for number in numbers)
    return is_real and out.dtype in _TYPES and core.is_ordinary(out) and can_receive(out, out.dtype)


def _write(values: Doubles, out: Tensor) -> Tensor:
    result = torch.from_numpy(values)
    if out.dtype in FLOATS and not core.is_wide(out):
        result = result.float()
    return out.copy_(result.view(out.shape)) if out.numel() == len(values) else deliver(result, out)


def _steps(start: float, step: float, count: int) -> Doubles:
    return np.arange(count, dtype=np.float64) * float(step) + float(start)


def _length(start: float, end: float, step: float) -> float | None:
    """How many steps lead from start to end, unless PyTorch refuses them."""
    length = (float(end) - float(start)) / step if step else math.nan
    return length if 0 <= length < 2**62 and math.isfinite(step) else None


def _by_whole_steps(op: str, start: float, end: float, step: float, out: Tensor) -> Any:
    """PyTorch's own kernel, which for an integer type takes the arguments' whole parts and computes in integers."""
    return internals.call_backend(internals.operator_named(op), (out,), (start, end, step), {"out": out})


@covers("arange.start_out", entry=Entry.DIRECT, alone=True)
def arange(start: float, end: float, step: float = 1, *, out: Tensor) -> Any:
    with internals.without_torch_function():
        if not _fits(out, start, end, step):
            return None
        if out.dtype in INTEGERS:
            return _by_whole_steps("aten::arange.start_out", start, end, step, out)
        length = _length(start, end, step)
        return None if length is None else _write(_steps(start, step, math.ceil(length)), out)


@covers("range.out", entry=Entry.DIRECT, alone=True)
def range_(start: float, end: float, step: float = 1, *, out: Tensor) -> Any:
    with internals.without_torch_function():
        if not _fits(out, start, end, step):
            return None
        if out.dtype in INTEGERS:
            return _by_whole_steps("aten::range.out", start, end, step, out)
        length = _length(start, end, step)
        return None if length is None else _write(_steps(start, step, int(length + 1)), out)


def _between(start: float, end: float, count: int, dtype: torch.dtype) -> Doubles:
    """Each half counts from its own end, so that both ends are exact."""
    if dtype in INTEGERS:
        start, end = int(start), int(end)
    if count < 2:
        return np.full(count, float(start))
    step, half = (float(end) - float(start)) / (count - 1), count // 2
    with np.errstate(all="ignore"):
        return np.concatenate([_steps(start, step, half), _steps(end, -step, count - half)[::-1]])


@covers("linspace.out", entry=Entry.DIRECT, alone=True)
def linspace(start: float, end: float, count: int, *, out: Tensor) -> Any:
    with internals.without_torch_function():
        if count < 0 or not _fits(out, start, end):
            return None
        return _write(_between(start, end, count, out.dtype), out)


@covers("logspace.out", entry=Entry.DIRECT, alone=True)
def logspace(start: float, end: float, count: int, base: float = 10, *, out: Tensor) -> Any:
    with internals.without_torch_function():
        if count < 0 or not _fits(out, start, end):
            return None
        exponents = _between(start, end, count, out.dtype).tolist()
        exact = decimal.Decimal.from_float
        powers = [float(_POWERS.power(exact(base), exact(exponent))) if exponent else 1 for exponent in exponents]
        return _write(np.array(powers, dtype=np.float64), out)
