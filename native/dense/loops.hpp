// The dense loops that are compiled once for each instruction set and each `Real`, float or double, and what they take.
#pragma once

#include <type_traits>

#include "runtime/types.hpp"

namespace samebits::dense {

// No instruction set has more floats in a vector.
constexpr int widest = 16;

template <class Real> constexpr bool is_double = std::is_same_v<Real, double>;
template <class Real> constexpr Type real_type = is_double<Real> ? Type::f64 : Type::f32;
template <class Real> using Word = std::conditional_t<is_double<Real>, std::uint64_t, std::uint32_t>;

// One of samebits/kernels/portable/formulas, on `count` elements, which fill whole vectors. After each vector, input i
// moves on by steps[i]. An output may be an input. A formula that exists only for doubles has no `run` for floats.
template <class Real> struct Formula {
    const char* name;
    int inputs, outputs, cost;
    void (*run)(const Real* const* in, const int* steps, Real* const* out, Index count);
};

// A rectangle of a tensor. Strides are in bytes.
struct Tile {
    char* data;
    Type type;
    Index rows, columns, row_stride, column_stride;
};

// Reductions under way, one to an entry.
template <class Real> struct Totals {
    static constexpr int capacity = 256;
    // The latest terms of each sum, and of their magnitudes. `settle` moves them to the entries below.
    alignas(64) double recent[capacity];
    alignas(64) float recent_size[capacity];
    // The sum of floats is high + low, but for what rounding lost while the terms were recent. Doubles are never
    // recent, and their `size` adds up the magnitudes of what `low` lost.
    alignas(64) double high[capacity], low[capacity], size[capacity];
    // For a sum, the bits of its least magnitude above zero, less one. For a maximum, its rank from the top.
    alignas(64) Word<Real> least[capacity];
};

template <class Real> struct ReductionLoops {
    // Row r of `terms` goes to entry r, settled.
    void (*add_rows)(Totals<Real>&, const Real* terms, Index pitch, Index rows, Index columns);
    // Column c goes to entry c.
    void (*add_columns)(Totals<Real>&, const Real* terms, Index pitch, Index rows, Index columns);
    void (*settle)(Totals<Real>&, Index count);
    // Rounds each total, where no term met more than `chain` roundings. Returns whether any is marked as unsure.
    bool (*finish)(const Totals<Real>&, Index count, Index chain, Real* results, std::int32_t* is_unsure);
};

constexpr int strip_rows = 6, most_strip_vectors = 4;

// A few rows and vectors of a product: for each k in turn, c[r][j] = fma(a[r][k], b[k][j], c[r][j]).
template <class Real> struct Strip {
    // Element k of a row is a_offsets[k] bytes from its start.
    const char* a[strip_rows];
    const Index* a_offsets;
    // Packed rows are whole vectors with no gaps. Otherwise row k is b_offsets[k] bytes on.
    const char* b;
    const Index* b_offsets;
    Index depth, columns;
    // For a `b` that is read in place, how many bytes further on to fetch.
    Index lead;
    Real* c;
    Index pitch;
    // Whether the chains start from `c` and not from zero, and whether +0 and then any bias are added at their end.
    bool continues, ends;
    const Real* bias;
};

// How a strip reads its operands.
enum class Reading {
    packed,
    // `b` is where it lies.
    in_place,
    // So is `a`, and each lane has its own: column j takes the float that is j places after a[r][k].
    by_lanes,
};

template <class Real> using StripLoop = void (*)(const Strip<Real>&);

constexpr int largest_radix = 127;

// A Fourier transform of `length` complex numbers, which may stand for twice as many real ones. Their spectrum then has
// one place more.
template <class Real> struct Transform {
    Index length;
    bool is_from_real, is_to_real;
    // The two parts of each power of the root of unity, whose order is the count of complex or of real numbers.
    const Real* roots;
    Real scale;
};

template <class Real> struct Loops {
    int width, strip_vectors;
    // Between a tile and rows of floats that are `pitch` apart. Neither touches anything outside the rectangle.
    void (*load)(const Tile&, Real* to, Index pitch);
    void (*store)(const Tile&, const Real* from, Index pitch);
    // Two sets of rows, as the parts of adjacent complex numbers. The tile is that of the real parts.
    void (*store_pairs)(const Tile&, const Real* first, const Real* second, Index pitch);
    // Transforms one line in each lane of the first buffer, [place, part, lane]. Returns the one that holds the result.
    Real* (*transform)(const Transform<Real>&, Real* given, Real* spare);
    ReductionLoops<Real> sum, maximum;
    StripLoop<Real> (*strip)(Reading, int rows, int vectors);
    // For one row of `a`, and any number of columns of a `b` that is read in place, with b_offsets[0] bytes between
    // rows.
    StripLoop<Real> long_row;
    // For a `b` of float32 or bfloat16 that, like `a`, is contiguous along k, with b_offsets[0] bytes between its
    // columns. It takes any number of those. Null for doubles.
    StripLoop<Real> (*turning_strip)(Type of_b, int rows);
    // The 64 uniform numbers of each of `count` groups, from `first` on. Null for doubles.
    void (*draw)(std::uint64_t key, std::uint32_t stream, Index first, Index count, float* to);
};

extern const Loops<float> dense_baseline, dense_avx2, dense_avx512;
extern const Loops<double> double_dense_baseline, double_dense_avx2, double_dense_avx512;
// They list the same formulas, and end with an entry that has no name.
extern const Formula<float> formulas_baseline[], formulas_avx2[], formulas_avx512[];
extern const Formula<double> double_formulas_baseline[], double_formulas_avx2[], double_formulas_avx512[];

}  // namespace samebits::dense
