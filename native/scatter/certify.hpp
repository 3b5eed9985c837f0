// Sums that carry a bound on their own error, and the proof that such a sum rounds as the exact one does.
#pragma once

#include "simd/lanes.hpp"

namespace samebits {
namespace {

// The true sum is within `slack` of hi + lo, but for the rounding of `slack` itself, which
// certify() covers by doubling it.
struct Running {
    Doubles hi, lo, slack;

    ALWAYS_INLINE void add_low(Doubles x) {
        Doubles sum = lo + x;
        slack += magnitude(rounding_error(lo, x, sum));
        lo = sum;
    }

    ALWAYS_INLINE void add(Doubles x) {
        Doubles sum = hi + x;
        add_low(rounding_error(hi, x, sum));
        hi = sum;
    }
};

template <class T> struct Rounded {
    Vector<Bits<T>> bits;
    unsigned sure;  // lanes that are proved right
};

// Rounds to a type narrower than double; the bits come in 32-bit lanes.
template <class T> ALWAYS_INLINE Vector<std::uint32_t> narrow_lanes(Doubles x) {
    using Result = Vector<std::uint32_t>;
    if constexpr (sizeof(T) == 2) {
        // Rounding to odd at float's precision first makes the two roundings act as one. Below
        // float's normal range that fails, but there a sum of bfloat16 values needs no rounding.
        constexpr std::uint64_t below = (1ull << 29) - 1;
        x = Doubles((Words(x) | ((Words(x) & below) + below)) & ~below);
    }
    Vector<float> single = __builtin_convertvector(x, Vector<float>);
    Result bits = Result(single);
    if constexpr (std::is_same_v<T, BFloat>) bits = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    if constexpr (std::is_same_v<T, Half>) {
#if defined(__AVX512F__)
        bits = Result(_mm256_cvtepu16_epi32(_mm256_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT)));
#elif defined(__AVX2__)
        bits = Result(_mm_cvtepu16_epi32(_mm_cvtps_ph(single, _MM_FROUND_TO_NEAREST_INT)));
#else
        for (int i = 0; i < lanes; ++i) bits[i] = narrow<Half>(single[i]);
#endif
    }
    return single == single ? bits : Result{} + nan_bits<T>;
}

template <class T> ALWAYS_INLINE Vector<Bits<T>> round_exact(Doubles x) {
    return __builtin_convertvector(narrow_lanes<T>(x), Vector<Bits<T>>);
}

// Rounding never reverses an order, so if both ends of x +- bound round alike, all between do.
// A bound that is not zero must leave room for one more rounding of x.
template <class T> ALWAYS_INLINE Rounded<T> round_within(Doubles x, Doubles bound) {
    // Written so that a bound of zero keeps the sign of a zero.
    auto low = narrow_lanes<T>(x - bound), high = narrow_lanes<T>(-(-x - bound));
    return {__builtin_convertvector(low, Vector<Bits<T>>), lanes_of(low == high)};
}

template <class T> ALWAYS_INLINE Rounded<T> certify(const Running& sum) {
    Doubles near = sum.lo == 0 ? sum.hi : sum.hi + sum.lo;
    Doubles rest = rounding_error(sum.hi, sum.lo, near);
    if constexpr (std::is_same_v<T, double>) {
        // An overflow on the way proves nothing about the exact sum, so only finite lanes pass.
        Doubles bound = 2 * sum.slack + magnitude(rest) * 0x1p-50;
        unsigned within = lanes_of(near + (rest + bound) == near) & lanes_of(near + (rest - bound) == near);
        return {Words(near), (lanes_of(sum.slack == 0) | within) & lanes_of(near - near == 0)};
    } else {
        // Rounded to odd, `near` rounds on as near + rest would.
        Words toward_zero = (Words(near) ^ Words(rest)) >> 63;
        Doubles odd = rest == 0 ? near : Doubles((Words(near) - toward_zero) | 1);
        Doubles bound = sum.slack == 0 ? Doubles{} : 2 * sum.slack + magnitude(near) * 0x1p-50;
        // Narrow values cannot overflow a double, so an infinity or NaN in `hi` is the answer.
        Mask finite = sum.hi - sum.hi == 0;
        return round_within<T>(finite ? odd : sum.hi, finite ? bound : Doubles{});
    }
}

}  // namespace
}  // namespace samebits
