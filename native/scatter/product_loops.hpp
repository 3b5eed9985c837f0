// Products in a table that is laid out as ProductView says, and the proof of their rounding.
#pragma once

#include "scatter/block_loops.hpp"
#include "scatter/certify.hpp"

namespace samebits {
namespace {

constexpr double infinity = __builtin_inf();

// Whether any factor is beyond the limits of `largest_factor`, and is not zero.
template <class V> ALWAYS_INLINE bool is_wild(V x) {
    if constexpr (std::is_same_v<V, double>) {
        std::uint64_t size = bit_cast<std::uint64_t>(x) << 1;
        return size > bit_cast<std::uint64_t>(largest_factor) << 1 ||
               size - 1 < (bit_cast<std::uint64_t>(1 / largest_factor) << 1) - 1;
    } else {
        V size = magnitude(x);
        return lanes_above(size < 1 / largest_factor ? size * infinity : size, V{} + largest_factor);
    }
}

// a * b - product, exactly, where product is the rounded a * b and nothing is near the ends of the range.
template <class V> ALWAYS_INLINE V product_error(V a, V b, V product) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    if constexpr (std::is_same_v<V, double>) {
        return __builtin_fma(a, b, -product);
    } else {
#if defined(__AVX512F__)
        if constexpr (sizeof(V) == 64) return _mm512_fmsub_pd(a, b, product);
#endif
#if defined(__FMA__)
        if constexpr (sizeof(V) == 32) return _mm256_fmsub_pd(a, b, product);
        if constexpr (sizeof(V) == 16) return _mm_fmsub_pd(a, b, product);
#else
        return V{__builtin_fma(a[0], b[0], -product[0]), __builtin_fma(a[1], b[1], -product[1])};
#endif
    }
#else
    // Dekker's product of halves.
    auto upper = [](V x) { return x * 0x8000001p0 - (x * 0x8000001p0 - x); };
    V a1 = upper(a), a0 = a - a1, b1 = upper(b), b0 = b - b1;
    return (((a1 * b1 - product) + a1 * b0) + a0 * b1) + a0 * b0;
#endif
}

// Whether a product has left the range from 2^-511 to 2^257, which no factor takes it more than 256 exponents beyond.
// Two bits of the exponent tell that, and they let zeros, infinities and NaN be.
template <class V> ALWAYS_INLINE bool has_strayed(V product) {
    constexpr std::uint64_t two_bits = 3ull << 60, strayed = 1ull << 60;
    if constexpr (std::is_same_v<V, double>) {
        return (bit_cast<std::uint64_t>(product) & two_bits) == strayed;
    } else {
        using W = Vector<std::uint64_t, sizeof(V) / sizeof(double)>;
#if defined(__AVX512F__)
        if constexpr (sizeof(V) == 64)
            return _mm512_cmpeq_epi64_mask(__m512i(W(product) & two_bits), __m512i(W{} + strayed));
#endif
        return lanes_of(V(W(product) & two_bits) == bit_cast<double>(strayed));
    }
}

template <class T> void multiply_block(const Block& block, double* table, Index slot_size, ProductTable& owner) {
    constexpr bool is_long = std::is_same_v<T, double>;
    auto multiply = [&owner](const char* row, double* slot, Index width) __attribute__((always_inline)) {
        bool strayed = false;
        each_piece(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
            constexpr int N = decltype(n)::value;
            Piece<N> x = read_piece<T, N>(row + c * sizeof(T));
            if (is_long && __builtin_expect(is_wild(x), 0)) {
                double tamed[N];
                write(tamed, x);
                tame_factors(owner, slot + c, tamed, N);
                x = read<Piece<N>>(tamed);
            }
            Piece<N> hi = read<Piece<N>>(slot + c), product = hi * x;
            write(slot + c, product);
            if constexpr (is_long)
                write(slot + width + c, read<Piece<N>>(slot + width + c) * x + product_error(hi, x, product));
            strayed |= has_strayed(product);
        });
        slot[(1 + is_long) * width] += 1;
        if (__builtin_expect(strayed, 0)) set_exponents_aside(owner, slot);
    };
    const char* src = block.src;
    const Index *order = block.order, stride = block.stride;
    auto multiply_one = [=](Index r, double* slot, Index) __attribute__((always_inline)) {
        const char* row = src + r * stride;
        multiply(row, slot, 1);
    };
    auto multiply_any = [=](Index r, double* slot, Index width) __attribute__((always_inline)) {
        if (order) {
            const char* ahead = src + order[r + lookahead / 2] * stride;
            const Index bytes = smaller<Index>(width * sizeof(T), 512);
            for (Index line = 0; line < bytes; line += 64) fetch_soon(ahead + line);
            fetch_soon(ahead + bytes - 1);
        }
        multiply(src + (order ? order[r] : r) * stride, slot, width);
    };
    if (block.width == 1 && !order) each_row_of_width<1>(block, table, 2 + is_long, multiply_one);
    else each_row_of_width<0>(block, table, slot_size, multiply_any);
}

ALWAYS_INLINE Doubles power_of_two(Mask power) { return Doubles(Words(power + 1023) << 52); }

// (hi + lo) * 2^exponent, from this many factors. Only products of doubles use `lo`.
template <class T> struct Products {
    static constexpr bool is_long = std::is_same_v<T, double>;
    Doubles hi, lo, factors;
    Mask exponent;

    // Leaves zeros, infinities and NaN as they are.
    ALWAYS_INLINE void set_exponent_aside() {
        Doubles size = magnitude(hi);
        Mask shift = (Mask(Words(size) >> 52) - 1023) & (size > 0) & (size < infinity);
        hi = Doubles(Words(hi) - (Words(shift) << 52));
        if constexpr (is_long) lo *= power_of_two(-shift);
        exponent += shift;
    }

    ALWAYS_INLINE void multiply(const Products& other) {
        Doubles product = hi * other.hi;
        if constexpr (is_long) lo = product_error(hi, other.hi, product) + (hi * other.lo + lo * other.hi);
        hi = product, factors += other.factors, exponent += other.exponent;
    }

    // Every type gives zero or infinity well within this limit.
    ALWAYS_INLINE Mask exponent_within(int limit) const {
        return exponent < -limit ? Mask{} - limit : exponent > limit ? Mask{} + limit : exponent;
    }

    // Each multiplication of narrow factors is off by at most 2^-53 of the product, once its digits overflow a double.
    ALWAYS_INLINE Rounded<T> round_narrow() const {
        Doubles error = factors <= 53 / Format<T>::digits ? Doubles{} : (factors + 1) * 0x1p-52;
        auto round = [](Doubles x) __attribute__((always_inline)) {
            // narrow_lanes would round twice below float's normal range. The last place of 2^-81 is bfloat16's there.
            if constexpr (std::is_same_v<T, BFloat>) {
                Doubles size = magnitude(x), tiny = size + 0x1p-81 - 0x1p-81;
                x = size < 0x1p-126 ? Doubles(Words(tiny) | (Words(x) & sign_bit<double>)) : x;
            }
            return narrow_lanes<T>(x);
        };
        auto low = round(hi * (1 - error)), high = round(hi * (1 + error));
        return {__builtin_convertvector(low, Vector<Bits<T>>), lanes_of(low == high)};
    }

    // Nearly every product of floats is in float's normal range, and more last places from a tie than it has factors.
    ALWAYS_INLINE bool is_far_from_ties() const {
        constexpr std::uint64_t dropped = (1ull << 29) - 1, tie = 1ull << 28;
        constexpr std::uint64_t two_to_52 = 1075ull << 52;
        // The sum's last bits are the margin as an integer, and the dropped bits are put likewise to compare with it.
        Words margin = Words(2 * factors + 0x1p52);
        Doubles past = Doubles(((Words(hi) + (margin - tie)) & dropped) | two_to_52);
        return (lanes_above(past, 4 * factors + 0x1p52) & lanes_above(magnitude(hi), all(0x1p-126))) ==
               first_lanes(lanes);
    }

    // After n factors `lo` is under n 2^-53 of `hi`, and the next step is off by a few times 2^-53 of that. All steps
    // together are off by under n^2 2^-104 of `hi`. Two factors leave no error.
    template <bool Scaled> ALWAYS_INLINE Rounded<T> round_long() const {
        Doubles size = magnitude(hi), bound = factors <= 2 ? Doubles{} : factors * factors * 0x1p-100;
        // A subnormal result is rounded twice, so both ends must still enclose the product after the first time.
        if constexpr (Scaled) bound += exponent < -1021 ? all(0x1p-50) : Doubles{};
        Doubles low = hi + (lo - bound * size), high = hi + (lo + bound * size);
        if constexpr (Scaled) {
            Mask power = exponent_within(1200), half = Mask(Words(power + 1200) >> 1) - 600;
            low = low * power_of_two(half) * power_of_two(power - half);
            high = high * power_of_two(half) * power_of_two(power - half);
        }
        Mask ordinary = (size > 0) & (size < infinity);
        Words special = hi == hi ? Words(hi) : Words{} + nan_bits<double>;
        return {ordinary ? Words(low) : special, lanes_of((low == high) | ~ordinary)};
    }

    // The rounded product with one more factor, which is 1 where `counts` is 0. For products with no exponent.
    ALWAYS_INLINE Rounded<T> rounded_with_tame(Doubles last, double counts) {
        multiply({last, Doubles{}, all(counts), Mask{}});
        if constexpr (std::is_same_v<T, float>)
            if (is_far_from_ties()) return {Vector<Bits<T>>(__builtin_convertvector(hi, Vector<float>)), ~0u};
        if constexpr (is_long) return round_long<false>();
        else return round_narrow();
    }

    // The same for any products, and any last factor.
    ALWAYS_INLINE Rounded<T> rounded_with(Doubles last, double counts) {
        Products other{last, Doubles{}, all(counts), Mask{}};
        if constexpr (is_long) other.set_exponent_aside();
        multiply(other);
        set_exponent_aside();
        if constexpr (is_long) {
            Rounded<T> result = round_long<true>();
            result.sure &= ~lanes_of((magnitude(last) < 0x1p-1022) & (last != 0));
            return result;
        } else {
            hi *= power_of_two(exponent_within(400));
            return round_narrow();
        }
    }
};

// A vector holds neighbouring columns of one slot, or `Across` narrow rows, one column of neighbouring slots.
template <class T, bool Across>
int round_slots(const Scatter& job, Placement place, const ProductView* tables, int table_count, Index first,
                Index count, int* unsure) {
    constexpr bool is_long = Products<T>::is_long;
    const ProductView front = tables[0];
    const Index width = job.width, slot_size = front.slot_size, dst_stride = job.dst_stride;
    char* const dst = job.dst;
    const bool keep = job.start == Start::keep, scaled = table_count > 1 || front.exponents;
    const bool adjacent = !Across || (!place.targets && dst_stride == sizeof(T));
    auto load = [](auto* at, Index step) __attribute__((always_inline)) {
        Vector<std::remove_cv_t<std::remove_pointer_t<decltype(at)>>> values;
        if constexpr (Across)
            for (int lane = 0; lane < lanes; ++lane) values[lane] = at[lane * step];
        else values = read<decltype(values)>(at);
        return values;
    };
    int found = 0;
    for (Index slot = first; slot < first + count; slot += Across ? lanes : 1) {
        Index c = 0;
        // The usual case of a wide row, with nothing to decide for each vector.
        if (const double* at = front.slots + slot * slot_size; !Across && !scaled && at[(1 + is_long) * width] > 0) {
            char* out = dst + (place.targets ? place.targets[slot] : place.base + slot) * dst_stride;
            for (Doubles factors = all(at[(1 + is_long) * width]); c + lanes <= width; c += lanes) {
                Products<T> product{read<Doubles>(at + c), is_long ? read<Doubles>(at + width + c) : Doubles{}, factors,
                                    Mask{}};
                Doubles old = keep ? read_doubles<T>(out + c * sizeof(T)) : all(1);
                if (is_long && is_wild(old)) break;
                Rounded<T> result = product.rounded_with_tame(old, keep);
                if (~result.sure & first_lanes(lanes)) break;
                write(out + c * sizeof(T), result.bits);
            }
        }
        for (; c < width; c += Across ? 1 : lanes) {
            auto products_of = [&](const ProductView& table) __attribute__((always_inline)) {
                const double *at = table.slots + slot * slot_size, *factors = at + (1 + is_long) * width;
                return Products<T>{load(at + c, slot_size), is_long ? load(at + width + c, slot_size) : Doubles{},
                                   Across ? load(factors, slot_size) : all(*factors),
                                   table.exponents ? Mask(load(table.exponents + slot * width + c, width)) : Mask{}};
            };
            Products<T> product = products_of(front);
            for (int t = 1; t < table_count; ++t)
                product.set_exponent_aside(), product.multiply(products_of(tables[t]));
            int here = int(smaller<Index>(Across ? first + count - slot : width - c, lanes));
            unsigned hit =
                first_lanes(here) & (Across ? lanes_of(product.factors > 0) : -unsigned(product.factors[0] > 0));
            if (!hit) continue;

            auto address = [&](int lane) {
                Index segment = place.targets ? place.targets[slot + lane] : place.base + slot + lane;
                return dst + segment * dst_stride + c * sizeof(T);
            };
            Bits<T> apart[lanes];
            if (keep && !adjacent)
                for (int lane = 0; lane < lanes; ++lane) apart[lane] = lane < here ? read<Bits<T>>(address(lane)) : 0;
            Doubles old = keep ? read_doubles<T>(adjacent ? address(0) : reinterpret_cast<char*>(apart), here) : all(1);
            Rounded<T> result = scaled || (is_long && is_wild(old)) ? product.rounded_with(old, keep)
                                                                    : product.rounded_with_tame(old, keep);
            unsigned sure = hit & result.sure;
            if (adjacent) write_lanes(address(0), result.bits, sure);
            else for_each_lane(sure, [&](int lane) { write<Bits<T>>(address(lane), result.bits[lane]); });
            for_each_lane(hit & ~sure, [&](int lane) {
                unsure[found++] = int((slot - first) * width + c + lane * (Across ? width : 1));
            });
        }
    }
    return found;
}

template <class T>
int round_products(const Scatter& job, Placement place, const ProductView* tables, int table_count, Index first,
                   Index count, int* unsure) {
    auto round = 2 * job.width <= lanes ? round_slots<T, true> : round_slots<T, false>;
    return round(job, place, tables, table_count, first, count, unsure);
}

}  // namespace
}  // namespace samebits
