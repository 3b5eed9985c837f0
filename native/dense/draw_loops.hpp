// Uniform numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), by their position alone.
#pragma once

#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

struct Product {
    Unsigneds high, low;
};

DENSE_INLINE Product times(Unsigneds x, std::uint32_t factor) {
    using Words = Vector<std::uint64_t, width / 2>;
    auto of_even_lanes = DENSE_STEP(Words words) {
#if defined(__AVX512F__)
        return Words(_mm512_mul_epu32(__m512i(words), _mm512_set1_epi32(factor)));
#elif defined(__AVX2__)
        return Words(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi32(factor)));
#elif defined(__aarch64__)
        return Words(vmull_n_u32(vmovn_u64(uint64x2_t(words)), factor));
#else
        return (words & 0xffffffff) * factor;
#endif
    };
    Words even = of_even_lanes(Words(x)), odd = of_even_lanes(Words(x) >> 32);
    constexpr std::uint64_t lower = 0xffffffff;
    return {Unsigneds(even >> 32 | (odd & ~lower)), Unsigneds((even & lower) | odd << 32)};
}

// A group has 16 counters. Word w of its counter j makes its number 16 w + j.
void draw_groups(std::uint64_t key, std::uint32_t stream, Index first, Index count, float* to) {
    for (Index group = first; group < first + count; ++group, to += 64) {
        for (int lane = 0; lane < 16; lane += width) {
            std::uint64_t counter = group * 16 + lane;
            Unsigneds words[4] = {Unsigneds(lane_numbers()) + std::uint32_t(counter),
                                  Unsigneds{} + std::uint32_t(counter >> 32), Unsigneds{} + stream, Unsigneds{}};
            std::uint32_t low_key = std::uint32_t(key), high_key = std::uint32_t(key >> 32);
#pragma GCC unroll 10
            for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
                Product a = times(words[0], 0xD2511F53), b = times(words[2], 0xCD9E8D57);
                words[0] = b.high ^ words[1] ^ low_key, words[1] = b.low;
                words[2] = a.high ^ words[3] ^ high_key, words[3] = a.low;
            }
            for (int w = 0; w < 4; ++w)
                store(to + 16 * w + lane, __builtin_convertvector(Ints(words[w] >> 8), Floats) * 0x1p-24f);
        }
    }
}

}  // namespace
}  // namespace samebits::dense
