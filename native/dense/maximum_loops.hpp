// Maxima, as the least of ranks that order every value.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

using Rank = Word<Real>;

// NaN is first, and +0 comes before -0. No float has the last rank.
DENSE_INLINE Unsigneds rank_from_top(Floats x) {
    Unsigneds rank = Unsigneds(x) ^ (~Unsigneds(Ints(x) < 0) >> 1);
    return x == x ? rank : Unsigneds{};
}

void maximum_rows(Totals<Real>& totals, const Real* terms, Index pitch, Index rows, Index columns) {
    for (Index row = 0; row < rows; ++row, terms += pitch) {
        Unsigneds least = ~Unsigneds{};
        in_vectors(
            columns, DENSE_STEP(Index at, int count) {
                Unsigneds ranks = rank_from_top(load_some<Real>(terms + at, count));
                least = lesser(least, count == width ? ranks : ranks | Unsigneds(lane_numbers() >= count));
            });
        totals.least[row] = lesser(totals.least[row], folded<Rank, width>(least, lesser));
    }
}

void maximum_columns(Totals<Real>& totals, const Real* terms, Index pitch, Index rows, Index columns) {
    in_vectors(
        columns, DENSE_STEP(Index at, int count) {
            auto least = read<Unsigneds>(totals.least + at);
            for (Index row = 0; row < rows; ++row)
                least = lesser(least, rank_from_top(load_some<Real>(terms + row * pitch + at, count)));
            write(totals.least + at, least);
        });
}

bool finish_maxima(const Totals<Real>& totals, Index count, Index, Real* __restrict results, std::int32_t*) {
    for (Index i = 0; i < count; ++i) {
        Rank rank = totals.least[i], bits = rank & sign_bit<Real> ? rank : rank ^ ~sign_bit<Real>;
        results[i] = bit_cast<Real>(rank == 0          ? nan_bits<Real>
                                    : rank == ~Rank(0) ? sign_bit<Real> | infinity_bits<Real>
                                                       : bits);
    }
    return false;
}

constexpr ReductionLoops<Real> maximum_loops{maximum_rows, maximum_columns, [](Totals<Real>&, Index) {}, finish_maxima};

}  // namespace
}  // namespace samebits::dense
