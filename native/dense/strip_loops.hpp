// The inner loop of every product. Each lane of each accumulator is one output's chain, so tiling changes no bit.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

// As many as leave a register for each vector of `b`, and one for `a`.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int strip_vectors = 4;
#else
constexpr int strip_vectors = 2;
#endif

template <Reading reading, int rows, int vectors> void multiply_strip(const Strip<Real>& strip) {
    const int last = int(strip.columns) - (vectors - 1) * width;
    auto part = DENSE_STEP(const Real* row, int v) {
        return v < vectors - 1 ? load(row + v * width) : load_some<Real>(row + v * width, last);
    };
    Real* const c = strip.c;
    const Index pitch = strip.pitch, lead = strip.lead;
    const char* a[rows];
    Floats sums[rows][vectors];
    EACH(r, rows) a[r] = strip.a[r];
    if (strip.continues) {
        EACH(r, rows) EACH(v, vectors) {
            sums[r][v] = part(c + r * pitch, v);
            fetch_soon(c + (r + rows) * pitch + v * width);
        }
    } else {
        EACH(r, rows) EACH(v, vectors) {
            sums[r][v] = Floats{};
            __builtin_prefetch(c + r * pitch + v * width, 1);
        }
    }
    const char* b = strip.b;
    const Index* b_offset = strip.b_offsets;
    const Index *offset = strip.a_offsets, *end = offset + strip.depth;
    do {
        Floats row[vectors];
        if constexpr (reading == Reading::packed) {
            EACH(v, vectors) row[v] = read<Floats>(b + v * sizeof(Floats));
            b += sizeof row;
        } else {
            EACH(v, vectors) row[v] = part(reinterpret_cast<const Real*>(b + *b_offset), v);
            constexpr int lines = ceil_div(vectors * sizeof(Floats), 64);
            EACH(line, lines)
            if (reading == Reading::in_place) fetch_soon(b + *b_offset + lead + 64 * line);
            ++b_offset;
        }
        EACH(r, rows) {
            const Real* at = reinterpret_cast<const Real*>(a[r] + *offset);
            Floats factor = splat(read<Real>(at));
            EACH(v, vectors)
            sums[r][v] = fused(reading == Reading::by_lanes ? part(at, v) : factor, row[v], sums[r][v]);
        }
    } while (++offset != end);
    if (strip.ends) {
        // (sum + 0) + bias is sum + (bias + 0).
        EACH(v, vectors) {
            Floats bias = strip.bias ? part(strip.bias, v) + Real(0) : Floats{};
            EACH(r, rows) sums[r][v] += bias;
        }
    }
    EACH(r, rows) EACH(v, vectors) {
        if (v < vectors - 1) store(c + r * pitch + v * width, sums[r][v]);
        else store_some<Real>(c + r * pitch + v * width, sums[r][v], last);
    }
}

// Adds rows `first` to `first + count` of `b`, each read from end to end, which the hardware fetches well.
template <int count> DENSE_INLINE void add_long_rows(const Strip<Real>& strip, Index first) {
    const bool continues = first || strip.continues, ends = strip.ends && first + count == strip.depth;
    const Real *b[count], *const bias = strip.bias;
    Real* const c = strip.c;
    Floats a[count];
    EACH(k, count) {
        a[k] = splat(read<Real>(strip.a[0] + strip.a_offsets[first + k]));
        b[k] = reinterpret_cast<const Real*>(strip.b + (first + k) * strip.b_offsets[0]);
    }
    const Index lead = count * strip.b_offsets[0];
    in_vectors(
        strip.columns, DENSE_STEP(Index at, int some) {
            Floats sum = continues ? load_some<Real>(c + at, some) : Floats{};
            EACH(k, count) {
                if (at % (64 / sizeof(Real)) == 0) fetch_soon(reinterpret_cast<const char*>(b[k] + at) + lead);
                sum = fused(a[k], load_some<Real>(b[k] + at, some), sum);
            }
            if (ends) sum += bias ? load_some<Real>(bias + at, some) + Real(0) : Floats{};
            store_some<Real>(c + at, sum, some);
        });
}

void multiply_long_row(const Strip<Real>& strip) {
    Index k = 0;
    for (; k + 4 <= strip.depth; k += 4) add_long_rows<4>(strip, k);
    for (; k < strip.depth; ++k) add_long_rows<1>(strip, k);
}

template <std::size_t... number> StripLoop<Real> strip_numbered(int wanted, std::index_sequence<number...>) {
    static constexpr StripLoop<Real> loops[] = {
        multiply_strip<Reading(number % 3), number / 3 % strip_rows + 1, number / 3 / strip_rows + 1>...};
    return loops[wanted];
}

StripLoop<Real> strip_loop(Reading reading, int rows, int vectors) {
    int number = ((vectors - 1) * strip_rows + rows - 1) * 3 + int(reading);
    return strip_numbered(number, std::make_index_sequence<3 * strip_rows * strip_vectors>());
}

}  // namespace
}  // namespace samebits::dense
