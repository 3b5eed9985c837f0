// The sums from which two runs' weights are told to be near or far. docs/traces.md defines them.
#pragma once

#include "runtime/parallel.hpp"

namespace samebits {

// 61 and 67 are odd primes, so that a column of a weight matrix does not fall into one bin.
constexpr Index whole_bins = 61, sketch_columns = whole_bins * 67;
constexpr int own_bins = 8;

// Sums the elements by their position modulo `sketch_columns`. Each sum is added to one of the `whole` model's bins,
// and with its sign to one of the weight's `own`. Returns the sum of the squares.
template <class T>
double sketch_of(const T* x, Index count, const std::uint8_t* bins, const double* signs, double* whole, double* own) {
    constexpr int apart = 8;
    const Index width = smaller(count, sketch_columns);
    double columns[sketch_columns], squares[apart] = {};
    for (Index i = 0; i < width; ++i) columns[i] = x[i];
    for (Index start = 0; start < count; start += sketch_columns) {
        const T* row = x + start;
        const Index length = smaller(sketch_columns, count - start);
        for (Index i = 0; start && i < length; ++i) columns[i] += row[i];
        Index i = 0;
        for (; i + apart <= length; i += apart)
            for (int k = 0; k < apart; ++k) squares[k] += double(row[i + k]) * row[i + k];
        for (; i < length; ++i) squares[0] += double(row[i]) * row[i];
    }
    for (Index start = 0; start < width; start += whole_bins)
        for (Index i = 0; i < smaller(whole_bins, width - start); ++i) whole[i] += columns[start + i];
    // With one set of bins, each addition would often wait for the one before.
    double sets[apart][own_bins] = {};
    for (Index i = 0; i < width; ++i) sets[i & (apart - 1)][bins[i] % own_bins] += columns[i] * signs[i];
    for (const auto& set : sets)
        for (int bin = 0; bin < own_bins; ++bin) own[bin] += set[bin];
    for (int k = 1; k < apart; ++k) squares[0] += squares[k];
    return squares[0];
}

}  // namespace samebits
