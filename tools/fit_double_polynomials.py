"""Fits the polynomials of the float64 formulas, and prints them as `formulas/doubles/coefficients.py` has them."""

import functools
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp
from fit_polynomials import Fit, odd, relative

# A quarter of the relative error of one rounding. Each polynomial gets as many coefficients as this needs.
TOLERANCE = 2.0**-55
MOST, POINTS = 40, 120


def on_ratio(function: Callable[[Any], Any], middle: float, low: float, high: float) -> Fit:
    """A function of x, as a polynomial of (x - middle) / (x + middle)."""
    ends = (1 - 2 * middle / (x + middle) for x in (low, high))
    return relative(lambda t: function(middle * (1 + t) / (1 - t)), *ends, 0)


def erfcx(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x)


def erfinv_ratio(w: Any) -> Any:
    """erfinv(x) / x, where w = -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    if w < 6:
        return mp.erfinv(x) / x
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, mp.sqrt(w), tol=1e-60) / x


def erfinv_tail(middle: float, low: float, high: float) -> Fit:
    """That ratio over the root of w, as a polynomial of log(w) - middle."""
    ends = (mp.log(w) - middle for w in (low, high))
    return relative(lambda v: erfinv_ratio(mp.exp(v + middle)) / mp.exp((v + middle) / 2), *ends, 0)


def atanh_rest(s: Any) -> Any:
    return 2 * (mp.atanh(s**0.5) / s**0.5 - 1) / s


def absolute(function: Callable[[Any], Any], low: float, high: float) -> Fit:
    return Fit(function, lambda x: 0.25, low, high, 0)


def waves(name: str, wave: Callable[[Any], Any], start: float) -> dict[str, Fit]:
    """a and b in wave(x) = (a - b i) exp(x i), from `start` on."""
    amplitude = functools.cache(lambda x: wave(x) * mp.expj(-x))
    parts = {f"{name}_COS": lambda x: amplitude(x).real, f"{name}_SIN": lambda x: -amplitude(x).imag}
    return {key: on_ratio(part, 8, start, mp.inf)._replace(weight=lambda t: 0.25) for key, part in parts.items()}


def bessel_fits(n: int) -> dict[str, Fit]:
    """Those of order n. Near 0 they are polynomials of x**2, without the factor x**n, the logarithm and the pole."""

    def near(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda s: function(s**0.5) / s ** (n / 2)

    return {
        f"I{n}": relative(near(lambda x: mp.besseli(n, x)), 0, 64, 0),
        f"I{n}_FAR": on_ratio(lambda x: mp.besseli(n, x) * mp.exp(-x) * x**0.5, 16, 8, mp.inf),
        f"K{n}": absolute(near(lambda x: mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x), 0, 1),
        f"K{n}_FAR": on_ratio(lambda x: mp.besselk(n, x) * mp.exp(x) * x**0.5, 4, 1, mp.inf),
        f"J{n}": absolute(near(lambda x: mp.besselj(n, x)), 0, 9),
        f"Y{n}": absolute(near(lambda x: mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)), 0, 9),
        **waves(f"H{n}", lambda x: mp.hankel1(n, x) * x**0.5, 3),
    }


def airy(phase: Any, sign: int) -> Any:
    """Ai - Bi i at the x of this sign whose phase is 2/3 |x|**1.5, times the fourth root of |x|."""
    size = mp.cbrt(1.5 * phase) ** 2
    return mp.mpc(mp.airyai(sign * size), -mp.airybi(sign * size)) * size**0.25


FITS = {
    "EXP": Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), -0.3467, 0.3467, 0),
    "EXPM1": Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: 2 * r**2 / mp.expm1(r), -0.3467, 0.3467, 0),
    "EXP2": Fit(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, 0),
    "LOG": Fit(atanh_rest, lambda s: s / 2, 0, 0.02944, 0),
    "SIN": odd(mp.sin, 0.786, 0),
    "COS": Fit(lambda s: (mp.cos(s**0.5) - 1) / s, lambda s: s / mp.cos(s**0.5), 0, 0.618, 0),
    "ASIN": odd(mp.asin, 0.5, 0),
    "ATAN": odd(mp.atan, 1, 0),
    "ERF": Fit(lambda a: -mp.log(mp.erfc(a)) / a - 1, lambda a: a * (mp.erfc(a) + 1e-16) / mp.erf(a), 0, 6, 0),
    "ERFCX": on_ratio(lambda x: erfcx(x) * (1 + 2 * x) - 1, 4, 0, mp.inf)._replace(weight=lambda t: 1),
    "ERFINV": relative(lambda w: erfinv_ratio(w + 3), -3, 3, 0),
    "ERFINV_FAR": erfinv_tail(2.75, 6, 40),
    "ERFINV_FARTHEST": erfinv_tail(5, 40, 745),
    "LGAMMA": on_ratio(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)), 2, 0.5, 9),
    "DIGAMMA": on_ratio(lambda x: mp.digamma(x) / (x - mp.findroot(mp.digamma, 1.46)), 3, 1, 9),
    **bessel_fits(0),
    **bessel_fits(1),
    "AIRY": Fit(mp.airyai, lambda x: 1, -2.5, 2, 0),
    "AIRY_FAR": on_ratio(lambda phase: airy(phase, 1).real * mp.exp(phase), 5, 1.88, mp.inf),
    **waves("AIRY", lambda phase: airy(phase, -1), 2.63),
}


def rounded_solution(gram: list[list[Any]], moments: list[Any], count: int) -> list[float]:
    """The least-squares coefficients. Each is rounded in turn from the lowest power up, and the rest make up for it."""
    rows = [[*gram[i][:count], moments[i]] for i in range(count)]
    for i in reversed(range(count)):
        for row in rows[:i]:
            factor = row[i] / rows[i][i]
            row[:] = [x - factor * y for x, y in zip(row, rows[i], strict=True)]
    found: list[float] = []
    for i, row in enumerate(rows):
        found.append(float((row[-1] - mp.fdot(row[:i], found)) / row[i]))
    return found[::-1]


def solve(fit: Fit) -> list[float]:
    """The coefficients from the highest power down. Least squares at Chebyshev's points are close to the best."""
    with mp.workdps(50):
        points = [fit.low + (fit.high - fit.low) * mp.cospi((k + 0.5) / POINTS / 2) ** 2 for k in range(POINTS)]
        targets, weights = [fit.target(x) for x in points], [fit.weight(x) for x in points]
    with mp.workdps(150):
        terms, sums, moments = [mp.mpf(w) ** 2 for w in weights], [], []
        for _ in range(2 * MOST):
            sums.append(mp.fsum(terms))
            moments.append(mp.fdot(terms, targets))
            terms = [term * x for term, x in zip(terms, points, strict=True)]
        for count in range(1, MOST):
            found = rounded_solution([sums[i:] for i in range(count)], moments, count)
            # The constant term's own rounding cannot be made up for.
            slack = abs(found[-1]) * 2.0**-53 if fit.weight(points[0]) * targets[0] > 0.999 else 0
            errors = ((mp.polyval(found, x) - y, w) for x, y, w in zip(points, targets, weights, strict=True))
            if all((abs(error) - slack / 2) * abs(w) < TOLERANCE for error, w in errors):
                return found
    raise ArithmeticError("no polynomial is close enough")


if __name__ == "__main__":
    for name in sys.argv[1:] or FITS:
        lines = textwrap.wrap(" ".join(map(repr, solve(FITS[name]))), 116, break_on_hyphens=False)
        print(f'{name} = numbers("""', *(f"    {line}" for line in lines), '""")', sep="\n", flush=True)
