"""Exact sums of a stream of vectors, in memory that does not grow with their number.

Each element is a double. The few additions that round leave what they lost in a sparse level below, which is summed in
the same way. A level holds numbers some 2**30 to 2**53 times smaller than the one above, so the levels are few.
"""

import math
from types import ModuleType

import torch
from torch import Tensor

from samebits.frameworks.torch.backends.backend import View
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.devices import reduce_now
from samebits.frameworks.torch.backends.memory import tensor_from, uninitialized, values
from samebits.frameworks.torch.distributed.all_reduce import add_rows
from samebits.kernels.cpu.arithmetic import in_ieee_mode
from samebits.kernels.reductions import Reduce

# The elements that are worked on at once: on the host, as many as stay in its cache.
_HOST_STEP, _DEVICE_STEP = 1 << 14, 1 << 24
_SUM = Reduce("sum")


class RunningSums:
    """A vector of exact sums. On the host it computes with NumPy, in one thread whose floating-point mode it sets."""

    def __init__(self, count: int, device: torch.device) -> None:
        # Adding to -0 changes nothing, not even the sign of a zero.
        self.doubles = torch.full((count,), -0.0, dtype=torch.float64, device=device)
        self._is_on_host = device.type == "cpu"
        self._xp: ModuleType = CPU.xp if self._is_on_host else torch
        # Each level's positions, which are sorted, and its values.
        self._levels: list[tuple[View, View]] = []

    def add(self, start: int, terms: Tensor) -> None:
        """Add a vector to the elements from `start` on."""
        in_ieee_mode(lambda: self._add(start, terms))

    def spill(self) -> tuple[Tensor, Tensor]:
        """The positions, sorted, and the values of all that `doubles` lacks."""
        if not self._levels:
            return self.doubles.new_zeros(0, dtype=torch.int64), self.doubles.new_zeros(0)
        at, lost = (self._xp.concatenate(parts) for parts in zip(*self._levels, strict=True))
        order = self._xp.argsort(at)
        return (tensor_from(at[order]), tensor_from(lost[order])) if self._is_on_host else (at[order], lost[order])

    def _add(self, start: int, terms: Tensor) -> None:
        xp, spills = self._xp, []
        given, sums = (values(terms), CPU.view(self.doubles)) if self._is_on_host else (terms, self.doubles)
        step = _HOST_STEP if self._is_on_host else _DEVICE_STEP
        for first in range(0, len(given), step):
            x = xp.asarray(given[first : first + step], dtype=xp.float64)
            old = sums[start + first : start + first + len(x)]
            new = old + x
            # Taking the larger term from a sum is exact, so one of these shows any rounding.
            (at,) = xp.where((new - old != x) | (new - x != old))
            if len(at):
                new[at], lost = _add_exactly(xp, old[at], x[at])
                spills.append((at + (start + first), lost))
            old[...] = new
        if spills:
            self._spill(*(xp.concatenate(parts) for parts in zip(*spills, strict=True)))

    def _spill(self, at: View, lost: View) -> None:
        """Add `lost` to the first level at the positions `at`, and what that loses to the next, and so on."""
        xp, depth = self._xp, 0
        while True:
            is_lost = lost != 0
            at = at[is_lost]
            if not len(at):
                return
            lost = lost[is_lost]
            if depth == len(self._levels):
                self._levels.append((at, lost))
                return
            places, sums = self._levels[depth]
            slot = xp.searchsorted(places, at).clip(max=len(places) - 1)
            is_new = places[slot] != at
            new_at, new_lost, at, slot = at[is_new], lost[is_new], at[~is_new], slot[~is_new]
            sums[slot], lost = _add_exactly(xp, sums[slot], lost[~is_new])
            if len(new_at):
                places = xp.concatenate([places, new_at])
                order = xp.argsort(places)
                self._levels[depth] = places[order], xp.concatenate([sums, new_lost])[order]
            depth += 1


def _add_exactly(xp: ModuleType, old: View, x: View) -> tuple[View, View]:
    """The new sums, and what they lack. A term that would make a sum overflow is left out whole."""
    new = old + x
    lost = xp.where(abs(old) >= abs(x), x - (new - old), old - (new - x))
    is_finite = xp.isfinite(old) & xp.isfinite(x)
    overflows = is_finite & ~xp.isfinite(new)
    return xp.where(overflows, old, new), xp.where(overflows, x, xp.where(is_finite, lost, 0.0))


def rounded_sums(rows: Tensor, at: Tensor, lost: Tensor, dtype: torch.dtype) -> Tensor:
    """Each column of a matrix of doubles, with the values `lost` added at the columns `at`, summed and rounded once."""
    # `near` is the nearest double, and `rest` is what that lacks, which only a narrower type needs.
    near, rest = rows[0].clone(), None
    if len(rows) > 1:
        add_rows(near, rows[1:])
    if dtype is not torch.float64:
        rest = -near if len(rows) > 1 else torch.zeros_like(near)
        if len(rows) > 1:
            add_rows(rest, rows)
    if len(at):
        hit, ids = at.unique(return_inverse=True)
        ids = torch.cat([torch.arange(len(hit), device=at.device).repeat(len(rows)), ids])
        terms = torch.cat([rows[:, hit].reshape(-1), lost])[:, None]
        totals = reduce_now(None, ids, terms, len(hit), _SUM, trusted=True)
        near[hit] = totals[:, 0]
        if rest is not None:
            rest[hit] = reduce_now(-totals, ids, terms, len(hit), _SUM, trusted=True)[:, 0]
    result = near if rest is None else _narrowed(near, rest, dtype)
    return result.masked_fill_(result.isnan(), math.nan)


def _narrowed(near: Tensor, rest: Tensor, dtype: torch.dtype) -> Tensor:
    """`near + rest`, rounded once. A wider number that is made odd where it is inexact rounds rightly again."""
    _make_odd(near, rest)
    single = _cast(near, torch.float32)
    if dtype is torch.float32:
        return single
    _make_odd(single, near.sub_(_cast(single, torch.float64)))
    return _cast(single, dtype)


def _make_odd(near: Tensor, rest: Tensor) -> None:
    """Round `near + rest` to odd, in `near`: where `rest` is not zero, an even number moves one step towards it."""
    # Few are inexact.
    (at,) = rest.nonzero(as_tuple=True)
    bits = near.view(torch.int64 if near.itemsize == 8 else torch.int32)
    old, lost = bits[at], rest[at]
    # The rest of an infinity or a NaN means nothing.
    is_nudged = lost.isfinite() & (old & 1 == 0)
    bits[at] = torch.where(is_nudged, torch.where((lost < 0) == (old < 0), old + 1, old - 1), old)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert to another floating type, keeping subnormals, which PyTorch's own threads may flush."""
    if not x.is_cpu:
        return x.to(dtype)
    out = uninitialized(x.shape, dtype)
    in_ieee_mode(lambda: CPU.xp.copyto(CPU.view(out), CPU.view(x), casting="unsafe"))
    return out
