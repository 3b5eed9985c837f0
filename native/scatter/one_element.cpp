// Exact sums in a fixed-point number that spans every double.
#include "runtime/scalar.hpp"
#include "simd/loops.hpp"

namespace samebits {
namespace {

// Limb i counts units of 2^(32 i - 1074). Limbs have 31 spare bits, so carries can wait.
class WideSum {
public:
    void add(double x) {
        all_negative_zero_ &= bit_cast<std::uint64_t>(x) == sign_bit<double>;
        if (x - x != 0) {
            not_finite_ += x;
            return;
        }
        if (x == 0) return;
        Parts p = parts_of(x);
        int position = p.exponent + 1074, i = position / 32;
        unsigned __int128 shifted = static_cast<unsigned __int128>(p.mantissa) << position % 32;
        Index sign = p.negative ? -1 : 1;
        limbs_[i] += sign * std::uint32_t(shifted);
        limbs_[i + 1] += sign * std::uint32_t(shifted >> 32);
        limbs_[i + 2] += sign * std::uint32_t(shifted >> 64);
        low_ = smaller(low_, i);
        // Two more limbs take the carries of 2^63 terms, and the last of them the sign.
        top_ = larger(top_, i + 4);
        if (++uncarried_ == 1 << 30) carry();
    }

    template <class T> Bits<T> rounded() {
        if (not_finite_ != 0) return narrow<T>(not_finite_);
        carry();
        bool negative = limbs_[top_] < 0;
        if (negative) {
            for (int i = low_; i <= top_; ++i) limbs_[i] = -limbs_[i];
            carry();
        }
        int top = top_;
        while (top >= low_ && !limbs_[top]) --top;
        if (top < low_) return all_negative_zero_ ? sign_bit<T> : 0;

        unsigned __int128 head = 0;
        for (int i = top; i > top - 4; --i) head = head << 32 | (i >= 0 ? limbs_[i] : 0);
        int shift = __builtin_clz(std::uint32_t(limbs_[top]));
        head <<= shift;
        bool sticky = std::uint64_t(head) != 0;
        for (int i = low_; i <= top - 4; ++i) sticky |= limbs_[i] != 0;
        return round_once<T>(negative, std::uint64_t(head >> 64) | sticky, 32 * (top - 1) - shift - 1074);
    }

private:
    void carry() {
        for (int i = low_; i < top_; ++i) {
            limbs_[i + 1] += limbs_[i] >> 32;
            limbs_[i] &= 0xffffffff;
        }
        uncarried_ = 0;
    }

    static constexpr int limb_count = 68;
    Index limbs_[limb_count] = {};
    int low_ = limb_count, top_ = 0, uncarried_ = 0;
    double not_finite_ = 0;
    bool all_negative_zero_ = true;
};

}  // namespace

void sum_one_element(const Scatter& job, const Index* order, Index begin, Index end, Index column, char* out) {
    with_float(job.type, [&](auto zero) {
        using T = decltype(zero);
        WideSum sum;
        sum.add(widen(job.start == Start::keep ? read<T>(out) : zero));
        const char* src = job.src + column * sizeof(T);
        for (Index i = begin; i < end; ++i) sum.add(widen(read<T>(src + (order ? order[i] : i) * job.src_stride)));
        write(out, sum.rounded<T>());
    });
}

}  // namespace samebits
