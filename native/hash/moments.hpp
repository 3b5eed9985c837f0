// Three sums by which `samebits compare` knows an array's values again, in whatever order they lie.
#pragma once

#include <array>
#include <vector>

#include "runtime/parallel.hpp"
#include "simd/loops.hpp"

namespace samebits {

using Moments = std::array<double, 3>;

// The sums of the elements, of their magnitudes and of their squares. A NaN, or a number as large as a mask's, would
// drown the rest, and counts as zero. Blocks of fixed length keep the error near 1e-15, on any number of threads.
template <class T> Moments moments_of(const T* x, Index count, int threads) {
    constexpr Index block = 4096;
    std::vector<Moments> blocks(ceil_div(count, block));
    parallel_ranges(Index(blocks.size()), block / 4, threads, [&](Index first, Index end) {
        for (Index at = first; at < end; ++at) {
            const Index length = smaller(block, count - at * block);
            if constexpr (sizeof(T) == 8) loops().add_double_moments(x + at * block, length, blocks[at].data());
            else loops().add_float_moments(x + at * block, length, blocks[at].data());
        }
    });
    for (std::size_t gap = 1; gap < blocks.size(); gap *= 2)
        for (std::size_t at = 0; at + gap < blocks.size(); at += 2 * gap)
            for (int k = 0; k < 3; ++k) blocks[at][k] += blocks[at + gap][k];
    return blocks.empty() ? Moments{} : blocks[0];
}

}  // namespace samebits
