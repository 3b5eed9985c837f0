// Sums of floats, whose results do not depend on the order of their terms.
//
// A sum is kept in doubles, with its terms' total and least magnitudes. Those two either show that no addition rounded,
// or bound the error. If every number within the bound rounds to one float, that is the exact sum's.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

using Doubles = Vector<double, width / 2>;

template <int half> DENSE_INLINE Doubles half_widened(Floats x) {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
#elif defined(__aarch64__)
    return half ? vcvt_high_f64_f32(x) : vcvt_f64_f32(vget_low_f32(x));
#else
    return Doubles{x[2 * half], x[2 * half + 1]};
#endif
}

constexpr auto plus = [](auto a, auto b) { return a + b; };

struct Sums {
    Doubles first{}, second{};
    Floats size{};
    Unsigneds least = ~Unsigneds{};

    DENSE_INLINE void add(Floats x) {
        Unsigneds magnitude = Unsigneds(x) & 0x7fffffff;
        first += half_widened<0>(x), second += half_widened<1>(x);
        size += Floats(magnitude);
        least = lesser(least, magnitude - 1);
    }
};

DENSE_INLINE void add_settled(Totals<float>& totals, Index entry, double sum, float size) {
    double before = totals.high[entry], after = before + sum;
    totals.low[entry] += rounding_error(before, sum, after);
    totals.high[entry] = after;
    totals.size[entry] += size;
}

void sum_rows(Totals<float>& totals, const float* terms, Index pitch, Index rows, Index columns) {
    for (Index row = 0; row < rows; ++row, terms += pitch) {
        Sums sums;
        in_vectors(columns, DENSE_STEP(Index at, int count) { sums.add(load_some<float>(terms + at, count)); });
        add_settled(totals, row, folded<double, width / 2>(sums.first + sums.second, plus),
                    folded<float, width>(sums.size, plus));
        totals.least[row] = lesser(totals.least[row], folded<std::uint32_t, width>(sums.least, lesser));
    }
}

void sum_columns(Totals<float>& totals, const float* terms, Index pitch, Index rows, Index columns) {
    in_vectors(
        columns, DENSE_STEP(Index at, int count) {
            double* recent = totals.recent + at;
            Sums sums{read<Doubles>(recent), read<Doubles>(recent + width / 2), load(totals.recent_size + at),
                      read<Unsigneds>(totals.least + at)};
            for (Index row = 0; row < rows; ++row) sums.add(load_some<float>(terms + row * pitch + at, count));
            write(recent, sums.first), write(recent + width / 2, sums.second);
            store(totals.recent_size + at, sums.size), write(totals.least + at, sums.least);
        });
}

void settle_sums(Totals<float>& totals, Index count) {
    for (Index i = 0; i < count; ++i) {
        add_settled(totals, i, totals.recent[i], totals.recent_size[i]);
        totals.recent[i] = totals.recent_size[i] = 0;
    }
}

bool finish_sums(const Totals<float>& totals, Index count, Index chain, float* __restrict results,
                 std::int32_t* __restrict is_unsure) {
    // Both tests have a factor of two to spare, which covers the rounding of `size`, of `low` and of the bound itself.
    const double error = double(chain + 4) * 0x1p-52;
    std::int32_t any_unsure = 0;
    for (Index i = 0; i < count; ++i) {
        // Floats cannot overflow a double, so a sum that is not finite is the answer.
        double high = totals.high[i], low = totals.low[i], bound = totals.size[i] * error;
        bool is_finite = high - high == 0;
        double sum = high + (is_finite ? low : 0);
        // Every term is a multiple of the least one's last place, and so is every sum on the way.
        bool is_exact = totals.size[i] <= double(bit_cast<float>(totals.least[i] + 1)) * 0x1p28;
        results[i] = float(sum) + 0;
        any_unsure |= is_unsure[i] = is_finite & !is_exact & (float(sum - bound) != float(sum + bound));
    }
    return any_unsure;
}

constexpr ReductionLoops<float> sum_loops{sum_rows, sum_columns, settle_sums, finish_sums};

}  // namespace
}  // namespace samebits::dense
