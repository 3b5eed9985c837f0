#include "dense/product_plan.hpp"

#include <algorithm>
#include <cstdlib>

namespace samebits::dense {

// With more rows of `a`, a copy of `b` is repaid.
constexpr Index few_rows = 4 * strip_rows;

bool ProductPlan::has_real_runs(const Matrix& x) const { return x.type == real && x.columns.stride() == size_of(real); }

// About the cycles that an element takes between a matrix and rows of floats.
double ProductPlan::cycles_to_move(Type type, const Line& down, const Line& across) const {
    Index rows = smaller<Index>(down.run(), 256), columns = smaller<Index>(across.run(), 64);
    Index vectors = ceil_div(columns, width), cycles = rows * columns * 3 / 2;
    if (across.stride() == size_of(type) || !across.stride()) cycles = rows * (2 * vectors + 2);
    else if (down.stride() == size_of(type) && rows > 2) cycles = ceil_div(rows, width) * vectors * width * 6;
    return double(cycles + 40) / double(rows * columns);
}

ProductPlan::ProductPlan(const Contraction& job, Type real, int threads)
    : a(*job.a, *job.a, job.batch_axes, job.m_axes),
      b(*job.b, *job.b, job.batch_axes, job.k_axes),
      c(*job.c, *job.c, job.batch_axes, job.m_axes),
      addend(job.addend ? *job.addend : *job.c, *job.c, job.batch_axes, job.m_axes),
      real(real),
      width(dense_loops().width * size_of(Type::f32) / size_of(real)),
      has_addend(job.addend),
      continues(job.continues) {
    if (try_by_lanes()) {
        choose_copies();
        reads_a_in_place = reads_b_in_place = true, turns_b = is_one_long_row = false;
    } else {
        double as_given = choose_copies();
        transpose();
        if (as_given <= choose_copies()) transpose(), choose_copies();
    }
    cut(threads);
}

bool ProductPlan::try_by_lanes() {
    auto has_lanes = [&](const Matrix& x) {
        return x.type == real && x.batch.is_one_run() && x.batch.stride() == size_of(real);
    };
    is_by_lanes = c.columns.count() == 1 && c.batch.count() >= 4 && has_lanes(a) && has_lanes(b);
    if (!is_by_lanes) return false;
    for (Matrix* x : {&b, &c, &addend}) std::swap(x->batch, x->columns);
    a.batch = c.batch;
    return true;
}

void ProductPlan::transpose() {
    std::swap(a, b);
    for (Matrix* x : {&a, &b, &c, &addend}) x->transpose();
}

double ProductPlan::choose_copies() {
    const Index m = c.rows.count(), n = c.columns.count(), k = a.columns.count();
    // Far steps along k would miss the cache at each one, unless all of `a` stays in it.
    bool is_near = std::abs(a.columns.stride()) <= 16 * size_of(real) || m * k <= 16384;
    reads_a_in_place = a.type == real && is_near;
    // With one strip of rows, each element of `b` is read once.
    const bool is_streamed = m <= few_rows && b.columns.run() >= 256 && b.rows.is_one_run() && k * n >= 1 << 16;
    reads_b_in_place = has_real_runs(b) && (m <= strip_rows || is_streamed) && b.columns.run() >= smaller(n, width / 2);
    is_one_long_row = reads_b_in_place && m == 1 && n >= 128 && b.rows.is_one_run() && b.columns.is_one_run();
    turns_b = !reads_b_in_place && real == Type::f32 && (b.type == real || b.type == Type::bf16) && m <= strip_rows &&
              k >= 16 && b.rows.is_one_run() && b.rows.stride() == size_of(b.type) && b.columns.is_one_run();
    if (turns_b) reads_b_in_place = true, reads_a_in_place = has_real_runs(a) && a.columns.is_one_run();
    bool is_bias = has_real_runs(addend) && addend.columns.is_one_run() &&
                   (m == 1 || (addend.rows.is_one_run() && !addend.rows.stride()));
    writes_in_place =
        has_real_runs(c) && c.columns.is_one_run() && c.rows.is_one_run() && chains() <= 1 && (!has_addend || is_bias);

    Index run = reads_b_in_place ? b.columns.run() : n, vectors = n / run * ceil_div(run, width);
    double strip_vectors = double(smaller<Index>(ceil_div(run, width), dense_loops().strip_vectors));
    // Two FMAs start in a cycle and take four, and a narrow strip waits for its loads.
    double strip_cycles = std::max(4.0, double(smaller<Index>(m, strip_rows)) * std::max(strip_vectors / 2, 0.8) + 0.5);
    double strips = std::max(1.0, double(m) / strip_rows) * double(vectors) / strip_vectors;
    double cycles = strips * (double(k) * strip_cycles + 30);
    if (turns_b) cycles += double(k * n) / 4;
    if (!reads_b_in_place) cycles += double(k * n) * cycles_to_move(b.type, b.rows, b.columns);
    if (!writes_in_place) cycles += double(m * n) * cycles_to_move(c.type, c.rows, c.columns);
    if (!reads_a_in_place) {
        double each = std::min(cycles_to_move(a.type, a.rows, a.columns), cycles_to_move(a.type, a.columns, a.rows));
        cycles += double(m * k * ceil_div(n, 256)) * each;
    }
    return cycles;
}

void ProductPlan::cut(int threads) {
    const Index m = c.rows.count(), n = c.columns.count(), k = a.columns.count();
    const Index vectors = ceil_div(n, width), strips = ceil_div(m, strip_rows);
    // What one strip of rows reads once should still be in the first-level cache from its copy.
    const bool is_thin = m <= strip_rows && !reads_b_in_place && b.rows.stride() == size_of(b.type);
    column_blocks = ceil_div(n, is_thin                                        ? 2 * widest
                                : reads_b_in_place && !is_by_lanes && !turns_b ? widest_block
                                                                               : 256);
    if (is_one_long_row) column_blocks = ceil_div(n, 4 * widest_block);
    // A copy of a block of `c` holds every chain's result.
    Index most_rows = writes_in_place ? 4096 : larger<Index>(1536 / chains(), strip_rows);
    row_blocks = ceil_div(m, most_rows);
    for (;;) {
        Index tasks = c.batch.count() * row_blocks * column_blocks;
        if (tasks % threads == 0 || tasks >= 8 * threads) break;
        // Blocks side by side copy different parts of `b`, while blocks one above the other each copy the same.
        Index narrower = vectors / (column_blocks + 1);
        if (narrower >= (is_by_lanes && strips < 8 ? 1 : dense_loops().strip_vectors)) ++column_blocks;
        else if (row_blocks < strips) ++row_blocks;
        else if (narrower) ++column_blocks;
        else break;
    }
    block_rows = ceil_div(strips, row_blocks) * strip_rows;
    block_columns = ceil_div(vectors, column_blocks) * width;
    // A slab of `b` stays in the second-level cache. Read in place, it is a few long rows for the prefetcher to follow.
    Index deepest = smaller((512 << 10) / size_of(real) / block_columns, deepest_slab),
          longest = smaller(k, chain_length);
    if (turns_b) deepest = chain_length;
    else if (is_one_long_row) deepest = deepest_slab;
    else if (is_thin) deepest = 256;
    else if (is_by_lanes) deepest = 128;
    else if (reads_b_in_place)
        deepest = b.columns.run() >= 256 && b.rows.is_one_run() ? (m <= strip_rows ? 16 : 32) : deepest_slab;
    slab = ceil_div(longest, ceil_div(longest, deepest));
}

}  // namespace samebits::dense
