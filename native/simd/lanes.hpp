// Vectors as wide as the instruction set that this file is compiled for.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <utility>

#include "runtime/scalar.hpp"

#define ALWAYS_INLINE inline __attribute__((always_inline))

namespace samebits {
namespace {

#if defined(__AVX512F__)
constexpr int lanes = 8;
#elif defined(__AVX2__)
constexpr int lanes = 4;
#else
constexpr int lanes = 2;
#endif

template <class T, int N> struct VectorOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = lanes> using Vector = typename VectorOf<T, N>::type;

using Doubles = Vector<double>;
using Mask = decltype(Doubles{} < Doubles{});
using Words = Vector<std::uint64_t>;

// A full register of floats, which widens to two of doubles.
constexpr int pack = 2 * lanes;
using Floats = Vector<float, pack>;
using FloatBits = Vector<std::uint32_t, pack>;

ALWAYS_INLINE Doubles all(double x) { return x - Doubles{}; }
template <class V> ALWAYS_INLINE V magnitude(V x) { return V(decltype(x < x)(x) & INT64_MAX); }
ALWAYS_INLINE double magnitude(double x) { return __builtin_fabs(x); }

// Lanes First, First + Step and so on of two vectors in a row, or with a Step of 0, of the two taken in turn.
template <int First, int Step, class V, int... Lane>
ALWAYS_INLINE V pick_lanes(V a, V b, std::integer_sequence<int, Lane...>) {
    constexpr int count = sizeof...(Lane);
#if defined(__clang__)
    return __builtin_shufflevector(a, b, (First + (Step ? Step * Lane : Lane / 2 + Lane % 2 * count))...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){(First + (Step ? Step * Lane : Lane / 2 + Lane % 2 * count))...});
#endif
}

// The first (0) or second (1) of each of N pairs.
template <int Which, int N = lanes> ALWAYS_INLINE auto read_of_pairs(const double* pairs) {
    using V = Vector<double, N>;
    if constexpr (N == 1) return pairs[Which];
    else return pick_lanes<Which, 2>(read<V>(pairs), read<V>(pairs + N), std::make_integer_sequence<int, N>{});
}

template <class V> ALWAYS_INLINE void write_pairs(double* pairs, V first, V second) {
    constexpr int N = sizeof(V) / sizeof(double);
    if constexpr (N == 1) {
        // Joined into one store, the first would wait for the second, and so would the next row that reads it.
        *static_cast<volatile double*>(pairs) = first;
        pairs[1] = second;
    } else {
        write(pairs, pick_lanes<0, 0>(first, second, std::make_integer_sequence<int, N>{}));
        write(pairs + N, pick_lanes<N / 2, 0>(first, second, std::make_integer_sequence<int, N>{}));
    }
}

// Bit i is set if lane i is true.
template <class M> ALWAYS_INLINE unsigned lanes_of(M mask) {
    constexpr int count = sizeof mask / sizeof mask[0];
    [[maybe_unused]] constexpr bool wide = sizeof mask[0] == 8;
    if constexpr (sizeof mask[0] == 2) return lanes_of(__builtin_convertvector(mask, Vector<std::int32_t, count>));
#if defined(__AVX512F__)
    if constexpr (sizeof mask == 64)
        return wide ? _mm512_movepi64_mask(__m512i(mask)) : _mm512_movepi32_mask(__m512i(mask));
#endif
#if defined(__AVX2__)
    if constexpr (sizeof mask == 32) return wide ? _mm256_movemask_pd(__m256d(mask)) : _mm256_movemask_ps(__m256(mask));
#endif
#if defined(__x86_64__)
    if constexpr (sizeof mask == 16) return wide ? _mm_movemask_pd(__m128d(mask)) : _mm_movemask_ps(__m128(mask));
#endif
    unsigned bits = 0;
    for (int i = 0; i < count; ++i) bits |= unsigned(mask[i] != 0) << i;
    return bits;
}

// NaN is above nothing. AVX-512 compares straight into bits, which compilers would widen to a vector and back.
template <class V> ALWAYS_INLINE unsigned lanes_above(V x, V limit) {
#if defined(__AVX512F__)
    if constexpr (sizeof x == 64) return _mm512_cmp_pd_mask(x, limit, _CMP_GT_OQ);
#endif
    return lanes_of(x > limit);
}

constexpr unsigned first_lanes(int count) { return (1u << count) - 1; }

template <class Visit> ALWAYS_INLINE void for_each_lane(unsigned bits, Visit visit) {
    for (; bits; bits &= bits - 1) visit(__builtin_ctz(bits));
}

// Reads `bytes` bytes into the front of a vector of zeros, and touches nothing beyond them.
template <class V> ALWAYS_INLINE V read_front(const char* at, int bytes) {
#if defined(__AVX512F__)
    std::uint64_t mask = bytes >= 64 ? ~0ull : (1ull << bytes) - 1;
    if constexpr (sizeof(V) == 64) return V(_mm512_maskz_loadu_epi8(mask, at));
    if constexpr (sizeof(V) == 32) return V(_mm256_maskz_loadu_epi8(mask, at));
    if constexpr (sizeof(V) == 16) return V(_mm_maskz_loadu_epi8(mask, at));
#elif defined(__AVX2__)
    if (bytes % 4 == 0) {
        auto words = reinterpret_cast<const int*>(at);
        if constexpr (sizeof(V) == 32)
            return V(_mm256_maskload_epi32(words, __m256i(Vector<int, 8>{0, 4, 8, 12, 16, 20, 24, 28} < bytes)));
        if constexpr (sizeof(V) == 16)
            return V(_mm_maskload_epi32(words, __m128i(Vector<int, 4>{0, 4, 8, 12} < bytes)));
    }
#endif
    V value{};
    __builtin_memcpy(&value, at, bytes);
    return value;
}

template <class T, int N> ALWAYS_INLINE Vector<Bits<T>, N> read_bits(const char* at, int count = N) {
    using V = Vector<Bits<T>, N>;
    return count == N ? read<V>(at) : read_front<V>(at, count * sizeof(T));
}

// Writes the chosen lanes and no other byte: a neighbour may belong to another thread.
template <class V> ALWAYS_INLINE void write_lanes(char* at, V value, unsigned chosen) {
    constexpr int size = sizeof value[0];
    if (chosen == first_lanes(sizeof value / size)) return write(at, value);
#if defined(__AVX512F__)
    if constexpr (size == 8) return _mm512_mask_storeu_epi64(at, chosen, __m512i(value));
    if constexpr (size == 4) return _mm256_mask_storeu_epi32(at, chosen, __m256i(value));
    if constexpr (size == 2) return _mm_mask_storeu_epi16(at, chosen, __m128i(value));
#elif defined(__AVX2__)
    if constexpr (size == 4)
        return _mm_maskstore_epi32(reinterpret_cast<int*>(at), __m128i((Vector<unsigned, 4>{1, 2, 4, 8} & chosen) != 0),
                                   __m128i(value));
#endif
    for_each_lane(chosen, [&](int i) { write(at + i * size, value[i]); });
}

// Compilers split the generic conversions into halves, so the common widths are spelled out.
template <class T, int N> ALWAYS_INLINE Vector<float, N> to_floats(Vector<Bits<T>, N> bits) {
    using Result = Vector<float, N>;
    if constexpr (std::is_same_v<T, float>) {
        return Result(bits);
    } else if constexpr (std::is_same_v<T, BFloat>) {
        using Wide = Vector<std::uint32_t, N>;
#if defined(__AVX512F__)
        if constexpr (N == 16) return Result(Wide(_mm512_cvtepu16_epi32(__m256i(bits))) << 16);
#endif
#if defined(__AVX2__)
        if constexpr (N == 8) return Result(Wide(_mm256_cvtepu16_epi32(__m128i(bits))) << 16);
#endif
        return Result(__builtin_convertvector(bits, Wide) << 16);
    } else {
#if defined(__AVX512F__)
        if constexpr (N == 16) return _mm512_cvtph_ps(__m256i(bits));
#endif
#if defined(__F16C__)
        if constexpr (N == 8) return _mm256_cvtph_ps(__m128i(bits));
        if constexpr (N == 4) return _mm_cvtph_ps(_mm_cvtsi64_si128(bit_cast<long long>(bits)));
#endif
        Result floats{};
        for (int i = 0; i < N; ++i)
#if defined(__F16C__)
            floats[i] = _cvtsh_ss(bits[i]);
#else
            floats[i] = widen(Half{bits[i]});
#endif
        return floats;
    }
}

template <int N> ALWAYS_INLINE Vector<double, N> to_doubles(Vector<float, N> x) {
#if defined(__AVX512F__)
    if constexpr (N == 8) return _mm512_cvtps_pd(x);
#endif
#if defined(__AVX2__)
    if constexpr (N == 4) return _mm256_cvtps_pd(x);
#endif
    return __builtin_convertvector(x, Vector<double, N>);
}

// The lower (0) or upper (1) half of a pack.
ALWAYS_INLINE Doubles half_of(Floats x, int half) {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(x, 1) : _mm512_castps512_ps256(x));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x));
#else
    return Doubles{x[2 * half], x[2 * half + 1]};
#endif
}

template <class T, int N = lanes> ALWAYS_INLINE Vector<double, N> read_doubles(const char* at, int count = N) {
    if constexpr (std::is_same_v<T, double>) return Vector<double, N>(read_bits<T, N>(at, count));
    else return to_doubles<N>(to_floats<T, N>(read_bits<T, N>(at, count)));
}

}  // namespace
}  // namespace samebits
