"""The ordinary array functions that `samebits.tfops` is written in: the framework's own, with its gradients."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from samebits.arrays.adapter import Array
from samebits.kernels.codes import Buffer


def in_blocks(
    function: Callable[..., Array], arrays: Sequence[Array], nbytes: int, new: Callable[[Array, tuple[int, ...]], Array]
) -> Array:
    """Return `function(*arrays)`, computed on blocks of rows of about `nbytes`. `new(like, shape)` makes the result.

    Eager steps on blocks stay in the cache, and reuse their memory rather than fault in more.
    """
    count = len(arrays[0]) if arrays[0].ndim else 0
    step = max(count * nbytes // max(arrays[0].nbytes, 1), 1)
    if step >= count:
        return function(*arrays)
    out: Array = None
    for start in range(0, count, step):
        block = function(*(x[start : start + step] for x in arrays))
        if out is None:
            out = new(block, (count, *block.shape[1:]))
        out[start : start + step] = block
    return out


class Dense(Protocol):
    """A framework's ordinary array functions. A subclass inherits the defaults, which have NumPy's spelling."""

    # As in `Adapter`.
    xp: Any
    # The type that Python's floats get when no array gives them one.
    default_float: str = "float32"

    def fused(self, function: Callable[..., Array], *arrays: Array, **settings: object) -> Array:
        """Return `function(*arrays, **settings)`, run as this framework runs it fastest. The settings are hashable."""
        return function(*arrays, **settings)

    def by_rows(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """Return `function(*arrays)`, for a function that treats each index of their first axis alone."""
        return function(*arrays)

    def by_own_kernel(self, op: str, function: Callable[[Array], Array], x: Array, **settings: object) -> Array:
        """Return `function(x)`, with its gradient. The values may come from the framework's one kernel for `op`."""
        return function(x)

    @abstractmethod
    def static_value(self, x: Array) -> Buffer | None:
        """Return the values, or None if they belong to a program that has yet to run."""

    def to_list(self, x: Array) -> object:
        """Return the values as Python's lists and numbers, or None if they are not known."""
        known = self.static_value(x)
        return None if known is None else known.tolist()

    def may_be_true(self, mask: Array) -> bool:
        """Whether any element is true, or may be. It lets an op skip the work for rare inputs."""
        known = self.static_value(mask)
        return known is None or bool(known.any())

    def require(self, mask: Array, message: str, x: Array) -> Array:
        """Return `x`, after a running graph has checked that all of `mask` is true, if the graph can raise."""
        return x

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: Array) -> Array:
        """Return the `count` int64 indices that a NumPy function gives for arrays that are not `static_value`."""
        return function(*arrays)

    def max_size(self, size: int, other: int) -> int:
        """Return the larger of two sizes, either of which may be symbolic."""
        return max(size, other)

    def quotient(self, size: int, other: int, type_name: str) -> float | Array:
        """Return `size / other`, as a number, or as a scalar of this type if the size is symbolic."""
        return size / other

    def stop_gradient(self, x: Array) -> Array:
        """Return `x` with no gradient."""
        return x

    def copied(self, x: Array) -> Array:
        """Return `x` in a form that is contiguous, and safe to write to without changing `x`."""
        return x

    def permuted(self, x: Array, order: Sequence[int]) -> Array:
        return self.xp.transpose(x, order)

    def sliced(self, x: Array, key: tuple[slice | int | None, ...]) -> Array:
        """Return a copy of `x[key]`."""
        return self.copied(x[key])

    def flipped(self, x: Array, axes: Sequence[int]) -> Array:
        """Return a copy of `x`, reversed along the axes."""
        return self.copied(self.xp.flip(x, tuple(axes)))

    def padded(self, x: Array, widths: Sequence[tuple[int, int]]) -> Array:
        """Return `x` with zeros before and after each axis."""
        return self.xp.pad(x, widths)

    def take(self, x: Array, ids: Array, axis: int) -> Array:
        """Return the slices along an axis at a vector of ids, which are in range. The gradient is not exact."""
        return self.xp.take(x, ids, axis, mode="clip")

    def linear(self, quickly: Callable[..., Array], exactly: Callable[..., Array], x: Array, ids: Array) -> Array:
        """Return `exactly(x, ids)`, which is linear in x. `quickly` gives the same values, but another gradient."""
        return exactly(x, ids)

    def coordinates(self, mask: Array) -> Array | None:
        """Return the coordinates of each element that is not zero, or None if no size may depend on values here."""
        return self.xp.argwhere(mask)

    def sum(self, x: Array, axis: int | None = None) -> Array:
        return x.sum() if axis is None else x.sum(axis)

    def clipped(self, x: Array, low: float, high: float) -> Array:
        return self.xp.clip(x, low, high)

    def absolute(self, x: Array) -> Array:
        """Return the absolute value, whose gradient at zero is zero."""
        return self.xp.abs(x)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def slogdet(self, x: Array) -> tuple[Array, Array]:
        sign, logarithm = self.xp.linalg.slogdet(x)
        return sign, logarithm

    @abstractmethod
    def log_softmax(self, x: Array) -> Array:
        """Return the logarithm of the softmax along the last axis."""

    @abstractmethod
    def zeta(self, x: Array, q: Array) -> Array:
        """Return the Hurwitz zeta function, for finite x > 1 and q > 0. Only q has a gradient."""
