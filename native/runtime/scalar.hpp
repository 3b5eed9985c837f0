// One element at a time: bits, exact widening, and rounding once.
// Everything here has internal linkage, since the file is compiled for several instruction sets.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "runtime/types.hpp"

namespace samebits {
namespace {

template <class T> struct Format;
template <> struct Format<Half> {
    using Bits = std::uint16_t;
    static constexpr int digits = 11, bias = 15;
};
template <> struct Format<BFloat> {
    using Bits = std::uint16_t;
    static constexpr int digits = 8, bias = 127;
};
template <> struct Format<float> {
    using Bits = std::uint32_t;
    static constexpr int digits = 24, bias = 127;
};
template <> struct Format<double> {
    using Bits = std::uint64_t;
    static constexpr int digits = 53, bias = 1023;
};

template <class T> using Bits = typename Format<T>::Bits;
template <class T> constexpr Bits<T> sign_bit = Bits<T>(1) << (8 * sizeof(T) - 1);
template <class T> constexpr Bits<T> infinity_bits = Bits<T>(2 * Format<T>::bias + 1) << (Format<T>::digits - 1);
template <class T> constexpr Bits<T> nan_bits = infinity_bits<T> | Bits<T>(1) << (Format<T>::digits - 2);
template <class T> constexpr Bits<T> one_bits = Bits<T>(Format<T>::bias) << (Format<T>::digits - 1);

template <class T> constexpr T smaller(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T larger(T a, T b) { return a < b ? b : a; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// Users' buffers need not be aligned, so all access goes through these two.
template <class T> inline T read(const void* at) {
    T value;
    __builtin_memcpy(&value, at, sizeof value);
    return value;
}

template <class T> inline void write(void* at, T value) { __builtin_memcpy(at, &value, sizeof value); }

// Fetches into the second-level cache, which keeps more misses in flight than the first can.
inline void fetch_soon(const void* at) { __builtin_prefetch(at, 0, 2); }

// Fetches the start of a later pair of rows, when row r of `rows` is about to be folded from one list into the other.
inline void fetch_pair(char* const* to, const char* const* from, Index r, Index rows, Index row_bytes) {
    constexpr Index ahead = 16;
    for (Index line = 0; r + ahead < rows && line < smaller<Index>(row_bytes, 256); line += 64) {
        fetch_soon(to[r + ahead] + line);
        fetch_soon(from[r + ahead] + line);
    }
}

template <class To, class From> inline To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    return read<To>(&value);
}

template <class T> constexpr bool is_nan(Bits<T> bits) { return Bits<T>(bits & ~sign_bit<T>) > infinity_bits<T>; }

// a + b - sum, exactly, where sum is the rounded a + b (Knuth's two-sum). NaN if anything overflowed.
template <class V> inline V rounding_error(V a, V b, V sum) {
    V b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

inline float widen(float x) { return x; }
inline double widen(double x) { return x; }
inline float widen(BFloat x) { return bit_cast<float>(std::uint32_t(x.bits) << 16); }
inline float widen(Half x) {
    std::uint32_t sign = std::uint32_t(x.bits & 0x8000) << 16, rest = x.bits & 0x7fff;
    if (rest >= 0x7c00) return bit_cast<float>(sign | 0x7f800000 | rest << 13);
    if (rest >= 0x0400) return bit_cast<float>(sign | ((rest << 13) + (112u << 23)));
    return bit_cast<float>(sign | bit_cast<std::uint32_t>(float(rest) * 0x1p-24f));
}

// Rounds mantissa * 2^exponent to nearest even. The mantissa's top bit is set, and its lowest bit
// also stands for any nonzero bits below it.
template <class T> inline Bits<T> round_once(bool negative, std::uint64_t mantissa, Index exponent) {
    constexpr int digits = Format<T>::digits, bias = Format<T>::bias;
    Bits<T> sign = negative ? sign_bit<T> : 0;
    Index biased = exponent + 63 + bias;
    if (biased > 2 * bias) return sign | infinity_bits<T>;
    Index dropped = 64 - digits + (biased < 1 ? 1 - biased : 0);
    if (dropped > 64) return sign;
    std::uint64_t kept = dropped == 64 ? 0 : mantissa >> dropped, rest = mantissa << (64 - dropped);
    kept += (rest | (kept & 1)) > 1ull << 63;
    // The leading bit of `kept` adds the missing one to the exponent field, and a carry adds another.
    return sign | Bits<T>((std::uint64_t(larger<Index>(biased, 1) - 1) << (digits - 1)) + kept);
}

// A finite double as mantissa * 2^exponent.
struct Parts {
    bool negative;
    std::uint64_t mantissa;
    int exponent;
};

inline Parts parts_of(double x) {
    auto bits = bit_cast<std::uint64_t>(x);
    int field = bits >> 52 & 0x7ff;
    return {bool(bits >> 63), (bits & ((1ull << 52) - 1)) | std::uint64_t(field != 0) << 52, larger(field, 1) - 1075};
}

// The bits of x rounded to T, with the one quiet NaN for every NaN.
template <class T> inline Bits<T> narrow(double x) {
    if (x != x) return nan_bits<T>;
    if constexpr (std::is_floating_point_v<T>) {
        return bit_cast<Bits<T>>(T(x));
    } else {
        Parts p = parts_of(x);
        if (!p.mantissa) return p.negative ? sign_bit<T> : 0;
        int shift = __builtin_clzll(p.mantissa);
        return round_once<T>(p.negative, p.mantissa << shift, p.exponent - shift);
    }
}

template <class T> struct Complex {
    T real, imag;

    // Four products and two sums, each rounded. The barrier keeps any compiler from fusing them.
    Complex times(Complex other) const {
        T products[] = {real * other.real, imag * other.imag, real * other.imag, imag * other.real};
        asm("" : "+m"(products));
        return {products[0] - products[1], products[2] + products[3]};
    }
};

constexpr bool is_float(Type type) { return type <= Type::f64; }
constexpr bool is_complex(Type type) { return type == Type::c64 || type == Type::c128; }

constexpr Index size_of(Type type) {
    constexpr int sizes[] = {2, 2, 4, 8, 8, 16, 1, 1, 2, 4, 8, 1, 2, 4, 8};
    return sizes[int(type)];
}

template <class Visit> inline auto with_float(Type type, Visit visit) {
    switch (type) {
        case Type::f16: return visit(Half{});
        case Type::bf16: return visit(BFloat{});
        case Type::f32: return visit(float{});
        case Type::f64: return visit(double{});
        default: throw std::invalid_argument("not a real floating type");
    }
}

// Bool is visited as an unsigned byte.
template <class Visit> inline auto with_integer(Type type, Visit visit) {
    switch (type) {
        case Type::i8: return visit(std::int8_t{});
        case Type::i16: return visit(std::int16_t{});
        case Type::i32: return visit(std::int32_t{});
        case Type::i64: return visit(std::int64_t{});
        case Type::boolean:
        case Type::u8: return visit(std::uint8_t{});
        case Type::u16: return visit(std::uint16_t{});
        case Type::u32: return visit(std::uint32_t{});
        case Type::u64: return visit(std::uint64_t{});
        default: throw std::invalid_argument("not an integer type");
    }
}

template <class Visit> inline auto with_ids(Ids ids, Visit visit) {
    if (ids.bytes == 8) return visit(static_cast<const std::int64_t*>(ids.data));
    if (ids.bytes == 4) return visit(static_cast<const std::int32_t*>(ids.data));
    return visit(static_cast<const std::int16_t*>(ids.data));
}

inline Ids ids_from(Ids ids, Index row) { return {static_cast<const char*>(ids.data) + row * ids.bytes, ids.bytes}; }

}  // namespace
}  // namespace samebits
