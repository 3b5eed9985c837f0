"""The Fourier transforms of docs/arithmetic-complex.md, as that page defines them. Arrays are [part, place, ...]."""

import math
from functools import cache

import numpy as np


@cache
def root(k, n):
    """The cosine and sine of 2 pi k / n."""
    octant, rest = divmod(8 * (k % n), n)
    angle = (n - rest if octant % 2 else rest) / n * (math.pi / 4)
    cosine = sine = 0.0
    for term in range(9, -1, -1):
        cosine = cosine * (angle * angle) + (-1) ** term / math.factorial(2 * term)
        sine = sine * (angle * angle) + (-1) ** term / math.factorial(2 * term + 1)
    c, s = cosine, sine * angle
    return [(c, s), (s, c), (0 - s, c), (0 - c, s), (0 - c, 0 - s), (0 - s, 0 - c), (s, 0 - c), (c, 0 - s)][octant]


def roots(exponents, n, like):
    """For the leading axes of `like`, in its type."""
    exponents = np.asarray(exponents)
    table = np.array([root(int(k), n) for k in exponents.flat]).T.reshape(2, *exponents.shape)
    return table.astype(like.dtype).reshape(table.shape + (1,) * (like.ndim - table.ndim))


def times(x, y):
    return np.stack([x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]])


def turned(x):
    """i x."""
    return np.stack([-x[1], x[0]])


def conjugate(x):
    return np.stack([x[0], -x[1]])


def primes_of(n):
    least = next((p for p in range(2, n + 1) if n % p == 0), None)
    return [*primes_of(n // least), least] if least else []


def butterfly(x, sign):
    r = len(x)
    if r == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if r == 4:
        even, odd, across, up = x[0] + x[2], x[1] + x[3], x[0] - x[2], sign * turned(x[1] - x[3])
        return [even + odd, across + up, even - odd, across - up]
    pairs, w, y = range(1, r // 2 + 1), roots(sign * np.arange(r), r, x[0][:, :1].ravel()), [None] * r
    y[0] = sum((x[j] + x[r - j] for j in pairs), x[0])
    for k in pairs:
        across = sum(((x[j] + x[r - j]) * w[0, j * k % r] for j in pairs), x[0])
        first, *others = ((x[j] - x[r - j]) * w[1, j * k % r] for j in pairs)
        y[k], y[r - k] = across + turned(sum(others, first)), across - turned(sum(others, first))
    return y


def in_stages(x, sign):
    n = x.shape[1]
    if n == 1:
        return x
    # The last stage takes the largest odd prime, or else a 2 that no 4 has taken.
    r = primes_of(n)[0] if n & (n - 1) else 4 if n.bit_length() % 2 else 2
    y = in_stages(x.reshape(2, n // r, r, *x.shape[2:]), sign)
    z = times(y, roots(sign * np.outer(range(n // r), range(r)), n, y))
    z[:, 0], z[:, :, 0] = y[:, 0], y[:, :, 0]
    return np.concatenate(butterfly([z[:, :, j] for j in range(r)], sign), 1)


def in_halves(x, sign, scale):
    n, factors = x.shape[1], [1, 1]
    for prime in primes_of(n):
        factors[factors.index(min(factors))] *= prime
    a, b = sorted(factors)
    y = transform(x.reshape(2, a, b, *x.shape[2:]), sign)
    y = times(y, roots(sign * np.outer(range(a), range(b)), n, y))
    return transform(y.swapaxes(1, 2), sign, scale).reshape(x.shape)


def by_chirps(x, sign, scale):
    n, squares = x.shape[1], np.arange(x.shape[1]) ** 2
    m = next(m for m in range(2 * n - 1, 4 * n) if len(f"{m:b}".rstrip("0")) <= 3)
    padded, wrapped = np.zeros((2, m, *x.shape[2:]), x.dtype), np.zeros((2, m, *[1] * (x.ndim - 2)))
    padded[:, :n] = times(x, roots(sign * squares, 2 * n, x))
    wrapped[:, np.arange(n)] = wrapped[:, -np.arange(n)] = roots(-sign * squares, 2 * n, wrapped)
    product = times(transform(padded, -1), transform(wrapped, -1, 1 / m).astype(x.dtype))
    return times(transform(product, 1, scale)[:, :n], roots(sign * squares, 2 * n, x))


def transform(x, sign, scale=1):
    if max(primes_of(x.shape[1]), default=1) > 127:
        return by_chirps(x, sign, scale)
    return in_halves(x, sign, scale) if x.shape[1] > 4096 else in_stages(x, sign) * x.dtype.type(scale)


def untangled(z, sign):
    half, mirror = z.shape[1] - 1, conjugate(z[:, ::-1])
    return (z + mirror) + times(z - mirror, sign * turned(roots(sign * np.arange(half + 1), 2 * half, z)))


def from_real(x, scale=1):
    """`x` has no axis of parts."""
    if len(x) % 2:
        y = transform(np.stack([x, np.zeros_like(x)]), -1, scale)[:, : len(x) // 2 + 1]
        y[1, 0] = 0
        return y
    z = transform(np.stack([x[::2], x[1::2]]), -1, scale / 2)
    return untangled(np.concatenate([z, z[:, :1]], 1), -1)


def to_real(x, n, scale=1):
    x = x.copy()
    x[1, [0] if n % 2 else [0, -1]] = 0
    if n % 2:
        return transform(np.concatenate([x, conjugate(x[:, :0:-1])], 1), 1, scale)[0]
    return transform(untangled(x, 1)[:, :-1], 1, scale).swapaxes(0, 1).reshape(n, *x.shape[2:])
