// The dense loops that are compiled once for each instruction set, and what they take.
#pragma once

#include "runtime/types.hpp"

namespace samebits::dense {

// No instruction set has more floats in a vector.
constexpr int widest = 16;

// One of samebits/kernels/portable/formulas, on `count` elements, which fill whole vectors. After each vector, input i
// moves on by steps[i]. An output may be an input.
struct Formula {
    const char* name;
    int inputs, outputs, cost;
    void (*run)(const float* const* in, const int* steps, float* const* out, Index count);
};

// A rectangle of a tensor. Strides are in bytes.
struct Tile {
    char* data;
    Type type;
    Index rows, columns, row_stride, column_stride;
};

// Reductions under way, one to an entry.
struct Totals {
    static constexpr int capacity = 256;
    // The latest terms of each sum, and of their magnitudes. `settle` moves them to the entries below.
    alignas(64) double recent[capacity];
    alignas(64) float recent_size[capacity];
    // The sum is high + low, but for what rounding lost while the terms were recent.
    alignas(64) double high[capacity], low[capacity], size[capacity];
    // For a sum, the bits of its least magnitude above zero, less one. For a maximum, its rank from the top.
    alignas(64) std::uint32_t least[capacity];
};

struct ReductionLoops {
    // Row r of `terms` goes to entry r, settled.
    void (*add_rows)(Totals&, const float* terms, Index pitch, Index rows, Index columns);
    // Column c goes to entry c.
    void (*add_columns)(Totals&, const float* terms, Index pitch, Index rows, Index columns);
    void (*settle)(Totals&, Index count);
    // Rounds each total, where no term met more than `chain` roundings. Returns whether any is marked as unsure.
    bool (*finish)(const Totals&, Index count, Index chain, float* results, std::int32_t* is_unsure);
};

constexpr int strip_rows = 6, most_strip_vectors = 4;

// A few rows and vectors of a product: for each k in turn, c[r][j] = fma(a[r][k], b[k][j], c[r][j]).
struct Strip {
    // Element k of a row is a_offsets[k] bytes from its start.
    const char* a[strip_rows];
    const Index* a_offsets;
    // Packed rows are whole vectors with no gaps. Otherwise row k is b_offsets[k] bytes on.
    const char* b;
    const Index* b_offsets;
    Index depth, columns;
    float* c;
    Index pitch;
    // Whether the chains start from `c` and not from zero, and whether +0 and then any bias are added at their end.
    bool continues, ends;
    const float* bias;
};

// How a strip reads its operands.
enum class Reading {
    packed,
    // `b` is where it lies.
    in_place,
    // So is `a`, and each lane has its own: column j takes the float that is j places after a[r][k].
    by_lanes,
};

using StripLoop = void (*)(const Strip&);

struct Loops {
    int width, strip_vectors;
    // Between a tile and rows of floats that are `pitch` apart. Neither touches anything outside the rectangle.
    void (*load)(const Tile&, float* to, Index pitch);
    void (*store)(const Tile&, const float* from, Index pitch);
    ReductionLoops sum, maximum;
    StripLoop (*strip)(Reading, int rows, int vectors);
    // The 64 uniform numbers of each of `count` groups, from `first` on.
    void (*draw)(std::uint64_t key, std::uint32_t stream, Index first, Index count, float* to);
};

extern const Loops dense_baseline, dense_avx2, dense_avx512;
// Each ends with an entry that has no name.
extern const Formula formulas_baseline[], formulas_avx2[], formulas_avx512[];

}  // namespace samebits::dense
