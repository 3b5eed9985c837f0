// Strips whose `b` is contiguous along k, as a layer's weight is. It is transposed in registers, and never copied.
// A token that is decoded reads each weight once, so these need only keep up with memory, for which 256 bits are
// enough.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

constexpr int lanes = width < 8 ? width : 8;
using Lanes = Vector<float, lanes>;

#if defined(__AVX2__)
DENSE_INLINE Lanes fused_lanes(Lanes a, Lanes b, Lanes c) { return _mm256_fmadd_ps(a, b, c); }

// Word i of each column's next 16 bytes, in words[i].
DENSE_INLINE void turn(const char* const* columns, Index at, Lanes (&words)[4]) {
    Lanes x[4];
    EACH(j, 4) {
        __m256 low = _mm256_castps128_ps256(read<__m128>(columns[j] + at));
        x[j] = _mm256_insertf128_ps(low, read<__m128>(columns[j + 4] + at), 1);
    }
    Lanes a = _mm256_shuffle_ps(x[0], x[1], 0x44), b = _mm256_shuffle_ps(x[0], x[1], 0xee);
    Lanes c = _mm256_shuffle_ps(x[2], x[3], 0x44), d = _mm256_shuffle_ps(x[2], x[3], 0xee);
    words[0] = _mm256_shuffle_ps(a, c, 0x88), words[1] = _mm256_shuffle_ps(a, c, 0xdd);
    words[2] = _mm256_shuffle_ps(b, d, 0x88), words[3] = _mm256_shuffle_ps(b, d, 0xdd);
}
#else
DENSE_INLINE Lanes fused_lanes(Lanes a, Lanes b, Lanes c) { return fused(a, b, c); }

DENSE_INLINE void turn(const char* const* columns, Index at, Lanes (&words)[4]) {
    EACH(j, 4) words[j] = read<Lanes>(columns[j] + at);
    transpose(words);
}
#endif

// Takes `groups` vectors of columns, from `first` on and `gap` apart. Lanes past the last column repeat the first.
template <class T, int rows, int groups>
DENSE_INLINE void multiply_turning(const Strip<float>& strip, Index first, Index gap) {
    constexpr int in_word = sizeof(float) / sizeof(T), in_line = 64 / sizeof(T), span = groups * lanes;
    const Index count = ceil_div(strip.columns - first, gap), depth = strip.depth;
    const char *columns[span], *a[rows];
    for (int j = 0; j < span; ++j) columns[j] = strip.b + (j < count ? first + j * gap : first) * strip.b_offsets[0];
    float kept[rows][span] = {};
    Lanes sums[rows][groups];
    EACH(r, rows) {
        a[r] = strip.a[r] + strip.a_offsets[0];
        for (Index j = 0; strip.continues && j < count; ++j) kept[r][j] = strip.c[r * strip.pitch + first + j * gap];
        EACH(g, groups) sums[r][g] = read<Lanes>(kept[r] + g * lanes);
    }
    auto step = DENSE_STEP(int g, Index k, Lanes b) {
        EACH(r, rows) sums[r][g] = fused_lanes(read<float>(a[r] + k * sizeof(float)) - Lanes{}, b, sums[r][g]);
    };
    auto take_words = DENSE_STEP(int g, Index k) {
        using Words = Vector<std::uint32_t, lanes>;
        Lanes words[4];
        turn(columns + g * lanes, k * sizeof(T), words);
        EACH(i, 4) {
            if constexpr (in_word == 1) step(g, k + i, words[i]);
            else
                step(g, k + 2 * i, Lanes(Words(words[i]) << 16)),
                    step(g, k + 2 * i + 1, Lanes(Words(words[i]) & 0xffff0000));
        }
    };
    Index k = 0;
    for (; k + in_line <= depth; k += in_line) {
        EACH(g, groups) {
            EACH(j, lanes) __builtin_prefetch(columns[g * lanes + j] + k * sizeof(T) + 512);
            EACH(quarter, 4) take_words(g, k + quarter * 4 * in_word);
        }
    }
    for (; k + 4 * in_word <= depth; k += 4 * in_word) EACH(g, groups) take_words(g, k);
    for (; k < depth; ++k) {
        float b[span];
        for (int j = 0; j < span; ++j) b[j] = widen(read<T>(columns[j] + k * sizeof(T)));
        EACH(g, groups) step(g, k, read<Lanes>(b + g * lanes));
    }
    EACH(r, rows) {
        EACH(g, groups) write(kept[r] + g * lanes, sums[r][g]);
        for (Index j = 0, column = first; j < count; ++j, column += gap) {
            float bias = strip.bias ? strip.bias[column] : 0;
            strip.c[r * strip.pitch + column] = strip.ends ? kept[r][j] + 0.0f + bias : kept[r][j];
        }
    }
}

template <class T, int rows> void multiply_turning(const Strip<float>& strip) {
    // Where a byte holds more work, few rows need more chains side by side to keep the FMA units busy.
    constexpr int groups = rows < 3 && sizeof(T) == 2 ? 2 : 1;
    // Each lane goes on to the column after its last, so that it reads one long stream, which the hardware fetches
    // well.
    const Index gap = ceil_div(strip.columns, groups * lanes);
    for (Index first = 0; first < gap; ++first) multiply_turning<T, rows, groups>(strip, first, gap);
}

template <class T, std::size_t... row> StripLoop<float> turning_loop(int rows, std::index_sequence<row...>) {
    static constexpr StripLoop<float> loops[] = {multiply_turning<T, row + 1>...};
    return loops[rows - 1];
}

StripLoop<float> turning_loop(Type of_b, int rows) {
    constexpr auto each = std::make_index_sequence<strip_rows>();
    return of_b == Type::bf16 ? turning_loop<BFloat>(rows, each) : turning_loop<float>(rows, each);
}

}  // namespace
}  // namespace samebits::dense
