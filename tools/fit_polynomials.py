"""Fits the polynomials of portable mode's formulas: `python tools/fit_polynomials.py exp log` prints two of them."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np


class Fit(NamedTuple):
    """A polynomial with `count` coefficients that is near `target`. An error in it counts `weight` times."""

    target: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    low: float
    high: float
    count: int


def odd(function: Callable[[Any], Any], end: float, count: int) -> Fit:
    """P in function(x) = x + x**3 * P(x**2)."""
    return Fit(lambda s: (function(s**0.5) / s**0.5 - 1) / s, lambda s: s**1.5 / function(s**0.5), 0, end**2, count)


def relative(function: Callable[[Any], Any], low: float, high: float, count: int) -> Fit:
    return Fit(function, lambda x: 1 / function(x), low, high, count)


def tail(a: Any) -> Any:
    """The normal distribution's mass beyond a, without its factor exp(-a**2 / 2)."""
    return mp.ncdf(-a) * mp.exp(a**2 / 2)


def erfinv_ratio(w: Any) -> Any:
    """erfinv(x) / x, where w = -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


FITS = {
    "exp": Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), -0.3467, 0.3467, 5),
    "exp2": Fit(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, 6),
    "log": Fit(lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f), -0.293, 0.4143, 9),
    "tanh": odd(mp.tanh, 0.625, 5),
    "sin": odd(mp.sin, 0.8, 3),
    "cos": Fit(lambda s: (mp.cos(s**0.5) - 1) / s, lambda s: s / mp.cos(s**0.5), 0, 0.64, 4),
    "tan": odd(mp.tan, 0.8, 7),
    "asin": odd(mp.asin, 0.5, 5),
    "atan": odd(mp.atan, 1, 9),
    "expm1": Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / abs(mp.expm1(r)), -0.3467, 0.3467, 5),
    "log1p": Fit(lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f), 0, 1, 9),
    "erf": Fit(lambda a: -mp.log(mp.erfc(a)) / a - 1, lambda a: a * (mp.erfc(a) + 1e-7) / mp.erf(a), 0, 4, 9),
    "erfc": relative(lambda y: tail(2 * y / (1 - y) * mp.sqrt(2)) * 4 / (1 - y), 0, 0.837, 11),
    "gelu": relative(lambda y: tail(3 * y / (1 - y)) * 3 / (1 - y), 0, 14.52 / 17.52, 10),
    "erfinv": relative(lambda w: erfinv_ratio(w + 2), -2, 2, 9),
    "erfinv_far": relative(lambda root: erfinv_ratio((root + 3) ** 2), -1, 1, 11),
}


def solve(fit: Fit) -> tuple[list[np.float32], float]:
    """The coefficients from the highest power down, and the worst weighted error.

    Each is rounded to float32 in turn, from the lowest power up, and the rest are fitted again to make up for it.
    """
    points = fit.low + (fit.high - fit.low) * (1 + np.cos(np.pi * (np.arange(400) + 0.5) / 400)) / 2
    with mp.workdps(50):
        rest, weight = (np.array([float(f(mp.mpf(x))) for x in points]) for f in (fit.target, fit.weight))
    powers, rest = np.vander(points, fit.count, increasing=True) * weight[:, None], rest * weight
    coefficients: list[np.float32] = []
    for done in range(fit.count):
        # Lawson's iteration: least squares, with ever more stress on the worst points.
        stress, free = np.ones(len(points)), powers[:, done:]
        for _ in range(200):
            best = np.linalg.lstsq(free * stress[:, None], rest * stress, rcond=None)[0]
            stress *= np.sqrt(abs(free @ best - rest))
            stress = stress / stress.max() + 1e-9
        coefficients.insert(0, np.float32(best[0]))
        rest = rest - powers[:, done] * coefficients[0]
    return coefficients, abs(rest).max()


if __name__ == "__main__":
    for name in sys.argv[1:] or FITS:
        found, error = solve(FITS[name])
        print(f"{name}: ({', '.join(map(str, found))})  # {error:.1e}")
