"""The libraries whose randomness the seeds of Python and NumPy do not reach.

To add one, add a record: to `LIBRARIES` if it keeps a global generator, or to `SELF_SEEDING_CALLS` if each call asks
the system. A generator that starts from a constant, as C's `rand` and OpenCV's do, repeats already and must be left
out, or users' numbers would change.
"""

import sys
from collections.abc import Callable
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

from samebits.base.patches import unpatched
from samebits.base.user_line import is_users_file
from samebits.determinism import numba_generators


class Library(NamedTuple):
    """A library's own global generator. Traces name it after its module."""

    # The module whose import brings it in, and the path from there to the user's own function for seeding it.
    module: str
    function: str | None
    # What a report tells the user to do.
    advice: str
    # The bits of a seed that it takes.
    bits: int = 32
    # The paths to functions that draw from it unless they get a `seed`. They give a report its line.
    draws: tuple[str, ...] = ()
    # Where `function` does not take just the seed, or there is none: how to seed it, and how to read its state.
    seed: Callable[[ModuleType, int], object] | None = None
    state: Callable[[ModuleType], object] | None = None
    # Whether each thread has its own.
    is_per_thread: bool = False

    def find(self, path: str) -> tuple[Any, str]:
        """The module or class that holds the function at `path`, and the function's name."""
        *owners, name = path.split(".")
        return reduce(getattr, owners, sys.modules[self.module]), name


LIBRARIES = (
    Library(
        "numba",
        None,
        "Call np.random.seed, or random.seed, inside a jitted function, in each thread or prange iteration that draws. "
        "Called from plain Python, neither reaches numba's generators.",
        bits=128,
        seed=numba_generators.seed,
        state=numba_generators.state,
        is_per_thread=True,
    ),
    Library(
        "polars",
        "set_random_seed",
        "Pass seed= to the call, or call pl.set_random_seed first. NumPy's seed does not reach polars.",
        bits=64,
        draws=(
            *("DataFrame.sample", "Series.sample", "Series.shuffle", "Expr.sample", "Expr.shuffle"),
            "expr.list.ExprListNameSpace.sample",
        ),
    ),
    Library("mlx.core", "random.seed", "Pass key= to the call, or call mlx.core.random.seed first.", bits=64),
    Library(
        "networkit",
        "setSeed",
        "Call networkit.setSeed first.",
        seed=lambda networkit, number: unpatched(networkit.setSeed)(number, useThreadId=True),
    ),
)
BY_MODULE = {library.module: library for library in LIBRARIES}


class SelfSeedingCalls(NamedTuple):
    """A library's functions that make a generator from the system's entropy unless an argument gives them a seed."""

    module: str
    # A shell pattern for their names. Those that lack the parameter are passed over.
    names: str
    parameter: str = "seed"
    # The parameter's value that means no seed.
    default: str | None = None


SELF_SEEDING_CALLS = (
    SelfSeedingCalls("pyarrow.compute", "random", "initializer", "system"),
    SelfSeedingCalls("rustworkx", "*random*"),
    SelfSeedingCalls("rustworkx", "*barabasi_albert*"),
)


def is_namesake(module: ModuleType) -> bool:
    """Whether this is no library, but a single file of the user's that has the same name."""
    file = getattr(module, "__file__", None) or ""
    return not hasattr(module, "__path__") and file.endswith(".py") and is_users_file(file)
