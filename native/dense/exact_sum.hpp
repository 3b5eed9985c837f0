// Exact sums of floats or doubles, one term at a time.
#pragma once

#include "runtime/scalar.hpp"

namespace samebits::dense {
namespace {

// Right for any terms: a fixed-point number that spans the type's whole range.
template <class Real> class ExactSum {
    static constexpr int fraction = Format<Real>::digits - 1, top_field = 2 * Format<Real>::bias + 1;

public:
    void add(Real x) {
        auto bits = bit_cast<Bits<Real>>(x);
        int field = bits >> fraction & top_field, place = larger(field, 1) - 1;
        if (field == top_field) {
            special_ += x;
            return;
        }
        std::uint64_t mantissa = (bits & ((1ull << fraction) - 1)) | std::uint64_t(field != 0) << fraction;
        for (int half = 0; 32 * half <= fraction; ++half, mantissa >>= 32) {
            std::int64_t part = std::int64_t(mantissa & 0xffffffff) << place % 16;
            digits_[place / 16 + 2 * half] += bits & sign_bit<Real> ? -part : part;
        }
        if (++uncarried_ == 1 << 14) carry();
    }

    Real rounded() const {
        if (special_ != 0) return special_;
        ExactSum sum = *this;
        sum.carry();
        bool is_negative = sum.digits_[count - 1] < 0;
        if (is_negative) {
            for (auto& digit : sum.digits_) digit = -digit;
            sum.carry();
        }
        int top = count - 1;
        while (top >= 0 && !sum.digits_[top]) --top;
        if (top < 0) return 0;
        unsigned __int128 leading = 0;
        for (int i = top; i > top - 8; --i) leading = leading << 16 | (i < 0 ? 0 : sum.digits_[i]);
        int shift = __builtin_clzll(std::uint64_t(leading >> 64));
        leading <<= shift;
        std::uint64_t mantissa = std::uint64_t(leading >> 64) | (std::uint64_t(leading) != 0);
        for (int i = top - 8; i >= 0; --i) mantissa |= sum.digits_[i] != 0;
        return bit_cast<Real>(round_once<Real>(is_negative, mantissa, 16 * (top - 3) + least_exponent - shift));
    }

private:
    void carry() {
        for (int i = 0; i < count - 1; ++i) {
            digits_[i + 1] += digits_[i] >> 16;
            digits_[i] &= 0xffff;
        }
        uncarried_ = 0;
    }

    // In base 2^16, from the least subnormal up, with room for 2^64 of the greatest terms.
    static constexpr int least_exponent = 1 - Format<Real>::bias - fraction,
                         count = (top_field + fraction + 64) / 16 + 1;
    std::int64_t digits_[count] = {};
    int uncarried_ = 0;
    Real special_ = 0;
};

// Quick, and right for as long as two doubles hold the sum.
template <class Real> class ShortSum {
public:
    // Returns whether they still do, which they never do for an infinity or a NaN.
    bool add(Real x) {
        double high = high_ + x, error = rounding_error<double>(high_, x, high);
        high_ = high;
        if (error == 0) return true;
        double low = low_ + error, lost = rounding_error(low_, error, low);
        low_ = low;
        return lost == 0;
    }

    Real rounded() const {
        if (low_ == 0 || std::is_same_v<Real, double>) return Real(high_ + low_);
        double near = high_ + low_, rest = rounding_error(high_, low_, near);
        if (rest == 0) return float(near);
        // Rounded to odd, `near` rounds on as near + rest would.
        auto bits = bit_cast<std::uint64_t>(near);
        return float(bit_cast<double>((bits - ((bits ^ bit_cast<std::uint64_t>(rest)) >> 63)) | 1));
    }

private:
    double high_ = 0, low_ = 0;
};

}  // namespace
}  // namespace samebits::dense
