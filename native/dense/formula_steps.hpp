// The steps of formulas that compilers do badly: they neither keep a mask in a mask register for a branch, nor see that
// a bound is x86's maximum or minimum.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

#if defined(__AVX512F__)
using Mask = LaneMask;
template <int how, int> DENSE_INLINE Mask compared(Floats a, Floats b) {
    return FOR_REAL(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, how);
}
template <int, int how> DENSE_INLINE Mask compared(Ints a, Ints b) {
    return FOR_REAL(_mm512_cmp_epi32_mask, _mm512_cmp_epi64_mask)(__m512i(a), __m512i(b), how);
}
#define COMPARE(a, symbol, b, ...) compared<__VA_ARGS__>(a, b)
template <class V> DENSE_INLINE V choose(Mask mask, V a, V b) {
    return V(FOR_REAL(_mm512_mask_blend_ps, _mm512_mask_blend_pd)(mask, Floats(b), Floats(a)));
}
DENSE_INLINE bool any(Mask mask) { return mask; }
DENSE_INLINE Floats at_least(Floats x, Floats low) {
    return FOR_REAL(_mm512_maskz_max_ps, _mm512_maskz_max_pd)(-1, low, x);
}
DENSE_INLINE Floats at_most(Floats x, Floats high) {
    return FOR_REAL(_mm512_maskz_min_ps, _mm512_maskz_min_pd)(-1, high, x);
}
#else
using Mask = Ints;
#define COMPARE(a, symbol, b, ...) a symbol b
template <class V> DENSE_INLINE V choose(Mask mask, V a, V b) { return mask ? a : b; }
#if defined(__AVX2__)
DENSE_INLINE Floats at_least(Floats x, Floats low) { return FOR_REAL(_mm256_max_ps, _mm256_max_pd)(low, x); }
DENSE_INLINE Floats at_most(Floats x, Floats high) { return FOR_REAL(_mm256_min_ps, _mm256_min_pd)(high, x); }
#else
DENSE_INLINE Floats at_least(Floats x, Floats low) { return x < low ? low : x; }
DENSE_INLINE Floats at_most(Floats x, Floats high) { return x > high ? high : x; }
#endif
#endif

}  // namespace
}  // namespace samebits::dense
