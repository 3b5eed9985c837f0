"""Seeded draws that are the same in every framework and release."""

import functools
from typing import SupportsInt

import numpy as np
from numpy.typing import ArrayLike

from samebits.arrays.adapter import Adapter, Array
from samebits.arrays.lookup import adapter_of
from samebits.kernels.codes import Buffer
from samebits.kernels.cpu.arithmetic import in_ieee_mode
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments
from samebits.tfops._lookup import look_up


@public
def choice(source: Array, probabilities: Array, n: int, *, seed: int) -> Array:
    """`n` draws from the first axis of `source`, with replacement. `probabilities` need not sum to 1.

    The draws depend on the seed and on the probabilities' values alone, and a larger `n` only adds more of them.

    >>> choice([10, 20, 30], [0.5, 0.0, 0.5], 5, seed=0)
    array([30, 10, 10, 10, 30])
    """
    args = TfArguments("choice", source, probabilities, n, seed)
    source, n = args.array("source", source), args.count("n", n)
    # The probabilities are read in their own framework, since the source's might narrow them.
    own = TfArguments("choice", probabilities)
    weights = own.array("probabilities", probabilities)
    own.check_ordered("probabilities", weights)
    if weights.ndim != 1 or source.ndim == 0 or weights.shape[0] != source.shape[0]:
        raise ValueError(
            f"choice: probabilities has shape {tuple(weights.shape)}, but must have one value for each row of source, "
            f"whose shape is {tuple(source.shape)}"
        )
    args.check_result_size("n", (n, *source.shape[1:]), source)
    if adapter_of(seed).is_concrete(seed):
        seed = args.static_integer("seed", seed)
    elif (seed := args.index("seed", seed)).ndim:
        raise ValueError(f"choice: seed must be one integer, but it has shape {tuple(seed.shape)}")

    positions = _positions(args.adapter, weights, n, seed)
    return args.run(look_up, source, args.index("n", positions), start=0, stop=1)


def _positions(adapter: Adapter, weights: Array, n: int, seed: int | Array) -> Array:
    """Draw the positions now, or from within the compiled program if an argument has no values until that runs."""
    given = [weights, n, seed]
    known = [x if isinstance(x, int) else adapter_of(x).dense.static_value(x) for x in given]
    pending = [x for x, value in zip(given, known, strict=True) if value is None]
    draw = functools.partial(_draw_later, known)
    if not pending and not adapter.is_compiling():
        return draw()
    try:
        return adapter.dense.on_host(draw, n, *pending)
    except NotImplementedError as error:
        raise TypeError(f"choice: probabilities, n and seed go to a function on the host; {error}") from None


def _draw_later(known: list[Array | None], *pending: Array) -> Buffer:
    """Call `_draw` with the arguments that were known, and the pending ones in place of each None."""
    found = iter(pending)
    probabilities, n, seed = (next(found) if value is None else value for value in known)
    return _draw(probabilities, n, seed)


def _draw(probabilities: ArrayLike, n: SupportsInt, seed: SupportsInt) -> Buffer:
    """Draw `n` positions with these relative probabilities.

    Users rely on these draws never changing. NumPy promises as much of PCG64's raw output.
    """
    if not 0 <= int(seed) < 2**64:
        raise ValueError(f"choice: seed is {seed}, but must be from 0 to 2**64 - 1")

    def positions() -> Buffer:
        weights = np.asarray(probabilities).astype(np.float64)
        if (bad := ~((weights >= 0) & (weights < np.inf))).any():
            at = int(bad.argmax())
            raise ValueError(f"choice: probabilities[{at}] is {weights[at]}, but must be finite and not negative")
        if not weights.any():
            raise ValueError("choice: probabilities has no value above zero, so there is nothing to draw")
        bounds = np.cumsum(weights / weights.max())
        uniform = (np.random.PCG64(int(seed)).random_raw(int(n)) >> np.uint64(11)) * 2.0**-53
        return np.asarray(np.searchsorted(bounds, uniform * bounds[-1], side="right"), np.int64)

    return in_ieee_mode(positions)
