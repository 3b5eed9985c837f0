"""docs/arithmetic-linalg.md once more, slowly, on one NumPy matrix at a time and with no blocking but the page's."""

import math

import numpy as np

from samebits.kernels.portable.evaluation import fused_multiply_add
from samebits.kernels.portable.reference import exact_sum, product

TINY = 2.0**-200


def fma(a, b, c):
    return fused_multiply_add(*np.broadcast_arrays(a, b, c))


def solve_triangular(a, b, upper, unit):
    if upper:
        return solve_triangular(a[::-1, ::-1], b[::-1], False, unit)[::-1]
    x = b.copy()
    for k in range(len(a)):
        x[k] /= 1 if unit else a[k, k]
        x[k + 1 :] = fma(-a[k + 1 :, k, None], x[k], x[k + 1 :])
    return x


def cholesky(a):
    a = a.copy()
    for k in range(len(a)):
        a[k, k] = np.sqrt(a[k, k])
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] = fma(-a[k + 1 :, k, None], a[k + 1 :, k], a[k + 1 :, k + 1 :])
    return np.tril(a)


def lu_factor(a):
    a, pivots = a.copy(), []
    for k in range(min(a.shape)):
        pivot = k + abs(a[k:, k]).argmax()
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k] or 1
        a[k + 1 :, k + 1 :] = fma(-a[k + 1 :, k, None], a[k, k + 1 :], a[k + 1 :, k + 1 :])
        pivots.append(pivot + 1)
    return a, np.int32(pivots)


def solve(a, b):
    (lu, pivots), b = lu_factor(a), b.copy()
    for k, pivot in enumerate(pivots - 1):
        b[[k, pivot]] = b[[pivot, k]]
    return solve_triangular(lu, solve_triangular(lu, b, False, True), True, False)


def det(a):
    lu, pivots = lu_factor(a.T)
    return a.dtype.type(math.prod(float(lu[k, k]) * (1 if pivots[k] == k + 1 else -1) for k in range(len(a))))


def binade(x):
    return x.dtype.type(2.0 ** (math.frexp(max(abs(x).max(), np.finfo(x.dtype).tiny))[1] - 1))


def reflection(x):
    """What becomes of the head of `x`, then v and tau."""
    unit = binade(x)
    z = x / unit
    squares, head, z[0] = exact_sum(z[1:] * z[1:]), z[0], 1
    if squares == 0:
        return x[0], z, x.dtype.type(0)
    length = np.copysign(np.sqrt(fma(head, head, squares)), head)
    z[1:] /= head + length
    return -length * unit, z, (head + length) / length


def _panels(a):
    """Factor `a` in place, and return each panel's first column, V and T."""
    panels = []
    for start in range(0, min(a.shape), 32):
        end = min(start + 32, *a.shape)
        panel = a[start:, start:end]
        vectors, triangle = np.zeros_like(panel), np.zeros((end - start, end - start), a.dtype)
        for j in range(end - start):
            panel[j, j], vectors[j:, j], tau = reflection(panel[j:, j])
            v, rest, triangle[j, j] = vectors[j:, j, None], panel[j:, j + 1 :], 0 - tau
            rest[:] = fma(v, product(v.T, rest) * triangle[j, j], rest)
        overlaps = product(vectors.T, vectors)
        for j in range(end - start):
            triangle[:j, j, None] = product(triangle[:j, :j], overlaps[:j, j, None]) * triangle[j, j]
        a[start:, end:] += product(vectors, product(triangle.T, product(vectors.T, a[start:, end:])))
        panels.append((start, vectors, triangle))
    return panels


def qr(a):
    r, q = a.copy(), np.eye(len(a), min(a.shape), dtype=a.dtype)
    for start, vectors, triangle in reversed(_panels(r)):
        q[start:, start:] += product(vectors, product(triangle, product(vectors.T, q[start:, start:])))
    return q, np.triu(r[: min(a.shape)])


def dot(v, x):
    """Of a vector with each column of a matrix."""
    chains, done = np.zeros((32, x.shape[1]), x.dtype), 0
    for count, halvings in ((32, 2), (8, 3), (1, 0)):
        while done + count <= len(v):
            chains = fma(v[done : done + count, None], x[done : done + count], chains)
            done += count
        for _ in range(halvings):
            chains = np.add(*np.split(chains, 2))
    return chains[0]


def _reflect(x, v, tau):
    if tau:
        x[:] = fma(v[:, None], -tau * (x[0] + dot(v[1:], x[1:])), x)


def _multiply_out(reflections, rows, columns, dtype):
    q = np.eye(rows, columns, dtype=dtype)
    for v, tau in reversed(reflections):
        _reflect(q[rows - len(v) :, rows - len(v) :], v, tau)
    return q


def householder_product(a, taus):
    reflections = [(np.insert(a[k + 1 :, k], 0, 1), tau) for k, tau in enumerate(taus)]
    return _multiply_out(reflections, *a.shape, a.dtype)


def _rotation(x, z):
    scale = 2.0**600 if x * x + z * z < 2.0**-900 else 1.0
    x, z = x * scale, z * scale
    length = math.sqrt(x * x + z * z)
    return (x / length, z / length, length / scale) if length else (1.0, 0.0, 0.0)


def _turn(vectors, i, j, c, s):
    c, s, x, y = vectors.dtype.type(c), vectors.dtype.type(s), vectors[:, i], vectors[:, j]
    vectors[:, i], vectors[:, j] = fma(c, x, s * y), fma(c, y, -s * x)


def _shift(a, b, c):
    half = (a - c) / 2
    return c - b * b / (half + math.copysign(math.sqrt(half * half + b * b), half))


def _blocks(d, e, rounding):
    high = len(d) - 1
    while high:
        low = high
        while low and abs(e[low - 1]) > rounding * (abs(d[low - 1]) + abs(d[low])) + TINY:
            low -= 1
        if low:
            e[low - 1] = 0.0
        if low == high:
            high -= 1
        else:
            yield low, high


def _arrange(d, pick, *matrices):
    """The last of the matrices decides the signs."""
    for j in range(len(d)):
        k = j + pick(d[j:])
        d[j], d[k] = d[k], d[j]
        column = matrices[-1][:, k]
        sign = -1 if column[abs(column).argmax()] < 0 else 1
        for x in matrices:
            x[:, [j, k]] = x[:, [k, j]]
            x[:, j] *= sign


def eigh(a):
    unit, size, reflections, e = binade(np.tril(a)), len(a), [], []
    a = a / unit
    for k in range(size - 1):
        head, v, tau = reflection(a[k + 1 :, k])
        rest, w = a[k + 1 :, k + 1 :], np.zeros_like(v)
        reflections.append((v, tau))
        e.append(float(head))
        if tau:
            for j in range(len(v)):
                w[j] = tau * (w[j] + dot(v[j:], rest[j:, j, None])[0])
                w[j + 1 :] = fma(rest[j + 1 :, j], v[j], w[j + 1 :])
            w = fma(v, -tau / 2 * dot(w, v[:, None]), w)
            rest[:] = fma(w[:, None], -v, fma(v[:, None], -w, rest))
    d, vectors = a.diagonal().tolist(), _multiply_out(reflections, size, size, a.dtype)
    for low, high in _blocks(d, e, float(np.finfo(a.dtype).eps) / 2):
        x, z = d[low] - _shift(d[high - 1], e[high - 1], d[high]), e[low]
        for k in range(low, high):
            c, s, length = _rotation(x, z)
            if k > low:
                e[k - 1] = length
            g = s * (d[k + 1] - d[k]) + 2 * c * e[k]
            d[k], d[k + 1], e[k] = d[k] + s * g, d[k + 1] - s * g, c * g - e[k]
            if k + 1 < high:
                x, z, e[k + 1] = e[k], s * e[k + 1], c * e[k + 1]
            _turn(vectors, k, k + 1, c, s)
    _arrange(d, np.argmin, vectors)
    return (np.array(d) * float(unit)).astype(a.dtype), vectors


def _bidiagonalize(a):
    left, right, d, e = [], [], [], []
    for k in range(len(a)):
        head, v, tau = reflection(a[k:, k])
        _reflect(a[k:, k + 1 :], v, tau)
        left.append((v, tau))
        d.append(float(head))
        if k + 1 < len(a):
            head, v, tau = reflection(a[k, k + 1 :])
            right.append((v, tau))
            e.append(float(head))
            rest = a[k + 1 :, k + 1 :]
            w = rest[:, 0].copy()
            for j in range(1, len(v)):
                w = fma(rest[:, j], v[j], w)
            rest[:] = fma(w[:, None], -tau * v, rest) if tau else rest
    return d, e, *(_multiply_out(each, *a.shape, a.dtype) for each in (left, right))


def _sweep_bidiagonal(d, e, low, high, u, v):
    above, corner, last = e[high - 2] if high - 1 > low else 0.0, d[high - 1], e[high - 1]
    x = d[low] * d[low] - _shift(corner * corner + above * above, corner * last, d[high] * d[high] + last * last)
    z = d[low] * e[low]
    for k in range(low, high):
        c, s, length = _rotation(x, z)
        if k > low:
            e[k - 1] = length
        _turn(v, k, k + 1, c, s)
        p, q = c * e[k] - s * d[k], c * d[k + 1]
        c, s, d[k] = _rotation(c * d[k] + s * e[k], s * d[k + 1])
        d[k + 1], e[k] = c * q - s * p, c * p + s * q
        if k + 1 < high:
            x, z, e[k + 1] = e[k], s * e[k + 1], c * e[k + 1]
        _turn(u, k, k + 1, c, s)


def _square_svd(a):
    unit, rounding = binade(a), float(np.finfo(a.dtype).eps) / 2
    d, e, u, v = _bidiagonalize(a / unit)
    for low, high in _blocks(d, e, rounding):
        if not (negligible := [k for k in range(low, high) if abs(d[k]) <= rounding * abs(e[k]) + TINY]):
            _sweep_bidiagonal(d, e, low, high, u, v)
            continue
        k = negligible[-1]
        z, d[k], e[k] = e[k], 0.0, 0.0
        for i in range(k + 1, high + 1):
            c, s, d[i] = _rotation(d[i], z)
            if i < high:
                z, e[i] = -s * e[i], c * e[i]
            _turn(u, i, k, c, s)
    u[:, np.array(d) < 0] *= -1
    d = list(map(abs, d))
    _arrange(d, np.argmax, u, v)
    return u, (np.array(d) * float(unit)).astype(a.dtype), v.T


def svd(a):
    rows, columns = a.shape
    if rows < columns:
        return tuple(x.T for x in svd(a.T)[::-1])
    if rows == columns:
        return _square_svd(a)
    r, u = a.copy(), np.zeros_like(a)
    panels = _panels(r)
    u[:columns], values, vt = _square_svd(np.triu(r[:columns]))
    for start, vectors, triangle in reversed(panels):
        u[start:] += product(vectors, product(triangle, product(vectors.T, u[start:])))
    return u, values, vt
