// Moving a tile of any type and strides to and from rows of `Real`s.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

#ifdef DENSE_DOUBLES
template <class T> DENSE_INLINE Floats widened(const char* at, int count) {
    if constexpr (std::is_class_v<T>) {
        Floats x{};
        for (int i = 0; i < count; ++i) x[i] = widen(read<T>(at + i * sizeof(T)));
        return x;
    } else {
        return __builtin_convertvector(load_some<T>(at, count), Floats);
    }
}

template <class T> DENSE_INLINE void narrow_into(char* at, Floats x, int count) {
    if constexpr (std::is_floating_point_v<T>) {
        store_some<T>(at, __builtin_convertvector(x, Vector<T>), count);
    } else {
        for (int i = 0; i < count; ++i) {
            if constexpr (std::is_class_v<T>) write(at + i * sizeof(T), narrow<T>(x[i]));
            else at[i] = x[i] != 0;
        }
    }
}
#else
// `count` adjacent elements as floats.
template <class T> DENSE_INLINE Floats widened(const char* at, int count) {
    if constexpr (std::is_same_v<T, float>) {
        return load_some<float>(at, count);
    } else if constexpr (std::is_same_v<T, std::uint8_t>) {
        auto bytes = load_some<T>(at, count);
#if defined(__AVX512F__)
        return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(__m128i(bytes)));
#elif defined(__AVX2__)
        return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<long long>(bytes))));
#else
        return __builtin_convertvector(__builtin_convertvector(bytes, Ints), Floats);
#endif
    } else if constexpr (std::is_same_v<T, BFloat>) {
        auto bits = load_some<std::uint16_t>(at, count);
#if defined(__AVX512F__)
        return Floats(Unsigneds(_mm512_cvtepu16_epi32(__m256i(bits))) << 16);
#elif defined(__AVX2__)
        return Floats(Unsigneds(_mm256_cvtepu16_epi32(__m128i(bits))) << 16);
#else
        return Floats(__builtin_convertvector(bits, Unsigneds) << 16);
#endif
    } else {
        auto bits = load_some<std::uint16_t>(at, count);
#if defined(__AVX512F__)
        return _mm512_cvtph_ps(__m256i(bits));
#elif defined(__AVX2__)
        return _mm256_cvtph_ps(__m128i(bits));
#elif defined(__aarch64__)
        return vcvt_f32_f16(float16x4_t(bits));
#else
        return Floats{widen(Half{bits[0]}), widen(Half{bits[1]}), widen(Half{bits[2]}), widen(Half{bits[3]})};
#endif
    }
}

// Writes `count` adjacent elements, each rounded to nearest even. A byte stands for a bool.
template <class T> DENSE_INLINE void narrow_into(char* at, Floats x, int count) {
    using Shorts = Vector<std::uint16_t>;
    if constexpr (std::is_same_v<T, float>) {
        store_some<float>(at, x, count);
    } else if constexpr (std::is_same_v<T, std::uint8_t>) {
        Ints flags = (x != 0) & 1;
#if defined(__AVX2__) && !defined(__AVX512F__)
        __m128i shorts =
            _mm_packs_epi32(_mm256_castsi256_si128(__m256i(flags)), _mm256_extracti128_si256(__m256i(flags), 1));
        store_some<T>(at, bit_cast<Vector<T> >(_mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts))), count);
#else
        store_some<T>(at, __builtin_convertvector(flags, Vector<T>), count);
#endif
    } else if constexpr (std::is_same_v<T, BFloat>) {
        Unsigneds bits = (Unsigneds(x) + 0x7fff + (Unsigneds(x) >> 16 & 1)) >> 16;
        bits = x == x ? bits : Unsigneds{} + nan_bits<BFloat>;
        store_some<std::uint16_t>(at, __builtin_convertvector(bits, Shorts), count);
    } else {
#if defined(__AVX512F__)
        Shorts bits = Shorts(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
        Shorts bits = Shorts(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
        Shorts bits = Shorts(vcvt_f16_f32(x));
#else
        Shorts bits{narrow<Half>(x[0]), narrow<Half>(x[1]), narrow<Half>(x[2]), narrow<Half>(x[3])};
#endif
        store_some<std::uint16_t>(at, bits, count);
    }
}
#endif

// A transposition follows more streams than the hardware can, so it fetches this many bytes ahead in each.
constexpr Index lead = 256;

template <class T> void load_as(const Tile& given, Real* to, Index pitch) {
    constexpr Index size = sizeof(T);
    const Tile tile = given;
    if (tile.row_stride == size && tile.column_stride != size && tile.column_stride && tile.rows > 2) {
        in_vectors(
            tile.columns, DENSE_STEP(Index column, int columns) {
                in_vectors(
                    tile.rows, DENSE_STEP(Index row, int rows) {
                        const char* from = tile.data + row * size + column * tile.column_stride;
                        Floats block[width];
#pragma GCC unroll 16
                        for (int i = 0; i < width; ++i) {
                            fetch_soon(from + i * tile.column_stride + lead);
                            block[i] = i < columns ? widened<T>(from + i * tile.column_stride, rows) : Floats{};
                        }
                        transpose(block);
#pragma GCC unroll 16
                        for (int i = 0; i < width; ++i)
                            if (i < rows) store_some<Real>(to + (row + i) * pitch + column, block[i], columns);
                    });
            });
        return;
    }
    for (Index row = 0; row < tile.rows; ++row, to += pitch) {
        const char* from = tile.data + row * tile.row_stride;
        if (tile.column_stride == size) {
            in_vectors(
                tile.columns, DENSE_STEP(Index at, int count) {
                    store_some<Real>(to + at, widened<T>(from + at * size, count), count);
                });
        } else if (!tile.column_stride) {
            Floats x = splat(std::is_same_v<T, Real> ? read<Real>(from) : widened<T>(from, 1)[0]);
            in_vectors(tile.columns, DENSE_STEP(Index at, int count) { store_some<Real>(to + at, x, count); });
        } else if (std::is_same_v<T, Real> && tile.column_stride == 2 * size) {
            in_vectors(
                tile.columns, DENSE_STEP(Index at, int count) {
                    int span = 2 * count - 1;
                    Floats first = load_some<Real>(from + 2 * at * size, smaller(span, width));
                    Floats second = load_some<Real>(from + (2 * at + width) * size, larger(span - width, 0));
                    store_some<Real>(to + at, even_lanes(first, second), count);
                });
        } else {
            for (Index at = 0; at < tile.columns; ++at) {
                T x = read<T>(from + at * tile.column_stride);
                if constexpr (std::is_class_v<T>) to[at] = widen(x);
                else to[at] = Real(x);
            }
        }
    }
}

template <class T> void store_as(const Tile& given, const Real* from, Index pitch) {
    constexpr Index size = sizeof(T);
    const Tile tile = given;
    if (tile.row_stride == size && tile.column_stride != size && tile.rows > 2) {
        in_vectors(
            tile.columns, DENSE_STEP(Index column, int columns) {
                in_vectors(
                    tile.rows, DENSE_STEP(Index row, int rows) {
                        Floats block[width];
#pragma GCC unroll 16
                        for (int i = 0; i < width; ++i)
                            block[i] =
                                i < rows ? load_some<Real>(from + (row + i) * pitch + column, columns) : Floats{};
                        transpose(block);
                        char* to = tile.data + row * size + column * tile.column_stride;
#pragma GCC unroll 16
                        for (int i = 0; i < width; ++i) {
                            if (i >= columns) continue;
                            fetch_soon(to + i * tile.column_stride + lead);
                            narrow_into<T>(to + i * tile.column_stride, block[i], rows);
                        }
                    });
            });
        return;
    }
    for (Index row = 0; row < tile.rows; ++row, from += pitch) {
        char* to = tile.data + row * tile.row_stride;
        if (tile.column_stride == size) {
            in_vectors(
                tile.columns, DENSE_STEP(Index at, int count) {
                    narrow_into<T>(to + at * size, load_some<Real>(from + at, count), count);
                });
        } else if constexpr (std::is_same_v<T, Real>) {
            for (Index at = 0; at < tile.columns; ++at) write(to + at * tile.column_stride, from[at]);
        } else {
            for (Index at = 0; at < tile.columns; ++at)
                narrow_into<T>(to + at * tile.column_stride, splat(from[at]), 1);
        }
    }
}

void store_pairs(const Tile& given, const Real* first, const Real* second, Index pitch) {
    const Tile tile = given;
    constexpr auto lanes = std::make_index_sequence<width>();
    for (Index row = 0; row < tile.rows; ++row, first += pitch, second += pitch) {
        Real* to = reinterpret_cast<Real*>(tile.data + row * tile.row_stride);
        in_vectors(
            tile.columns, DENSE_STEP(Index at, int count) {
                Floats a = load_some<Real>(first + at, count), b = load_some<Real>(second + at, count);
                store_some<Real>(to + 2 * at, zipped<0>(a, b, lanes), smaller(2 * count, width));
                if (2 * count > width) store_some<Real>(to + 2 * at + width, zipped<1>(a, b, lanes), 2 * count - width);
            });
    }
}

// The rare types, one element at a time.
template <class T> void load_slowly(const Tile& tile, Real* to, Index pitch) {
    for (Index row = 0; row < tile.rows; ++row)
        for (Index at = 0; at < tile.columns; ++at)
            to[row * pitch + at] = Real(read<T>(tile.data + row * tile.row_stride + at * tile.column_stride));
}

void load_tile(const Tile& tile, Real* to, Index pitch) {
    switch (tile.type) {
        case Type::f32: return load_as<float>(tile, to, pitch);
        case Type::bf16: return load_as<BFloat>(tile, to, pitch);
        case Type::f16: return load_as<Half>(tile, to, pitch);
        case Type::f64: return FOR_REAL(load_slowly, load_as)<double>(tile, to, pitch);
        case Type::i64: return load_slowly<std::int64_t>(tile, to, pitch);
        case Type::i32: return load_slowly<std::int32_t>(tile, to, pitch);
        case Type::i16: return load_slowly<std::int16_t>(tile, to, pitch);
        case Type::i8: return load_slowly<std::int8_t>(tile, to, pitch);
        default: return load_as<std::uint8_t>(tile, to, pitch);
    }
}

void store_tile(const Tile& tile, const Real* from, Index pitch) {
    switch (tile.type) {
#ifdef DENSE_DOUBLES
        case Type::f64: return store_as<double>(tile, from, pitch);
#endif
        case Type::f32: return store_as<float>(tile, from, pitch);
        case Type::bf16: return store_as<BFloat>(tile, from, pitch);
        case Type::f16: return store_as<Half>(tile, from, pitch);
        default: return store_as<std::uint8_t>(tile, from, pitch);
    }
}

}  // namespace
}  // namespace samebits::dense
