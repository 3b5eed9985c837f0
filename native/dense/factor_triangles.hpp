// Substitution, Cholesky's factorization and LU. Every element is one chain, x = fma(-a[k], b[k], x) for ascending k,
// which starts from the element itself. A chain can be left and taken up again, so the blocking changes no bit.
#pragma once

#include "dense/factor_columns.hpp"

namespace samebits::factor {
namespace {

// Problems are halved until they have at most this many rows or columns.
constexpr Index leaf = 16;
constexpr Index first_half(Index size) { return ceil_div(size, 2 * leaf) * leaf; }

template <class T> constexpr int tile_rows = 2 * lanes<T>;
constexpr int tile_columns = 6;

// Carries on the chains of a tile, whose columns are `pitch` apart. `packed` has a tile's rows for each row of `b`.
template <class T, int columns = tile_columns> void add_to_tile(T* c, Index pitch, const T* packed, Matrix<T> b) {
    if constexpr (columns > 1)
        if (b.columns < columns) return add_to_tile<T, columns - 1>(c, pitch, packed, b);
    Vector<T> top[columns], bottom[columns];
#pragma GCC unroll 6
    for (int j = 0; j < columns; ++j)
        top[j] = read<Vector<T>>(c + j * pitch), bottom[j] = read<Vector<T>>(c + j * pitch + lanes<T>);
    for (Index k = 0; k < b.rows; ++k, packed += tile_rows<T>) {
        auto upper = read<Vector<T>>(packed), lower = read<Vector<T>>(packed + lanes<T>);
#pragma GCC unroll 6
        for (int j = 0; j < columns; ++j) {
            Vector<T> factor = splat(b(k, j));
            top[j] = fused(upper, factor, top[j]), bottom[j] = fused(lower, factor, bottom[j]);
        }
    }
#pragma GCC unroll 6
    for (int j = 0; j < columns; ++j) write(c + j * pitch, top[j]), write(c + j * pitch + lanes<T>, bottom[j]);
}

constexpr Index band_depth = 256, band_width = 32 * tile_columns;

// c -= a b, for at most a tile's rows and a band's depth.
template <class T> void subtract_from_band(Matrix<T> c, Matrix<T> a, Matrix<T> b) {
    constexpr int height = tile_rows<T>;
    alignas(64) T packed[band_depth * height];
    for (Index k = 0; k < a.columns; ++k) {
        T* to = packed + k * height;
        if (c.rows == height && a.down == 1) {
            write(to, -read<Vector<T>>(a.at(0, k))), write(to + lanes<T>, -read<Vector<T>>(a.at(lanes<T>, k)));
        } else {
            for (int i = 0; i < height; ++i) to[i] = i < c.rows ? -a(i, k) : 0;
        }
    }
    for (Index first = 0; first < c.columns; first += tile_columns) {
        Matrix<T> part = b.block(0, first, b.rows, smaller<Index>(tile_columns, c.columns - first));
        if (c.rows == height) {
            add_to_tile(c.at(0, first), c.across, packed, part);
            continue;
        }
        T edge[tile_columns * height] = {};
        for (Index j = 0; j < part.columns; ++j)
            for (Index i = 0; i < c.rows; ++i) edge[j * height + i] = c(i, first + j);
        add_to_tile(edge, height, packed, part);
        for (Index j = 0; j < part.columns; ++j)
            for (Index i = 0; i < c.rows; ++i) c(i, first + j) = edge[j * height + i];
    }
}

// c -= a b, where the rows of `c` are adjacent. With `is_lower`, what is above its diagonal becomes meaningless.
template <class T> void subtract_product(Matrix<T> c, Matrix<T> a, Matrix<T> b, bool is_lower, int threads) {
    if (c.down < 0) c = c.upside_down(), a = a.upside_down();
    const Index stacked = ceil_div(c.rows, tile_rows<T>), tasks = stacked * ceil_div(c.columns, band_width);
    for (Index k = 0; k < a.columns; k += band_depth) {
        const Index depth = smaller(band_depth, a.columns - k);
        in_tasks(tasks, c.rows * c.columns * depth, threads, [&](Index task) {
            Index i = task % stacked * tile_rows<T>, j = task / stacked * band_width;
            Index height = smaller<Index>(tile_rows<T>, c.rows - i), width = smaller(band_width, c.columns - j);
            if (is_lower) width = smaller(width, i + height - j);
            if (width <= 0) return;
            subtract_from_band(c.block(i, j, height, width), a.block(i, k, height, depth), b.block(k, j, depth, width));
        });
    }
}

// Substitution within a leaf, on a vector's worth of columns at a time.
template <class T> void substitute_in_leaf(Matrix<T> x, Matrix<T> a, bool is_unit) {
    for (Index first = 0; first < x.columns; first += lanes<T>) {
        const Index width = smaller<Index>(lanes<T>, x.columns - first);
        Vector<T> rows[leaf];
        for (Index i = 0; i < x.rows; ++i) {
            Vector<T> row{};
#pragma GCC unroll 8
            for (int j = 0; j < lanes<T>; ++j) row[j] = x(i, first + smaller<Index>(j, width - 1));
            rows[i] = row;
        }
        for (Index k = 0; k < x.rows; ++k) {
            const Vector<T> solved = is_unit ? rows[k] : rows[k] / a(k, k);
            for (Index i = k + 1; i < x.rows; ++i) rows[i] = fused(splat(a(i, k)), -solved, rows[i]);
#pragma GCC unroll 8
            for (int j = 0; j < lanes<T>; ++j)
                if (j < width) x(k, first + j) = solved[j];
        }
    }
}

// Overwrites `x` with the solution of a system whose matrix is the lower triangle of `a`.
template <class T> void substitute(Matrix<T> x, Matrix<T> a, bool is_unit, int threads) {
    if (x.rows <= leaf) return substitute_in_leaf(x, a, is_unit);
    const Index half = first_half(x.rows);
    const Matrix<T> top = x.block(0, 0, half, x.columns), bottom = x.from(half, 0);
    substitute(top, a, is_unit, threads);
    subtract_product(bottom, a.block(half, 0, bottom.rows, half), top, false, threads);
    substitute(bottom, a.from(half, half), is_unit, threads);
}

// Factors the columns of a panel whose diagonal starts at its corner.
template <class T> void cholesky(Matrix<T> a, int threads) {
    if (a.columns > leaf) {
        const Index half = first_half(a.columns);
        const Matrix<T> rest = a.from(half, half), done = a.block(half, 0, rest.rows, half);
        cholesky(a.block(0, 0, a.rows, half), threads);
        subtract_product(rest, done, done.block(0, 0, rest.columns, half).transposed(), true, threads);
        return cholesky(rest, threads);
    }
    for (Index j = 0; j < a.columns; ++j) {
        for (Index k = 0; k < j; ++k) add_multiple(a.at(j, j), a.at(j, k), -a(j, k), a.rows - j);
        a(j, j) = root(a(j, j));
        divide(a.at(j + 1, j), a(j, j), a.rows - j - 1);
    }
}

// Exchanges row k with row pivots[k] - 1, for each k from `first` up to `last`, or the other way round.
template <class T> void swap_rows(Matrix<T> x, const std::int32_t* pivots, Index first, Index last, bool is_backward) {
    for (Index j = 0; j < x.columns; ++j) {
        T* column = x.at(0, j);
        if (is_backward)
            for (Index k = last - 1; k >= first; --k) exchange(column[k], column[pivots[k] - 1]);
        else
            for (Index k = first; k < last; ++k) exchange(column[k], column[pivots[k] - 1]);
    }
}

// Factors columns `first` to `last`, which have had all the steps of the earlier ones. Other columns are not touched.
template <class T> void eliminate(Matrix<T> a, std::int32_t* pivots, Index first, Index last, int threads) {
    auto columns = [&](Index begin, Index end) { return a.block(0, begin, a.rows, end - begin); };
    if (last - first <= leaf) {
        for (Index k = first; k < smaller(last, a.rows); ++k) {
            const Index pivot = k + greatest(a.at(k, k), a.rows - k), below = a.rows - k - 1;
            pivots[k] = std::int32_t(pivot + 1);
            for (Index j = first; j < last; ++j) exchange(a(k, j), a(pivot, j));
            if (a(k, k) != 0) divide(a.at(k + 1, k), a(k, k), below);
            for (Index j = k + 1; j < last; ++j) add_multiple(a.at(k + 1, j), a.at(k + 1, k), -a(k, j), below);
        }
        return;
    }
    const Index middle = smaller(first + first_half(last - first), a.rows), below = a.rows - middle;
    const Matrix<T> right = a.block(first, middle, middle - first, last - middle);
    eliminate(a, pivots, first, middle, threads);
    swap_rows(columns(middle, last), pivots, first, middle, false);
    substitute(right, a.from(first, first), true, threads);
    if (!below) return;
    const Matrix<T> rest = a.block(middle, middle, below, right.columns);
    subtract_product(rest, a.block(middle, first, below, right.rows), right, false, threads);
    eliminate(a, pivots, middle, last, threads);
    swap_rows(columns(first, middle), pivots, middle, smaller(last, a.rows), false);
}

}  // namespace
}  // namespace samebits::factor
