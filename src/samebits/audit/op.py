"""What the catalogue says of one op."""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

import samebits
from samebits.audit.callers.caller import FRAMEWORKS, Caller, Function
from samebits.kernels.codes import Buffer

# Rounding in float32 stays far below these; the tests hold every op to a tenth of its tolerance.
EXACT, ROUNDED, GRADIENT = 0.0, 2e-4, 1e-3
# GPUs multiply matrices with 10-bit mantissas unless told not to.
MULTIPLIED = 2e-2

TENSORFLOW = ("tensorflow",)
# A name to show, and a function of the framework's module and the arguments.
Stock = tuple[str, Callable[[Any, Any], Any]]


class Inputs:
    """Seeded float32 values and int64 indices."""

    def __init__(self, name: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def normal(self, *shape: int) -> Buffer:
        return np.asarray(self.rng.standard_normal(shape), np.float32)

    def between(self, low: float, high: float, *shape: int) -> Buffer:
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def near_one(self, *shape: int) -> Buffer:
        """Factors whose product is never 0 or infinite, either of which would hide a difference."""
        return np.asarray(np.exp(0.02 * self.normal(*shape)))

    def distinct(self, *shape: int) -> Buffer:
        """So far from each other, and from zero, that a finite difference never changes their order."""
        count = int(np.prod(shape))
        return ((4 * self.rng.permutation(count) + 1) / count - 2).astype(np.float32).reshape(shape)

    def ids(self, limit: int, *shape: int) -> Buffer:
        return np.asarray(self.rng.integers(0, limit, shape))


def floats(*values: Any) -> Buffer:
    return np.array(values, np.float32)


def integers(*values: Any) -> Buffer:
    return np.array(values, np.int64)


class Case:
    """The arguments of one call.

    `stock` names the frameworks whose own call must give the reference's result, and leaves out those that define it
    otherwise. `smooth` says whether the gradient must match finite differences.
    """

    def __init__(self, about: str, *, stock: Collection[str] = FRAMEWORKS, smooth: bool = True, **args: Any) -> None:
        self.about, self.stock, self.smooth = about, stock, smooth
        self.arrays: dict[str, Buffer] = {name: x for name, x in args.items() if isinstance(x, np.ndarray)}
        self.settings = {name: x for name, x in args.items() if name not in self.arrays}


@dataclass(frozen=True)
class Op:
    # That of our function, if there is one. A slash comes before a variant's name.
    name: str
    # The first is large enough to be shared among threads, and sends many values to each place. The rest are edges.
    cases: Callable[[Inputs], Sequence[Case]]
    # Of the arguments, with every float in float64.
    reference: Callable[[Any], Any]
    gradients: tuple[str, ...] = ()
    tolerance: float = ROUNDED
    # The arrays whose rows can be shuffled together, to no effect in exact arithmetic. "result" moves with them.
    rows: tuple[str, ...] = ()
    # One of those that must stay sorted.
    sorted_by: str | None = None
    # Arrays whose values decide the result's shape.
    constants: tuple[str, ...] = ()
    # Of our function and the arguments, unless it takes them just as they are.
    ours: Callable[[Any, Any], Any] | None = None
    torch: Stock | None = None
    tensorflow: Stock | None = None
    jax: Stock | None = None
    numpy: Stock | None = None

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]

    @property
    def library(self) -> str | None:
        """The module of samebits that has this op."""
        return next((name for name in ("ops", "tfops") if self.family in getattr(samebits, name).__all__), None)

    def is_in(self, framework: str) -> bool:
        return bool(getattr(self, framework) or self.library)

    def call(self, framework: str, ours: bool = False) -> "Call":
        """The framework's own, or ours if it has none."""
        if (stock := getattr(self, framework)) and not ours:
            return Call(stock[0], stock[1], is_stock=True)
        function = getattr(getattr(samebits, str(self.library)), self.family)
        adapt = self.ours or (lambda op, a: op(**vars(a)))
        return Call(f"samebits.{self.library}", lambda _, a: adapt(function, a), is_stock=False)


@dataclass(frozen=True)
class Call:
    label: str
    compute: Callable[[Any, Any], Any]
    is_stock: bool

    def is_bound_by(self, case: Case, caller: Caller) -> bool:
        return not self.is_stock or caller.name in case.stock

    def function(self, case: Case, caller: Caller) -> Function:
        return lambda **arrays: as_tuple(self.compute(caller.module, SimpleNamespace(**arrays, **case.settings)))


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)
