// Exact sums of floats, one term at a time.
#pragma once

#include "runtime/scalar.hpp"

namespace samebits::dense {
namespace {

// Right for any terms: a fixed-point number that spans float's whole range.
class ExactSum {
public:
    void add(float x) {
        auto bits = bit_cast<std::uint32_t>(x);
        int field = bits >> 23 & 0xff, place = larger(field, 1) - 1;
        if (field == 0xff) {
            special_ += x;
            return;
        }
        std::int64_t part = std::int64_t((bits & 0x7fffff) | (field ? 0x800000 : 0)) << place % 16;
        digits_[place / 16] += bits >> 31 ? -part : part;
        if (++uncarried_ == 1 << 22) carry();
    }

    float rounded() const {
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
        std::uint64_t mantissa = 0;
        for (int i = top; i > top - 4; --i) mantissa = mantissa << 16 | (i < 0 ? 0 : sum.digits_[i]);
        int shift = __builtin_clzll(mantissa);
        mantissa <<= shift;
        for (int i = top - 4; i >= 0; --i) mantissa |= sum.digits_[i] != 0;
        return bit_cast<float>(round_once<float>(is_negative, mantissa, 16 * (top - 3) - 149 - shift));
    }

private:
    void carry() {
        for (int i = 0; i < count - 1; ++i) {
            digits_[i + 1] += digits_[i] >> 16;
            digits_[i] &= 0xffff;
        }
        uncarried_ = 0;
    }

    // In base 2^16, from 2^-149 up.
    static constexpr int count = 22;
    std::int64_t digits_[count] = {};
    int uncarried_ = 0;
    float special_ = 0;
};

// Quick, and right for as long as two doubles hold the sum.
class ShortSum {
public:
    // Returns whether they still do, which they never do for an infinity or a NaN.
    bool add(float x) {
        double high = high_ + x, error = rounding_error<double>(high_, x, high);
        high_ = high;
        if (error == 0) return true;
        double low = low_ + error, lost = rounding_error(low_, error, low);
        low_ = low;
        return lost == 0;
    }

    float rounded() const {
        if (low_ == 0) return float(high_);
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
