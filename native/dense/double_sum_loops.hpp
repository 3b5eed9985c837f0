// Sums of doubles, whose results do not depend on the order of their terms.
//
// A sum is kept in two doubles, with the magnitudes of whatever the second lost. If that is nothing, or too little to
// change the rounding, their sum is the exact sum's. An overflow on the way leaves a NaN, which counts as unsure.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

DENSE_INLINE double magnitude(double x) { return __builtin_fabs(x); }
DENSE_INLINE Floats magnitude(Floats x) { return Floats(Unsigneds(x) & ~sign_bit<double>); }

template <class V> struct Sums {
    V high{}, low{}, lost{};

    DENSE_INLINE void add_low(V x) {
        V sum = low + x;
        lost += magnitude(rounding_error(low, x, sum)), low = sum;
    }
    DENSE_INLINE void add(V x) {
        V sum = high + x;
        add_low(rounding_error(high, x, sum)), high = sum;
    }
};

void sum_rows(Totals<double>& totals, const double* terms, Index pitch, Index rows, Index columns) {
    for (Index row = 0; row < rows; ++row, terms += pitch) {
        Sums<Floats> lanes;
        in_vectors(columns, DENSE_STEP(Index at, int count) { lanes.add(load_some<double>(terms + at, count)); });
        Sums<double> sum{totals.high[row], totals.low[row], totals.size[row]};
        for (int i = 0; i < width; ++i) sum.add(lanes.high[i]), sum.add_low(lanes.low[i]), sum.lost += lanes.lost[i];
        totals.high[row] = sum.high, totals.low[row] = sum.low, totals.size[row] = sum.lost;
    }
}

void sum_columns(Totals<double>& totals, const double* terms, Index pitch, Index rows, Index columns) {
    in_vectors(
        columns, DENSE_STEP(Index at, int count) {
            Sums<Floats> sums{load(totals.high + at), load(totals.low + at), load(totals.size + at)};
            for (Index row = 0; row < rows; ++row) sums.add(load_some<double>(terms + row * pitch + at, count));
            store(totals.high + at, sums.high), store(totals.low + at, sums.low), store(totals.size + at, sums.lost);
        });
}

bool finish_sums(const Totals<double>& totals, Index count, Index, double* __restrict results,
                 std::int32_t* __restrict is_unsure) {
    std::int32_t any_unsure = 0;
    for (Index i = 0; i < count; ++i) {
        double high = totals.high[i], low = totals.low[i], lost = totals.size[i], sum = high + low;
        // The two factors cover the rounding of `lost` and of the bound itself.
        double bound = (magnitude(rounding_error(high, low, sum)) + 2 * lost) * (1 + 0x1p-40);
        bool is_sure = (sum - sum == 0) & ((lost == 0) | ((sum + bound == sum) & (sum - bound == sum)));
        results[i] = sum + 0;
        any_unsure |= is_unsure[i] = !is_sure;
    }
    return any_unsure;
}

constexpr ReductionLoops<double> sum_loops{sum_rows, sum_columns, [](Totals<double>&, Index) {}, finish_sums};

}  // namespace
}  // namespace samebits::dense
