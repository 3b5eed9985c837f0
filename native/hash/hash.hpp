// The trace hash, "splitmix64-sum": the bytes are read as little-endian 64-bit words, the last
// padded with zeros, and followed by one word that holds their length. Word i is keyed with
// (i + 1) * 0x9e3779b97f4a7c15, mixed by SplitMix64's finalizer, and the results are summed.
// Mixing is a bijection, so a change within one word always shows; the sum lets blocks go in any order.
#pragma once

#include "runtime/parallel.hpp"
#include "simd/loops.hpp"

namespace samebits {

inline std::uint64_t hash_bytes(const char* data, Index bytes, int threads) {
    auto hash_words = loops().hash_words;
    Index words = bytes / 8, rest = bytes % 8, extra = 0;
    std::uint64_t tail[2] = {};
    if (rest) __builtin_memcpy(&tail[extra++], data + 8 * words, rest);
    tail[extra++] = bytes;
    std::atomic<std::uint64_t> total{hash_words(reinterpret_cast<const char*>(tail), words, words + extra)};
    parallel_ranges(words, 4, threads,
                    [&](Index first, Index last) { total += hash_words(data + 8 * first, first, last); });
    return total;
}

}  // namespace samebits
