// Exact products, rounded once, from as few digits as prove the rounding.
#pragma once

#include <vector>

#include "runtime/scalar.hpp"

namespace samebits {

// A positive number, as round_once takes it.
struct Scaled {
    std::uint64_t mantissa;
    Index exponent;
};

inline Scaled scaled_of(double nonzero) {
    Parts p = parts_of(nonzero);
    int shift = __builtin_clzll(p.mantissa);
    return {p.mantissa << shift, p.exponent - shift};
}

// The factors that take no part in the product's digits, and its sign.
struct Specials {
    Index zeros = 0, infinities = 0, nans = 0;
    bool negative = false;

    // Counts x in, or with a `times` of -1 out again. Returns whether x is an ordinary number.
    bool count(double x, int times = 1) {
        negative ^= bit_cast<std::uint64_t>(x) >> 63;
        if (x != 0 && x - x == 0) return true;
        (x == 0 ? zeros : x != x ? nans : infinities) += times;
        return false;
    }

    bool any() const { return zeros || infinities || nans; }

    template <class T> Bits<T> product() const {
        if (nans || (zeros && infinities)) return nan_bits<T>;
        return (negative ? sign_bit<T> : 0) | (zeros ? 0 : infinity_bits<T>);
    }
};

// Multiplies, keeping the leading `size` limbs, and gives the two ends of where the true product lies.
inline void bound_product(const std::vector<Scaled>& factors, std::uint64_t* limbs, Index size, Scaled& low,
                          Scaled& high) {
    for (Index i = 0; i < size; ++i) limbs[i] = i == size - 1 ? 1ull << 63 : 0;
    Index exponent = -63;
    std::uint64_t cuts = 0;
    for (Scaled factor : factors) {
        unsigned __int128 carry = static_cast<unsigned __int128>(limbs[0]) * factor.mantissa;
        std::uint64_t dropped = std::uint64_t(carry);
        for (Index i = 1; i < size; ++i) {
            carry = (carry >> 64) + static_cast<unsigned __int128>(limbs[i]) * factor.mantissa;
            limbs[i - 1] = std::uint64_t(carry);
        }
        limbs[size - 1] = std::uint64_t(carry >> 64);
        std::uint64_t shift = !(limbs[size - 1] >> 63);
        for (Index i = size - 1; i >= 0; --i)
            limbs[i] = limbs[i] << shift | ((i ? limbs[i - 1] : dropped) >> 63 & shift);
        exponent += factor.exponent + 64 - Index(shift);
        cuts += dropped << shift != 0;
    }
    // A cut loses under one unit of the last limb, which later factors grow to under four.
    bool sticky = cuts, carries = limbs[0] + 4 * cuts < limbs[0];
    for (Index i = 0; i < size - 1; ++i) {
        sticky |= limbs[i] != 0;
        if (i) carries &= limbs[i] == ~0ull;
    }
    std::uint64_t top = limbs[size - 1];
    low = high = {top | sticky, exponent};
    if (carries) high = top == ~0ull ? Scaled{1ull << 63 | 1, exponent + 1} : Scaled{(top + 1) | 1, exponent};
}

// round(the exact product). The limbs double until both ends round alike, at the latest when nothing is cut.
template <class Round> auto rounded_product(const std::vector<Scaled>& factors, Round round) {
    std::uint64_t two[2];
    Scaled low, high;
    bound_product(factors, two, 2, low, high);
    for (Index size = 4; round(low) != round(high); size *= 2)
        bound_product(factors, std::vector<std::uint64_t>(size).data(), size, low, high);
    return round(low);
}

}  // namespace samebits
