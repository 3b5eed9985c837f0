// How a product is laid out and cut up. No choice made here changes a bit of its result.
#pragma once

#include "dense/matrix.hpp"

namespace samebits::dense {

// Part of the arithmetic: a longer sum is cut into chains of this length, whose results are summed exactly.
constexpr Index chain_length = 8192;

// Rows of `a` that are copied, and rows of `c` that are written back, at a time.
constexpr Index band_rows = 8 * strip_rows;
constexpr Index deepest_slab = 1024, widest_block = 1024;

struct ProductPlan {
    // Vectors go along the columns of `b` and `c`. The plan takes the transposed product if that is quicker.
    Matrix a, b, c, addend;
    // The type that it is computed in, and the elements in a vector of that.
    Type real;
    Index width;
    bool has_addend, continues;
    // Whether the loops work on each operand where it lies, and not on a copy.
    bool reads_a_in_place, reads_b_in_place, writes_in_place;
    // Whether `b`, where it lies, is contiguous along k and not along its rows.
    bool turns_b;
    // Whether `a` is one row, and `b` has long ones that are read where they lie.
    bool is_one_long_row;
    // Whether `b` had one column, and the columns now stand for the batch, as in a depthwise convolution.
    bool is_by_lanes = false;
    // One task is one block of one matrix of `c`. It goes through k a slab at a time.
    Index row_blocks, column_blocks, block_rows, block_columns, slab;

    ProductPlan(const Contraction&, Type real, int threads);

    Index chains() const { return ceil_div(a.columns.count(), chain_length); }

private:
    bool has_real_runs(const Matrix&) const;
    double cycles_to_move(Type, const Line& down, const Line& across) const;
    bool try_by_lanes();
    void transpose();
    // Decides what is copied. Returns about how many cycles the product then takes.
    double choose_copies();
    void cut(int threads);
};

}  // namespace samebits::dense
