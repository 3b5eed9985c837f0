"""The inputs on which an op is audited."""

import zlib
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from samebits.audit.callers.lookup import FRAMEWORKS
from samebits.kernels.codes import Buffer

# For a case on which only TensorFlow's own op means what the reference does.
TENSORFLOW = ("tensorflow",)


class Inputs:
    """A source of float32 values and int64 indices, seeded by a name."""

    def __init__(self, name: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def normal(self, *shape: int) -> Buffer:
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def between(self, low: float, high: float, *shape: int) -> Buffer:
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def near_one(self, *shape: int) -> Buffer:
        """Return factors whose product is never 0 or infinite, either of which would hide a difference."""
        return np.asarray(np.exp(0.02 * self.normal(*shape)))

    def distinct(self, *shape: int) -> Buffer:
        """Return values so far from each other, and from zero, that a finite difference never changes their order."""
        count = int(np.prod(shape))
        return ((4 * self.rng.permutation(count) + 1) / count - 2).astype(np.float32).reshape(shape)

    def ids(self, limit: int, *shape: int) -> Buffer:
        """Return indices from 0 up to `limit`."""
        return np.asarray(self.rng.integers(0, limit, shape))


def floats(*values: ArrayLike) -> Buffer:
    return np.array(values, np.float32)


def integers(*values: ArrayLike) -> Buffer:
    return np.array(values, np.int64)


class Case:
    """The arguments of one call, which `about` describes in reports.

    `stock` names the frameworks whose own call must give the reference's result, and leaves out those that define it
    otherwise. `smooth` says whether the gradient must match finite differences.
    """

    def __init__(self, about: str, *, stock: Collection[str] = FRAMEWORKS, smooth: bool = True, **args: object) -> None:
        self.about, self.stock, self.smooth = about, stock, smooth
        self.arrays: dict[str, Buffer] = {name: x for name, x in args.items() if isinstance(x, np.ndarray)}
        self.settings = {name: x for name, x in args.items() if name not in self.arrays}
