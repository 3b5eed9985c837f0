// Eigenvalues of symmetric matrices, and singular values: reflections leave two diagonals, and the implicit QR
// iteration clears one of them. That iteration runs in double for both types. Vectors that are not wanted have no rows.
#pragma once

#include "dense/factor_reflections.hpp"

namespace samebits::factor {
namespace {

enum Outcome { converged, not_finite, not_converged };

// Next to a greatest element of about 1, less than this counts as zero. Its fourth power does not underflow.
constexpr double tiny = 0x1p-200;
template <class T> constexpr double epsilon = 1.0 / double(1ull << (Format<T>::digits - 1));
constexpr Index most_sweeps_per_value = 60;

// It turns (x, z) into (length, 0).
struct Rotation {
    double c, s, length;

    Rotation(double x, double z) {
        const bool is_small = x * x + z * z < 0x1p-900;
        if (is_small) x *= 0x1p600, z *= 0x1p600;
        length = root(x * x + z * z);
        c = length == 0 ? 1 : x / length, s = length == 0 ? 0 : z / length;
        if (is_small) length *= 0x1p-600;
    }

    template <class T> void turn(Matrix<T> vectors, Index first, Index second) const {
        T* __restrict x = vectors.at(0, first);
        T* __restrict y = vectors.at(0, second);
        const T cosine = T(c), sine = T(s);
        for (Index i = 0; i < vectors.rows; ++i) {
            const T old = x[i];
            x[i] = fused(cosine, old, sine * y[i]), y[i] = fused(cosine, y[i], -sine * old);
        }
    }
};

// Wilkinson's shift: the eigenvalue of [[a, b], [b, c]] that is nearer to c.
inline double shift(double a, double b, double c) {
    const double half = (a - c) / 2;
    return c - b * b / (half + with_sign_of(root(half * half + b * b), half));
}

// Calls sweep(low, high) on the last block in which no element of `e` is negligible, until there is none.
template <class T, class Sweep> Outcome iterate(const double* d, double* e, Index size, Sweep sweep) {
    Index sweeps = 0;
    for (Index high = size - 1; high > 0;) {
        Index low = high;
        while (low && magnitude(e[low - 1]) > epsilon<T> / 2 * (magnitude(d[low - 1]) + magnitude(d[low])) + tiny)
            --low;
        if (low) e[low - 1] = 0;
        if (low == high) --high;
        else if (++sweeps > most_sweeps_per_value * size) return not_converged;
        else sweep(low, high);
    }
    return converged;
}

template <class T> void sweep_tridiagonal(double* d, double* e, Index low, Index high, Matrix<T> vectors) {
    double x = d[low] - shift(d[high - 1], e[high - 1], d[high]), z = e[low];
    for (Index k = low; k < high; ++k) {
        const Rotation r(x, z);
        if (k > low) e[k - 1] = r.length;
        const double g = r.s * (d[k + 1] - d[k]) + 2 * r.c * e[k];
        d[k] += r.s * g, d[k + 1] -= r.s * g;
        x = e[k] = r.c * g - e[k];
        if (k + 1 < high) z = r.s * e[k + 1], e[k + 1] *= r.c;
        r.turn(vectors, k, k + 1);
    }
}

// Makes row k zero, whose diagonal element is negligible, and so splits the block.
template <class T> void clear_row(double* d, double* e, Index k, Index high, Matrix<T> u) {
    double z = e[k];
    d[k] = e[k] = 0;
    for (Index i = k + 1; i <= high; ++i) {
        const Rotation r(d[i], z);
        d[i] = r.length;
        if (i < high) z = -r.s * e[i], e[i] *= r.c;
        r.turn(u, i, k);
    }
}

template <class T> void sweep_bidiagonal(double* d, double* e, Index low, Index high, Matrix<T> u, Matrix<T> v) {
    for (Index k = high - 1; k >= low; --k)
        if (magnitude(d[k]) <= epsilon<T> / 2 * magnitude(e[k]) + tiny) return clear_row(d, e, k, high, u);
    const double above = high - 1 > low ? e[high - 2] : 0, corner = d[high - 1], last = e[high - 1];
    double x = d[low] * d[low] - shift(corner * corner + above * above, corner * last, d[high] * d[high] + last * last);
    double z = d[low] * e[low];
    for (Index k = low; k < high; ++k) {
        const Rotation right(x, z);
        if (k > low) e[k - 1] = right.length;
        const Rotation left(right.c * d[k] + right.s * e[k], right.s * d[k + 1]);
        const double upper = right.c * e[k] - right.s * d[k], lower = right.c * d[k + 1];
        d[k] = left.length, d[k + 1] = left.c * lower - left.s * upper;
        x = e[k] = left.c * upper + left.s * lower;
        if (k + 1 < high) z = left.s * e[k + 1], e[k + 1] *= left.c;
        right.turn(v, k, k + 1), left.turn(u, k, k + 1);
    }
}

// Divides a matrix, or its lower triangle, by the binade of its greatest element, and returns that.
template <class T> T normalize(Matrix<T> a, bool is_lower) {
    T unit = 0;
    for (Index j = 0; j < a.columns; ++j)
        unit = larger(unit, binade(a.at(is_lower ? j : 0, j), is_lower ? a.rows - j : a.rows));
    for (Index j = 0; j < a.columns; ++j) divide(a.at(is_lower ? j : 0, j), unit, is_lower ? a.rows - j : a.rows);
    return unit;
}

template <class T> Outcome fill_with_nan(T* values, Index size, Matrix<T> u, Matrix<T> v) {
    const T nan = bit_cast<T>(nan_bits<T>);
    for (Index j = 0; j < size; ++j) {
        values[j] = nan;
        for (Index i = 0; i < u.rows; ++i) u(i, j) = v(i, j) = nan;
    }
    return not_finite;
}

// The product of reflections that leave the first row alone, of which column k has one from row k + 1 down.
template <class T> void multiply_out(Matrix<T> q, Matrix<T> reflections, const T* taus, int threads) {
    for (Index i = 0; i < q.rows; ++i) q(i, 0) = q(0, i) = i == 0;
    if (q.rows) reflect_all(q.from(1, 1), reflections.from(1, 0), taus, q.rows - 1, Product::alone, threads);
}

// Sorts the values by selection, and their vectors with them. Then each column of `v` gets its sign, and `u` follows.
template <class T> void arrange(double* d, Index size, bool is_descending, Matrix<T> u, Matrix<T> v) {
    for (Index j = 0; j < size; ++j) {
        Index next = j;
        for (Index k = j + 1; k < size; ++k)
            if (is_descending ? d[k] > d[next] : d[k] < d[next]) next = k;
        exchange(d[j], d[next]);
        for (Index i = 0; i < u.rows; ++i) exchange(u(i, j), u(i, next));
        for (Index i = 0; i < v.rows; ++i) exchange(v(i, j), v(i, next));
        if (v.rows && v(greatest(v.at(0, j), v.rows), j) < 0)
            multiply(u.at(0, j), T(-1), u.rows), multiply(v.at(0, j), T(-1), v.rows);
    }
}

template <class T> Outcome eigen(Matrix<T> a, T* values, Matrix<T> vectors, int threads) {
    const Index size = a.rows;
    const T unit = normalize(a, true);
    if (unit - unit != 0) return fill_with_nan(values, size, vectors, vectors);
    const Workspace<T> columns(3 * size);
    const Workspace<double> diagonals(2 * size);
    T* taus = columns.data;
    double *d = diagonals.data, *e = d + size;
    tridiagonalize(a, taus, taus + size, taus + 2 * size);
    multiply_out(vectors, a, taus, threads);
    for (Index k = 0; k < size; ++k) d[k] = a(k, k), e[k] = k + 1 < size ? a(k + 1, k) : 0;
    auto outcome = iterate<T>(d, e, size, [&](Index low, Index high) { sweep_tridiagonal(d, e, low, high, vectors); });
    arrange(d, size, false, vectors.block(0, 0, 0, size), vectors);
    for (Index k = 0; k < size; ++k) values[k] = T(d[k] * unit);
    return outcome;
}

template <class T> Outcome singular(Matrix<T> a, T* values, Matrix<T> u, Matrix<T> v, int threads) {
    const Index size = a.rows;
    const T unit = normalize(a, false);
    if (unit - unit != 0) return fill_with_nan(values, size, u, v);
    const Workspace<T> columns((3 + size) * size);
    const Workspace<double> diagonals(2 * size);
    T *left_taus = columns.data, *right_taus = left_taus + size;
    const Matrix<T> right{columns.data + 3 * size, size, size, 1, size};
    double *d = diagonals.data, *e = d + size;
    bidiagonalize(a, left_taus, right, right_taus, right_taus + size);
    if (u.rows) reflect_all(u, a, left_taus, size, Product::alone, threads);
    multiply_out(v, right, right_taus, threads);
    for (Index k = 0; k < size; ++k) d[k] = a(k, k), e[k] = k + 1 < size ? right(k + 1, k) : 0;
    auto outcome = iterate<T>(d, e, size, [&](Index low, Index high) { sweep_bidiagonal(d, e, low, high, u, v); });
    for (Index k = 0; k < size; ++k) {
        if (d[k] < 0) multiply(u.at(0, k), T(-1), u.rows);
        d[k] = magnitude(d[k]);
    }
    arrange(d, size, true, u, v);
    for (Index k = 0; k < size; ++k) values[k] = T(d[k] * unit);
    return outcome;
}

}  // namespace
}  // namespace samebits::factor
