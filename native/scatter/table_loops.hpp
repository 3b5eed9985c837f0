// Sums into a table of doubles, with the rows in the order given. Only one thread adds to a table.
#pragma once

#include "scatter/block_loops.hpp"
#include "scatter/certify.hpp"
#include "scatter/rounding_loops.hpp"

namespace samebits {
namespace {

template <class T> void add_block(const Block& block, double* hi) {
    auto add = [src = block.src, stride = block.stride, before = block.before](Index r, double* slot, Index width)
                   __attribute__((always_inline)) {
                       each_piece(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
                           constexpr int N = decltype(n)::value;
                           auto old = read<Piece<N>>(slot + c);
                           write(before + r * width + c, old);
                           write(slot + c, old + read_piece<T, N>(src + r * stride + c * sizeof(T)));
                       });
                   };
    each_block_row<1, 2, 3, 4, 8, 16, 32>(block, hi, 1, add);
}

template <class T> Index find_errors(const Block& block) {
    bool adjacent = block.stride == block.width * Index(sizeof(T));
    Index runs = adjacent ? 1 : block.rows, length = adjacent ? block.rows * block.width : block.width, rest = 0;
    Mask found{};
    for (Index run = 0; run < runs; ++run) {
        each_piece(0, length,
                   [&, src = block.src + run * block.stride, before = block.before + run * length](auto n, Index c) {
                       constexpr int N = decltype(n)::value;
                       auto old = read<Piece<N>>(before + c), x = read_piece<T, N>(src + c * sizeof(T));
                       auto error = rounding_error(old, x, old + x);
                       write(before + c, error);
                       if constexpr (N == lanes) found -= error != 0;
                       else
                           for (int i = 0; i < N; ++i) rest += before[c + i] != 0;
                   });
    }
    for (int lane = 0; lane < lanes; ++lane) rest += found[lane];
    return rest;
}

// Tables start at -0, which no addition but that of -0 leaves in place. Such an entry changes nothing
// in the destination, unless that holds a NaN, which it would make the one quiet NaN.
template <class T>
int round_page(const TableView* tables, int table_count, Index page, int count, bool keep, char* out, int* unsure) {
    const Errors errors = tables[0].errors;
    const double terms = errors == Errors::tagged ? most_terms(tables, table_count, page * page_entries, count) : 0;
    bool plain =
        !std::is_same_v<T, double> && !keep && table_count == 1 && errors == Errors::rare && !tables[0].spilled[page];
    int found = 0;
    for (int i = 0; i < count; i += lanes) {
        Index entry = page * page_entries + i;
        int here = smaller(count - i, lanes);
        char* at = out + i * sizeof(T);
        unsigned wanted = first_lanes(here);
        if constexpr (!std::is_same_v<T, double>) {
            if (plain) {
                write_lanes(at, round_exact<T>(read<Doubles>(tables[0].hi + entry) + 0.0), wanted);
                continue;
            }
        }
        Running sum = read_entries(tables[0], entry, terms);
        for (int t = 1; t < table_count; ++t) {
            Running part = read_entries(tables[t], entry, terms);
            sum.add(part.hi);
            if (errors == Errors::kept || tables[t].spilled[page] & has_lo) sum.add_low(part.lo);
            sum.slack += part.slack;
        }
        unsigned idle = 0;
        if (keep) {
            Doubles old = read_doubles<T>(at, here);
            idle = lanes_of(Words(sum.hi) == sign_bit<double>);
            wanted &= ~idle | lanes_of(old != old);
            if (!wanted) continue;
            sum.add(old);
        } else {
            sum.hi += 0.0;
        }
        Rounded<T> result = certify<T>(sum);
        result.sure &= ~idle;
        write_lanes(at, result.bits, wanted & result.sure);
        for_each_lane(wanted & ~result.sure, [&](int lane) { unsure[found++] = i + lane; });
    }
    return found;
}

}  // namespace
}  // namespace samebits
