// Householder's reflections I - tau v v', stored as LAPACK stores them: v starts with a 1, which is left out.
#pragma once

#include "dense/factor_columns.hpp"

namespace samebits::factor {
namespace {

// Replaces the head of `x` by what its reflection makes of it, and the rest by the rest of v. Returns tau. `spare`
// has room for as many elements.
template <class T> T make_reflection(T* x, Index count, T* spare) {
    // In these units, no square that matters overflows or underflows.
    const T unit = binade(x, count), head = x[0] / unit;
    for (Index i = 1; i < count; ++i) x[i] /= unit, spare[i] = x[i] * x[i];
    const T squares = exact_sum(spare + 1, count - 1);
    if (squares == 0) return 0;
    const T length = with_sign_of(root(fused(head, head, squares)), head);
    divide(x + 1, head + length, count - 1);
    x[0] = -length * unit;
    return (head + length) / length;
}

constexpr Index column_group = 8;

// Reflects every column of `x`. The head of `v` is not read.
template <class T> void reflect(Matrix<T> x, const T* v, T tau) {
    if (tau == 0) return;
    // The columns of a group take each step together, which hides the wait for a dot product.
    for (Index first = 0; first < x.columns; first += column_group) {
        const Index width = smaller(column_group, x.columns - first);
        T factors[column_group];
        for (Index j = 0; j < width; ++j)
            factors[j] = -tau * (x(0, first + j) + dot(v + 1, x.at(1, first + j), x.rows - 1));
        for (Index j = 0; j < width; ++j) {
            x(0, first + j) += factors[j];
            add_multiple(x.at(1, first + j), v + 1, factors[j], x.rows - 1);
        }
    }
}

enum class Product {
    // Q x, where Q is the product of the reflections from the first to the last.
    plain,
    transposed,
    // The first columns of Q, whatever `x` holds.
    alone,
};

// The reflections are the first `count` columns of `a`, each from the diagonal down.
template <class T> void reflect_all(Matrix<T> x, Matrix<T> a, const T* taus, Index count, Product kind, int threads) {
    in_tasks(ceil_div(x.columns, column_group), 4 * x.rows * x.columns * count, threads, [&](Index task) {
        const Index first = task * column_group, last = smaller(first + column_group, x.columns);
        if (kind == Product::alone)
            for (Index j = first; j < last; ++j)
                for (Index i = 0; i < x.rows; ++i) x(i, j) = i == j;
        for (Index step = 0; step < count; ++step) {
            const Index k = kind == Product::transposed ? step : count - 1 - step;
            // Reflection k would meet nothing but zeros in the identity's earlier columns.
            const Index begin = kind == Product::alone ? larger(first, k) : first;
            if (begin < last) reflect(x.block(k, begin, x.rows - k, last - begin), a.at(k, k), taus[k]);
        }
    });
}

// The product of `v` with each column of `x`, as the matrix product of portable mode has it.
template <class T> void multiply_columns(T* products, const T* v, Matrix<T> x, T* spare) {
    constexpr Index chain_length = 8192;
    const Index count = ceil_div(x.rows, chain_length);
    for (Index first = 0; first < x.columns; first += column_group) {
        const Index width = smaller(column_group, x.columns - first);
        const T* columns[column_group];
        for (Index j = 0; j < column_group; ++j) columns[j] = x.at(0, first + smaller(j, width - 1));
        for (Index part = 0; part < count; ++part) {
            T chains[column_group] = {};
            for (Index i = part * chain_length; i < smaller(x.rows, (part + 1) * chain_length); ++i)
#pragma GCC unroll 8
                for (Index j = 0; j < column_group; ++j) chains[j] = fused(v[i], columns[j][i], chains[j]);
            for (Index j = 0; j < column_group; ++j) spare[j * count + part] = chains[j];
        }
        for (Index j = 0; j < width; ++j) products[first + j] = exact_sum(spare + j * count, count);
    }
}

// QR of a panel that is not wide. The product of its reflections is I + vectors triangle vectors'.
template <class T> void factor_panel(Matrix<T> a, T* taus, Matrix<T> vectors, Matrix<T> triangle) {
    const Workspace<T> room(a.columns + a.rows + column_group);
    T *products = room.data, *spare = products + a.columns;
    for (Index j = 0; j < a.columns; ++j) {
        const Index height = a.rows - j;
        taus[j] = make_reflection(a.at(j, j), height, spare);
        const T weight = 0 - taus[j];
        for (Index i = 0; i < a.rows; ++i) vectors(i, j) = i > j ? a(i, j) : i == j;
        const Matrix<T> rest = a.from(j, j + 1);
        multiply_columns(products, vectors.at(j, j), rest, spare);
        for (Index k = 0; k < rest.columns; ++k)
            add_multiple(rest.at(0, k), vectors.at(j, j), products[k] * weight, height);

        multiply_columns(products, vectors.at(0, j), vectors.block(0, 0, a.rows, j), spare);
        for (Index i = 0; i < a.columns; ++i) triangle(i, j) = i == j ? weight : 0;
        for (Index k = 0; k < j; ++k) add_multiple(triangle.at(0, j), triangle.at(0, k), products[k], j);
        for (Index i = 0; i < j; ++i) triangle(i, j) = (triangle(i, j) + 0) * weight;
    }
}

// Reduces a symmetric matrix, of which the lower triangle is given, to its diagonal and the one below. Column k keeps
// its reflection from row k + 1 down. `v` and `w` have room for a column.
template <class T> void tridiagonalize(Matrix<T> a, T* taus, T* v, T* w) {
    for (Index k = 0; k + 1 < a.rows; ++k) {
        const Matrix<T> rest = a.from(k + 1, k + 1);
        const Index size = rest.rows;
        const T tau = taus[k] = make_reflection(a.at(k + 1, k), size, w);
        if (tau == 0) continue;
        for (Index i = 0; i < size; ++i) v[i] = i ? a(k + 1 + i, k) : 1, w[i] = 0;
        for (Index j = 0; j < size; ++j) {
            w[j] = tau * (w[j] + dot(rest.at(j, j), v + j, size - j));
            add_multiple(w + j + 1, rest.at(j + 1, j), v[j], size - j - 1);
        }
        add_multiple(w, v, -tau / 2 * dot(w, v, size), size);
        for (Index j = 0; j < size; ++j) {
            T* __restrict column = rest.at(0, j);
            const T along_v = -w[j], along_w = -v[j];
            for (Index i = j; i < size; ++i) column[i] = fused(w[i], along_w, fused(v[i], along_v, column[i]));
        }
    }
}

// Reduces a square matrix to its diagonal and the one above. The reflections from the left stay in `a`. Column k of
// `right` gets element k of the upper diagonal in row k + 1, and the reflection from the right below that.
template <class T> void bidiagonalize(Matrix<T> a, T* left_taus, Matrix<T> right, T* right_taus, T* w) {
    for (Index k = 0; k < a.rows; ++k) {
        left_taus[k] = make_reflection(a.at(k, k), a.rows - k, w);
        const Index size = a.rows - k - 1;
        if (!size) break;
        reflect(a.from(k, k + 1), a.at(k, k), left_taus[k]);
        const Matrix<T> rest = a.from(k + 1, k + 1);
        T* v = right.at(k + 1, k);
        for (Index j = 0; j < size; ++j) v[j] = a(k, k + 1 + j);
        const T tau = right_taus[k] = make_reflection(v, size, w);
        if (tau == 0) continue;
        for (Index i = 0; i < size; ++i) w[i] = rest(i, 0);
        for (Index j = 1; j < size; ++j) add_multiple(w, rest.at(0, j), v[j], size);
        for (Index j = 0; j < size; ++j) add_multiple(rest.at(0, j), w, j ? -tau * v[j] : -tau, size);
    }
}

}  // namespace
}  // namespace samebits::factor
