// Three sums by which `samebits compare` knows an array's values again, in whatever order they lie.
#pragma once

#include <array>
#include <vector>

#include "runtime/parallel.hpp"

namespace samebits {

using Moments = std::array<double, 3>;

// The sums of the elements, of their magnitudes and of their squares. A NaN, or a number as large as a mask's, would
// drown the rest, and counts as zero. Blocks of fixed length keep the error near 1e-15, on any number of threads.
template <class T> Moments moments_of(const T* x, Index count, int threads) {
    constexpr Index block = 4096, lanes = 8;
    std::vector<Moments> blocks(ceil_div(count, block));
    parallel_ranges(Index(blocks.size()), block / 4, threads, [&](Index first, Index end) {
        for (Index at = first; at < end; ++at) {
            const T* from = x + at * block;
            const Index length = smaller(block, count - at * block);
            double sums[3][lanes] = {};
            auto add = [&](Index lane, double given) {
                double value = __builtin_fabs(given) < 1e8 ? given : 0;
                sums[0][lane] += value, sums[1][lane] += __builtin_fabs(value), sums[2][lane] += value * value;
            };
            Index i = 0;
            for (; i + lanes <= length; i += lanes) {
#pragma omp simd
                for (Index lane = 0; lane < lanes; ++lane) add(lane, from[i + lane]);
            }
            for (; i < length; ++i) add(i % lanes, from[i]);
            for (int k = 0; k < 3; ++k)
                for (double sum : sums[k]) blocks[at][k] += sum;
        }
    });
    for (std::size_t gap = 1; gap < blocks.size(); gap *= 2)
        for (std::size_t at = 0; at + gap < blocks.size(); at += 2 * gap)
            for (int k = 0; k < 3; ++k) blocks[at][k] += blocks[at + gap][k];
    return blocks.empty() ? Moments{} : blocks[0];
}

}  // namespace samebits
