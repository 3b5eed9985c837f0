// Sums over rows that are grouped by destination. A tile of columns stays in registers while a
// group's rows stream past. Each destination row belongs to one group, so writes cannot collide.
#pragma once

#include "scatter/certify.hpp"
#include "simd/loops.hpp"

namespace samebits {
namespace {

// The error bound of a plain sum grows with the square of its length, so long groups go in runs.
constexpr Index run_rows = 64;
constexpr Index panel_columns = 1024;
constexpr int tile_packs = lanes == 8 ? 4 : 2;

struct Rows {
    const char* src;
    Index stride;
    const Index* order;
    Index begin, end;

    template <int Bytes, class Visit> ALWAYS_INLINE void each(Index offset, Visit visit) const {
        const char* base = src + offset;
        for (Index i = begin; i < end; ++i) {
            const char* ahead = base + (order ? order[i + lookahead] : i + lookahead) * stride;
            for (int line = 0; line < Bytes; line += 64) fetch_soon(ahead + line);
            fetch_soon(ahead + Bytes - 1);
            visit(base + (order ? order[i] : i) * stride);
        }
    }
};

// Plain double sums of one pack of narrow values, with each lane's largest and smallest magnitude.
template <class T> struct PackSum {
    Doubles sum[2];
    FloatBits largest, below_smallest;  // the latter skips zeros, since 0 - 1 wraps round

    ALWAYS_INLINE void clear(double zero) {
        sum[0] = sum[1] = all(zero);
        largest = FloatBits{};
        below_smallest = ~FloatBits{};
    }

    ALWAYS_INLINE void add(const char* at, int count) {
        Floats x = to_floats<T, pack>(read_bits<T, pack>(at, count));
        sum[0] += half_of(x, 0);
        sum[1] += half_of(x, 1);
        FloatBits size = FloatBits(x) & 0x7fffffff, below = size - 1;
        largest = size > largest ? size : largest;
        below_smallest = below < below_smallest ? below : below_smallest;
    }

    // The largest magnitude in lanes that may have rounded, and zero elsewhere. A lane is exact if
    // all its partial sums fit 53 bits above the last digit of its smallest term.
    ALWAYS_INLINE Floats doubt(Index terms) const {
        using Ints = Vector<std::int32_t, pack>;
        int room = 53 - Format<T>::digits - (63 - __builtin_clzll(2 * terms - 1));
        Ints top = Ints(largest >> 23), spread = top - Ints(below_smallest >> 23);
        return Floats(Ints(largest) & (spread > room) & (top != 255));
    }
};

// Fewer than `terms` additions, each off by at most 2^-53 of terms * largest; the rest is margin.
constexpr double error_per_doubt(Index terms) { return double(terms * terms) * 0x1p-51; }

// Calls visit(packs, column, count) for tiles that cover the columns. `packs` is a compile-time
// constant, and `count` is the number of columns in each pack.
template <int Packs, class Visit> ALWAYS_INLINE void each_tile(Index column, Index end, Visit visit) {
    for (; column + Packs * pack <= end; column += Packs * pack)
        visit(std::integral_constant<int, Packs>{}, column, pack);
    if constexpr (Packs > 1) each_tile<Packs / 2>(column, end, visit);
    else if (column < end) visit(std::integral_constant<int, 1>{}, column, int(end - column));
}

template <class T> struct GroupSum {
    const Scatter& job;
    Rows rows;
    char* out;
    bool keep;

    ALWAYS_INLINE void put(Index column, Index count, Rounded<T> result) const {
        unsigned wanted = first_lanes(int(smaller<Index>(count, lanes)));
        write_lanes(out + column * sizeof(T), result.bits, wanted & result.sure);
        if (__builtin_expect(wanted & ~result.sure, 0)) put_slowly(column, wanted & ~result.sure);
    }

    __attribute__((noinline)) void put_slowly(Index column, unsigned unsure) const {
        for_each_lane(unsure, [&](int i) {
            sum_one_element(job, rows.order, rows.begin, rows.end, column + i, out + (column + i) * sizeof(T));
        });
    }

    template <int Packs>
    static ALWAYS_INLINE void add_rows(PackSum<T>* sums, const Rows& run, Index column, int count) {
        run.each<Packs * pack * sizeof(T)>(column * sizeof(T), [&](const char* row) __attribute__((always_inline)) {
#pragma GCC unroll 4
            for (int k = 0; k < Packs; ++k) sums[k].add(row + k * pack * sizeof(T), count);
        });
    }

    // One run of narrow values goes from registers straight to the destination.
    ALWAYS_INLINE void sum_short() const {
        Index terms = rows.end - rows.begin + keep;
        each_tile<tile_packs>(0, job.width, [&](auto packs, Index column, int count) __attribute__((always_inline)) {
            constexpr int Packs = decltype(packs)::value;
            PackSum<T> sums[Packs];
#pragma GCC unroll 4
            for (int k = 0; k < Packs; ++k) {
                sums[k].clear(keep ? -0.0 : 0.0);
                if (keep) sums[k].add(out + (column + k * pack) * sizeof(T), count);
            }
            add_rows<Packs>(sums, rows, column, count);
#pragma GCC unroll 4
            for (int k = 0; k < Packs; ++k) {
                Floats doubt = sums[k].doubt(terms);
                bool exact = !lanes_of(doubt != 0);
#pragma GCC unroll 2
                for (int half = 0; half < 2; ++half) {
                    if (count <= half * lanes) break;
                    Index at = column + k * pack + half * lanes;
                    Doubles sum = sums[k].sum[half];
                    if (exact) put(at, count - half * lanes, {round_exact<T>(sum), ~0u});
                    else
                        put(at, count - half * lanes,
                            round_within<T>(sum, half_of(doubt, half) * error_per_doubt(terms)));
                }
            }
        });
    }

    static ALWAYS_INLINE void add_run(Running* totals, const Rows& run, Index first, Index last) {
        if constexpr (std::is_same_v<T, double>) {
            each_tile<tile_packs / 2>(first, last,
                                      [&](auto packs, Index column, int count) __attribute__((always_inline)) {
                                          constexpr int Vectors = 2 * decltype(packs)::value;
                                          Running* stored = totals + (column - first) / lanes;
                                          Running sums[Vectors];
#pragma GCC unroll 4
                                          for (int k = 0; k < Vectors; ++k) sums[k] = stored[k];
                                          run.each<Vectors * sizeof(Doubles)>(
                                              column * sizeof(T), [&](const char* row) __attribute__((always_inline)) {
#pragma GCC unroll 4
                                                  for (int k = 0; k < Vectors; ++k)
                                                      if (int here = smaller(count - k % 2 * lanes, lanes); here > 0)
                                                          sums[k].add(read_doubles<T>(row + k * sizeof(Doubles), here));
                                              });
#pragma GCC unroll 4
                                          for (int k = 0; k < Vectors; ++k) stored[k] = sums[k];
                                      });
        } else {
            Index terms = run.end - run.begin;
            each_tile<tile_packs>(first, last, [&](auto packs, Index column, int count) __attribute__((always_inline)) {
                constexpr int Packs = decltype(packs)::value;
                PackSum<T> sums[Packs];
#pragma GCC unroll 4
                for (int k = 0; k < Packs; ++k) sums[k].clear(-0.0);
                add_rows<Packs>(sums, run, column, count);
#pragma GCC unroll 8
                for (int k = 0; k < 2 * Packs; ++k) {
                    Running& total = totals[(column - first) / lanes + k];
                    total.add(sums[k / 2].sum[k % 2]);
                    total.slack += half_of(sums[k / 2].doubt(terms), k % 2) * error_per_doubt(terms);
                }
            });
        }
    }

    __attribute__((noinline)) void sum_in_runs() const {
        Running totals[panel_columns / lanes];
        for (Index first = 0; first < job.width; first += panel_columns) {
            Index columns = smaller(panel_columns, job.width - first);
            for (Index c = 0; c < ceil_div(columns, pack) * pack; c += lanes) {
                int count = int(smaller<Index>(columns - c, lanes));
                Doubles old = keep && count > 0 ? read_doubles<T>(out + (first + c) * sizeof(T), count) : Doubles{};
                totals[c / lanes] = {old, Doubles{}, Doubles{}};
            }
            for (Rows run = rows; run.begin < rows.end; run.begin = run.end) {
                run.end = smaller(run.begin + run_rows, rows.end);
                add_run(totals, run, first, first + columns);
            }
            for (Index c = 0; c < columns; c += lanes) put(first + c, columns - c, certify<T>(totals[c / lanes]));
        }
    }
};

template <class T> void sum_groups(const Scatter& job, Placement place, GroupsView groups, Index first, Index last) {
    bool keep = job.start == Start::keep;
    auto row_of = [&](Index slot) {
        return job.dst + (place.targets ? place.targets[slot] : place.base + slot) * job.dst_stride;
    };
    for (Index slot = first; slot < last; ++slot) {
        Rows rows{job.src, job.src_stride, groups.order, groups.starts[slot], groups.starts[slot + 1]};
        if (rows.begin == rows.end) {
            if (job.start == Start::fresh) __builtin_memset(row_of(slot), 0, job.width * sizeof(T));
            continue;
        }
        if (Index next = slot + 4; keep && next < last && groups.starts[next] < groups.starts[next + 1])
            for (Index line = 0; line < smaller<Index>(job.width * sizeof(T), 256); line += 64)
                __builtin_prefetch(row_of(next) + line, 1);
        GroupSum<T> group{job, rows, row_of(slot), keep};
        if constexpr (std::is_same_v<T, double>) group.sum_in_runs();
        else if (rows.end - rows.begin > run_rows) group.sum_in_runs();
        else group.sum_short();
    }
}

}  // namespace
}  // namespace samebits
