// The vector of floats, or with DENSE_DOUBLES of doubles, that every dense loop is written over. Each lane's result is
// that of one IEEE operation, so the number of lanes changes no bit.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <utility>

#include "runtime/scalar.hpp"

#define DENSE_INLINE inline __attribute__((always_inline))

namespace samebits::dense {
namespace {

#ifdef DENSE_DOUBLES
#define FOR_REAL(of_floats, of_doubles) of_doubles
#else
#define FOR_REAL(of_floats, of_doubles) of_floats
#endif
using Real = FOR_REAL(float, double);
using Integer = FOR_REAL(std::int32_t, std::int64_t);

#if defined(__AVX512F__)
constexpr int width = 64 / sizeof(Real);
using LaneMask = FOR_REAL(__mmask16, __mmask8);
#elif defined(__AVX2__)
constexpr int width = 32 / sizeof(Real);
#else
constexpr int width = 16 / sizeof(Real);
#endif

template <class T, int count = width> struct VectorOf {
    typedef T Type __attribute__((vector_size(count * sizeof(T))));
};
template <class T, int count = width> using Vector = typename VectorOf<T, count>::Type;
using Floats = Vector<Real>;
using Ints = Vector<Integer>;
using Unsigneds = Vector<std::make_unsigned_t<Integer>>;
// Beside floats, two registers.
using Wide = Vector<double>;

DENSE_INLINE Floats splat(Real x) { return x - Floats{}; }
DENSE_INLINE Floats load(const Real* at) { return read<Floats>(at); }
DENSE_INLINE void store(Real* at, Floats x) { write(at, x); }

template <std::size_t... lane> constexpr Ints lane_numbers(std::index_sequence<lane...>) { return Ints{int(lane)...}; }
DENSE_INLINE Ints lane_numbers() { return lane_numbers(std::make_index_sequence<width>()); }

// The first `count` elements, of which there are at most `width`, and zeros. Nothing after them is touched.
template <class T> DENSE_INLINE Vector<T> load_some(const void* at, int count) {
#if defined(__AVX512F__) && defined(DENSE_DOUBLES)
    if constexpr (sizeof(T) == 8) return Vector<T>(_mm512_maskz_loadu_pd(LaneMask((1u << count) - 1), at));
#elif defined(__AVX512F__)
    __mmask16 mask = (1u << count) - 1;
    if constexpr (sizeof(T) == 4) return Vector<T>(_mm512_maskz_loadu_ps(mask, at));
    if constexpr (sizeof(T) == 2) return Vector<T>(_mm256_maskz_loadu_epi16(mask, at));
    if constexpr (sizeof(T) == 1) return Vector<T>(_mm_maskz_loadu_epi8(mask, at));
#endif
    if (count == width) return read<Vector<T>>(at);
#if defined(__AVX2__) && !defined(__AVX512F__)
    // Some emulators fault on the lanes that are masked off, so these have to be on the same page.
    if constexpr (sizeof(T) == sizeof(Real))
        if (reinterpret_cast<std::uintptr_t>(at) % 4096 <= 4096 - 32 && count)
            return Vector<T>(FOR_REAL(_mm256_maskload_ps, _mm256_maskload_pd)(static_cast<const Real*>(at),
                                                                              __m256i(lane_numbers() < count)));
#endif
    Vector<T> x{};
    for (int i = 0; i < count; ++i) x[i] = read<T>(static_cast<const char*>(at) + i * sizeof(T));
    return x;
}

template <class T> DENSE_INLINE void store_some(void* at, Vector<T> x, int count) {
#if defined(__AVX512F__) && defined(DENSE_DOUBLES)
    if constexpr (sizeof(T) == 8) return _mm512_mask_storeu_pd(at, LaneMask((1u << count) - 1), __m512d(x));
#elif defined(__AVX512F__)
    __mmask16 mask = (1u << count) - 1;
    if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_ps(at, mask, __m512(x));
    if constexpr (sizeof(T) == 2) return _mm256_mask_storeu_epi16(at, mask, __m256i(x));
    if constexpr (sizeof(T) == 1) return _mm_mask_storeu_epi8(at, mask, __m128i(x));
#endif
    if (count == width) return write(at, x);
    // In pieces of fixed sizes, which need no call.
    const char* from = reinterpret_cast<const char*>(&x);
    char* to = static_cast<char*>(at);
#pragma GCC unroll 4
    for (int piece = width / 2; piece; piece /= 2) {
        if (!(count & piece)) continue;
        __builtin_memcpy(to, from, piece * sizeof(T));
        to += piece * sizeof(T), from += piece * sizeof(T);
    }
}

// Calls step(first, count) on pieces of at most a vector. The whole ones get code of their own.
template <class Step> DENSE_INLINE void in_vectors(Index total, Step step) {
    Index first = 0;
    for (; first + width <= total; first += width) step(first, width);
    if (first < total) step(first, int(total - first));
}

#define EACH(name, count) _Pragma("GCC unroll 8") for (int name = 0; name < (count); ++name)
#define DENSE_STEP(...) [&](__VA_ARGS__) __attribute__((always_inline))

DENSE_INLINE bool any(Ints mask) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#elif defined(__AVX2__)
    return _mm256_movemask_ps(__m256(mask));
#else
    return FOR_REAL(mask[0] | mask[1] | mask[2] | mask[3], mask[0] | mask[1]);
#endif
}

DENSE_INLINE Floats square_root(Floats x) {
#if defined(__AVX512F__)
    return FOR_REAL(_mm512_sqrt_ps, _mm512_sqrt_pd)(x);
#elif defined(__AVX2__)
    return FOR_REAL(_mm256_sqrt_ps, _mm256_sqrt_pd)(x);
#elif defined(__x86_64__)
    return FOR_REAL(_mm_sqrt_ps, _mm_sqrt_pd)(x);
#elif defined(__aarch64__)
    return FOR_REAL(vsqrtq_f32, vsqrtq_f64)(x);
#else
    for (int i = 0; i < width; ++i) x[i] = FOR_REAL(__builtin_sqrtf, __builtin_sqrt)(x[i]);
    return x;
#endif
}

#if defined(__AVX512F__)
DENSE_INLINE Floats fused(Floats a, Floats b, Floats c) { return FOR_REAL(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, c); }
#elif defined(__AVX2__)
DENSE_INLINE Floats fused(Floats a, Floats b, Floats c) { return FOR_REAL(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c); }
#elif defined(__aarch64__)
DENSE_INLINE Floats fused(Floats a, Floats b, Floats c) { return FOR_REAL(vfmaq_f32, vfmaq_f64)(c, a, b); }
#elif defined(DENSE_DOUBLES)
// C's library must round this once, with or without the instruction.
__attribute__((noinline, unused)) Floats fused(Floats a, Floats b, Floats c) {
    return Floats{__builtin_fma(a[0], b[0], c[0]), __builtin_fma(a[1], b[1], c[1])};
}
#else
// The product is exact in a double. The sum is rounded to odd there, after which a second rounding does no harm.
__attribute__((noinline, unused)) Floats fused(Floats a, Floats b, Floats c) {
    using Pair = Vector<double, 2>;
    using Words = Vector<std::uint64_t, 2>;
    auto pair = [&](int i) {
        Pair product = Pair{a[i], a[i + 1]} * Pair{b[i], b[i + 1]}, addend{c[i], c[i + 1]}, sum = product + addend;
        Pair error = rounding_error(product, addend, sum);
        Words is_inexact = (Words(error < 0) | Words(error > 0)) >> 63;
        return Pair((Words(sum) - ((Words(sum) ^ Words(error)) >> 63 & is_inexact)) | is_inexact);
    };
    Pair low = pair(0), high = pair(2);
    return Floats{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
}
#endif

// The lanes of one half of `a` and of `b`, in turn.
template <int half, std::size_t... lane> DENSE_INLINE Floats zipped(Floats a, Floats b, std::index_sequence<lane...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (half * width / 2 + lane / 2 + lane % 2 * width)...);
#else
    return __builtin_shuffle(a, b, Ints{int(half * width / 2 + lane / 2 + lane % 2 * width)...});
#endif
}

template <std::size_t... lane> DENSE_INLINE Floats even_lanes(Floats a, Floats b, std::index_sequence<lane...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (2 * lane)...);
#else
    return __builtin_shuffle(a, b, Ints{int(2 * lane)...});
#endif
}
DENSE_INLINE Floats even_lanes(Floats a, Floats b) { return even_lanes(a, b, std::make_index_sequence<width>()); }

// Combines a vector's lanes, half with half.
template <class T, int count, class Combine> DENSE_INLINE T folded(Vector<T, count> x, Combine combine) {
    if constexpr (count == 2) {
        return combine(x[0], x[1]);
    } else {
        union {
            Vector<T, count> whole;
            Vector<T, count / 2> halves[2];
        } parts{x};
        return folded<T, count / 2>(combine(parts.halves[0], parts.halves[1]), combine);
    }
}

constexpr auto lesser = [](auto a, auto b) { return a < b ? a : b; };

DENSE_INLINE void transpose(Floats (&rows)[width]) {
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(DENSE_DOUBLES)
    // AVX2 has no quick shuffle of two whole vectors, so the halves are turned first.
    Floats pairs[8], fours[8];
    EACH(i, 4) {
        pairs[2 * i] = _mm256_shuffle_ps(rows[2 * i], rows[2 * i + 1], 0x44);
        pairs[2 * i + 1] = _mm256_shuffle_ps(rows[2 * i], rows[2 * i + 1], 0xee);
    }
    EACH(i, 4) {
        const int from = i / 2 * 4 + i % 2;
        fours[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x88);
        fours[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xdd);
    }
    EACH(i, 4) {
        rows[i] = _mm256_insertf128_ps(fours[i], _mm256_castps256_ps128(fours[i + 4]), 1);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
#else
#pragma GCC unroll 4
    for (int round = 1; round < width; round *= 2) {
        Floats next[width];
#pragma GCC unroll 8
        for (int i = 0; i < width / 2; ++i) {
            next[2 * i] = zipped<0>(rows[i], rows[i + width / 2], std::make_index_sequence<width>());
            next[2 * i + 1] = zipped<1>(rows[i], rows[i + width / 2], std::make_index_sequence<width>());
        }
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) rows[i] = next[i];
    }
#endif
}

}  // namespace
}  // namespace samebits::dense
