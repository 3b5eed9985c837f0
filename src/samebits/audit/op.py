"""The catalogue's record of one op, and the implementations of it that can be audited."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

from samebits.arrays.adapter import Array
from samebits.audit.callers.caller import Caller, Function
from samebits.audit.cases import Case, Inputs

# The tolerances. Rounding in float32 stays far below them; the tests hold every op to a tenth of its own.
EXACT = 0.0
ROUNDED = 2e-4
GRADIENT_TOLERANCE = 1e-3
# GPUs multiply matrices with 10-bit mantissas unless told not to.
MULTIPLIED = 2e-2

# Computes an op from the framework's module and the arguments. It gives an array, or a tuple of them.
Compute = Callable[[ModuleType, SimpleNamespace], Array]
# A framework's own call for an op: a name to show, and how to compute it.
Stock = tuple[str, Compute]


@dataclass(frozen=True)
class Implementation:
    """What is run for an op on one framework: the framework's own call, or our function."""

    label: str
    compute: Compute
    is_stock: bool

    def must_match(self, case: Case, caller: Caller) -> bool:
        """Whether it is held to the reference on this case. Ours always is."""
        return not self.is_stock or caller.name in case.stock

    def function(self, case: Case, caller: Caller) -> Function:
        """Return it as a function of the case's arrays, with the case's other arguments filled in."""
        return lambda **arrays: as_tuple(self.compute(caller.module, SimpleNamespace(**arrays, **case.settings)))


@dataclass(frozen=True)
class Op:
    """One op: its inputs, its reference, and how each framework computes it."""

    # The name of our function, if there is one. A slash comes before a variant's name.
    name: str
    # The first is large enough to be shared among threads, and sends many values to each place. The rest are edges.
    cases: Callable[[Inputs], Sequence[Case]]
    # Computes the right result from the arguments, with every float in float64. It uses none of our ops.
    reference: Callable[[SimpleNamespace], Array]
    # The arrays whose gradients are checked.
    gradients: tuple[str, ...] = ()
    tolerance: float = ROUNDED
    # The arrays whose rows can be shuffled together, to no effect in exact arithmetic. "result" moves with them.
    rows: tuple[str, ...] = ()
    # One of those that must stay sorted.
    sorted_by: str | None = None
    # Arrays whose values decide the result's shape.
    constants: tuple[str, ...] = ()
    # Calls our function with the arguments. It is needed unless the function takes them just as they are.
    ours: Callable[[Callable[..., Array], SimpleNamespace], Array] | None = None
    torch: Stock | None = None
    tensorflow: Stock | None = None
    jax: Stock | None = None
    numpy: Stock | None = None

    @property
    def family(self) -> str:
        """The name without its variant."""
        return self.name.partition("/")[0]

    @property
    def library(self) -> str | None:
        """Which of "ops" and "tfops" has this op, if either does."""
        module = _public_module_with(self.family)
        return None if module is None else module.__name__.rpartition(".")[2]

    def is_in(self, framework: str) -> bool:
        """Whether there is anything to audit on this framework: its own call, or our function."""
        return self._stock(framework) is not None or self.library is not None

    def implementation(self, framework: str, ours: bool = False) -> Implementation:
        """Return the framework's own call, or our function if it has none or `ours` is set."""
        if (stock := self._stock(framework)) and not ours:
            return Implementation(*stock, is_stock=True)
        module = _public_module_with(self.family)
        assert module is not None, f"samebits has no {self.family}"
        function = getattr(module, self.family)
        adapt = self.ours or (lambda op, a: op(**vars(a)))
        return Implementation(module.__name__, lambda _, a: adapt(function, a), is_stock=False)

    def _stock(self, framework: str) -> Stock | None:
        return {"torch": self.torch, "tensorflow": self.tensorflow, "jax": self.jax, "numpy": self.numpy}[framework]


def _public_module_with(function: str) -> ModuleType | None:
    # These load the native kernels, which a worker must not do before it has turned determinism on.
    from samebits import ops, tfops

    return next((module for module in (ops, tfops) if function in module.__all__), None)


def as_tuple(results: Array | Sequence[Array]) -> tuple[Array, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)
