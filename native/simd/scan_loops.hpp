// Single passes over ids and over raw memory.
#pragma once

#include "simd/lanes.hpp"
#include "simd/loops.hpp"

namespace samebits {
namespace {

IdRange id_range(Ids ids, Index count) {
    return with_ids(ids, [&](auto* id) {
        auto low = id[0], high = id[0];
        decltype(low) falls = 0;
        for (Index i = 1; i < count; ++i) {
            low = smaller(low, id[i]);
            high = larger(high, id[i]);
            falls |= id[i] < id[i - 1];
        }
        return IdRange{low, high, !falls};
    });
}

bool to_slots(Ids ids, Index count, Index base, Index span, std::uint32_t* slots) {
    return with_ids(ids, [&](auto* id) {
        // In the ids' own width the subtraction may wrap, but never into [0, span).
        using Unsigned = std::conditional_t<sizeof *id == 8, std::uint64_t, std::uint32_t>;
        Unsigned outside = 0;
        for (Index i = 0; i < count; ++i) {
            Unsigned slot = Unsigned(id[i]) - Unsigned(base);
            outside |= slot >= Unsigned(span);
            slots[i] = std::uint32_t(smaller(slot, Unsigned(span)));
        }
        return !outside;
    });
}

template <class T> bool all_finite(const char* data, Index count) {
    Bits<T> top = 0;
    for (Index i = 0; i < count; ++i)
        top = larger<Bits<T>>(top, read<Bits<T>>(data + i * sizeof(T)) & infinity_bits<T>);
    return top != infinity_bits<T>;
}

// Part of the trace format: see hash.hpp.
constexpr std::uint64_t position_key = 0x9e3779b97f4a7c15;

template <class W> ALWAYS_INLINE W mix(W z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// `data` points at word `first`.
std::uint64_t hash_words(const char* data, Index first, Index last) {
    std::uint64_t total = 0;
    Index i = first;
    if constexpr (lanes > 2) {
        Words sums{}, keys{};
        for (int lane = 0; lane < lanes; ++lane) keys[lane] = (first + lane + 1) * position_key;
#pragma GCC unroll 2
        for (; i + lanes <= last; i += lanes, keys += lanes * position_key) {
            fetch_soon(data + 8 * (i - first) + 4096);
            sums += mix(read<Words>(data + 8 * (i - first)) + keys);
        }
        for (int lane = 0; lane < lanes; ++lane) total += sums[lane];
    }
    for (; i < last; ++i) total += mix(read<std::uint64_t>(data + 8 * (i - first)) + (i + 1) * position_key);
    return total;
}

// One block of moments.hpp. Element i goes to running sum i mod 8, whatever the vectors' width.
template <class T> void add_moments(const T* x, Index count, double* found) {
    constexpr int apart = 8, vectors = apart / lanes;
    Doubles sums[3][vectors] = {};
    auto add = [&](const T* from) {
        for (int v = 0; v < vectors; ++v) {
            auto value =
                __builtin_convertvector(read<Vector<T>>(reinterpret_cast<const char*>(from + v * lanes)), Doubles);
            value = magnitude(value) < 1e8 ? value : Doubles{};
            sums[0][v] += value, sums[1][v] += magnitude(value), sums[2][v] += value * value;
        }
    };
    Index i = 0;
    for (; i + apart <= count; i += apart) fetch_soon(reinterpret_cast<const char*>(x + i) + 4096), add(x + i);
    T rest[apart] = {};
    __builtin_memcpy(rest, x + i, (count - i) * sizeof(T));
    add(rest);
    for (int k = 0; k < 3; ++k)
        for (int at = 0; at < apart; ++at) found[k] += sums[k][at / lanes][at % lanes];
}

}  // namespace
}  // namespace samebits
