"""The Protocol through which the audit calls a function on a framework, with NumPy's arrays going in and out."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import NamedTuple, Protocol

from samebits.arrays.adapter import Array
from samebits.kernels.codes import Buffer

# Takes a framework's arrays by name, and gives a tuple of them.
Function = Callable[..., tuple[Array, ...]]


class Outputs(NamedTuple):
    """What one call gave: the function's results, and the gradients that were asked for."""

    results: list[Buffer]
    gradients: list[Buffer]


# A function whose arguments are already on the device, so that it can be run many times.
PreparedCall = Callable[[], Outputs]


class Caller(Protocol):
    """Runs functions on one device of one framework. A caller subclasses it to inherit the defaults."""

    name: str
    module: ModuleType

    @abstractmethod
    def threads(self) -> int:
        """Return the number of threads that share an op's work."""

    def deterministic_mode(self) -> AbstractContextManager[object] | None:
        """Return a block with the framework's own deterministic mode on, or None if it has none that refuses ops."""
        return None

    def is_refusal(self, error: Exception) -> bool:
        """Whether this is how a deterministic mode declines an op."""
        return False

    def is_unsupported(self, error: Exception) -> bool:
        """Whether this is how a version or a device says that it lacks an op."""
        return isinstance(error, (NotImplementedError, AttributeError))

    @abstractmethod
    def prepare(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> PreparedCall:
        """Put the arrays on the device, and return a call of `function` on them.

        Its gradients are those of the last result, times `cotangent`, for the arrays named in `wanted`. A compiler must
        be given the values of those named in `constants`, since they decide a shape.
        """
