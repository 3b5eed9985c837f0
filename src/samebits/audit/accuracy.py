"""How far a result is from the float64 reference, and a gradient from the reference's finite differences."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from samebits.audit.cases import Case, Inputs
from samebits.audit.op import Op, as_tuple
from samebits.kernels.codes import Buffer

_STEP = 1e-7
# Up to this size each element's derivative is compared, and beyond it those along a few random directions.
_SMALL, _DIRECTIONS = 128, 3


class Mismatch(Exception):
    """A difference that no number describes, such as a wrong shape or a stray NaN."""


def expected(op: Op, case: Case, changed: Mapping[str, Buffer] | None = None) -> list[Buffer]:
    """Return the reference's results on a case, with the arrays in `changed` in place of the case's own."""
    wide = {name: x.astype(np.float64) if x.dtype.kind == "f" else x for name, x in case.arrays.items()}
    arguments = SimpleNamespace(**{**wide, **(changed or {})}, **case.settings)
    with np.errstate(all="ignore"):
        return [np.asarray(x) for x in as_tuple(op.reference(arguments))]


def distance(found: Buffer, right: Buffer, least_scale: float = 0.0) -> float:
    """Return the largest relative error of an element.

    It is relative to the element's own size plus the median size, so that cancellation is judged fairly.
    """
    if found.shape != right.shape:
        raise Mismatch(f"the shape is {found.shape}, not {right.shape}")
    if (found.dtype.kind == "f") != (right.dtype.kind == "f"):
        raise Mismatch(f"the type is {found.dtype}")
    found, right = found.astype(np.float64).ravel(), right.astype(np.float64).ravel()
    finite = np.isfinite(right)
    # A finite value must be found finite, and an infinity or a NaN must be found as it is.
    odd = np.where(finite, ~np.isfinite(found), (found != right) & ~(np.isnan(found) & np.isnan(right)))
    if odd.any():
        raise Mismatch(f"element {odd.argmax()} is {found[odd.argmax()]:g}, not {right[odd.argmax()]:g}")
    errors, sizes = abs(found[finite] - right[finite]), abs(right[finite])
    if not errors.any():
        return 0.0
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    return float((errors / (sizes + max(typical, least_scale))).max())


def result_error(op: Op, case: Case, results: Sequence[Buffer]) -> float:
    """Return the largest distance of a result from the reference's."""
    right = expected(op, case)
    if len(results) != len(right):
        raise Mismatch(f"there are {len(results)} results, not {len(right)}")
    return max(map(distance, results, right))


def gradient_error(op: Op, case: Case, cotangent: Buffer, grads: Sequence[Buffer]) -> float:
    """Return the largest distance of a gradient from the reference's central differences."""
    worst, make = 0.0, Inputs(op.name)
    for name, grad in zip(op.gradients, grads, strict=True):
        x = case.arrays[name].astype(np.float64)
        if grad.shape != x.shape:
            raise Mismatch(f"the shape for {name} is {grad.shape}, not {x.shape}")
        if x.size <= _SMALL:
            slopes = [_slope(op, case, cotangent, name, x, unit.reshape(x.shape)) for unit in np.eye(x.size)]
            worst = max(worst, distance(grad, np.reshape(np.array(slopes), x.shape), least_scale=0.01))
            continue
        if not np.isfinite(grad).all():
            raise Mismatch(f"the gradient for {name} is not finite")
        for _ in range(_DIRECTIONS):
            direction = make.rng.standard_normal(x.shape)
            slope, along = _slope(op, case, cotangent, name, x, direction), grad * direction
            scale = abs(slope) + math.sqrt((along**2).sum())
            worst = max(worst, abs(float(along.sum()) - slope) / (scale or 1))
    return worst


def _slope(op: Op, case: Case, cotangent: Buffer, name: str, x: Buffer, direction: Buffer) -> float:
    """Return the derivative of the last result times `cotangent`, as the array `name` moves from `x` in a direction."""
    above, below = (expected(op, case, {name: x + side * _STEP * direction})[-1] for side in (1, -1))
    return float(((above - below) * cotangent).sum() / (2 * _STEP))
