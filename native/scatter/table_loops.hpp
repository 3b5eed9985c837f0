// Sums into a table of doubles, with the rows in the order given. Only one thread adds to a table.
#pragma once

#include "scatter/certify.hpp"
#include "simd/loops.hpp"

namespace samebits {
namespace {

// Calls visit(n, column) for pieces that cover a row, where n is a compile-time power of two.
// Whole pieces, unlike masked ones, let a store be forwarded to the next row's load.
template <int N = lanes, class Visit> ALWAYS_INLINE void each_piece(Index column, Index width, Visit visit) {
    if constexpr (N == lanes) {
        for (; column + N <= width; column += N) visit(std::integral_constant<int, N>{}, column);
    } else if (width & N) {
        visit(std::integral_constant<int, N>{}, column);
        column += N;
    }
    if constexpr (N > 1) each_piece<N / 2>(column, width, visit);
}

// Compilers keep a vector of one double in memory, so one lane is a plain double.
template <int N> using Piece = std::conditional_t<N == 1, double, Vector<double, N>>;

template <class T, int N> ALWAYS_INLINE Piece<N> read_piece(const char* at) {
    if constexpr (N > 1) return read_doubles<T, N>(at);
    else if constexpr (std::is_same_v<T, Half>)
        return to_floats<T, 2>(Vector<std::uint16_t, 2>{read<std::uint16_t>(at)})[0];
    else return widen(read<T>(at));
}

constexpr Index stream_ahead = 8192;

// `Width` is 0 when it is only known at run time.
template <class T, int Width, bool Prefetch> void add_rows(const Block& block, double* hi) {
    const Index width = Width ? Width : block.width, rows = block.rows, stride = block.stride,
                id_bytes = block.later_ids.bytes;
    const std::uint32_t* slots = block.slots;
    const char *src = block.src, *later_ids = static_cast<const char*>(block.later_ids.data);
    double* before = block.before;
    auto add_row = [&](Index r) __attribute__((always_inline)) {
        if constexpr (Prefetch) {
            const double* ahead = hi + slots[r + 2 * lookahead] * width;
            for (Index c = 0; c < width; c += 8) fetch_soon(ahead + c);
        }
        double* entry = hi + slots[r] * width;
        each_piece(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
            constexpr int N = decltype(n)::value;
            if constexpr (!Width && N == lanes) fetch_soon(src + c * sizeof(T) + stream_ahead);
            auto old = read<Piece<N>>(entry + c);
            write(before + r * width + c, old);
            write(entry + c, old + read_piece<T, N>(src + c * sizeof(T)));
        });
        src += stride;
    };
    // Asking for the ids and rows to come keeps memory busy while this block is added.
    Index r = 0;
    if constexpr (Width > 0) {
        for (; r + 8 <= rows; r += 8) {
            fetch_soon(later_ids + r * id_bytes);
            for (std::size_t line = 0; line < 8 * Width * sizeof(T); line += 64) fetch_soon(src + stream_ahead + line);
#pragma GCC unroll 8
            for (int i = 0; i < 8; ++i) add_row(r + i);
        }
    }
    for (; r < rows; ++r) {
        fetch_soon(later_ids + r * id_bytes);
        add_row(r);
    }
}

template <class Visit> ALWAYS_INLINE void with_width(Index width, Visit visit) {
    switch (width) {
        case 1: return visit(std::integral_constant<int, 1>{});
        case 2: return visit(std::integral_constant<int, 2>{});
        case 3: return visit(std::integral_constant<int, 3>{});
        case 4: return visit(std::integral_constant<int, 4>{});
        case 8: return visit(std::integral_constant<int, 8>{});
        case 16: return visit(std::integral_constant<int, 16>{});
        case 32: return visit(std::integral_constant<int, 32>{});
        default: return visit(std::integral_constant<int, 0>{});
    }
}

template <class T> void add_block(const Block& block, double* hi) {
    with_width(block.width, [&](auto width) {
        constexpr int Width = decltype(width)::value;
        if (block.prefetch_table) add_rows<T, Width, true>(block, hi);
        else add_rows<T, Width, false>(block, hi);
    });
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
    bool plain = !std::is_same_v<T, double> && !keep && table_count == 1 && !tables[0].spilled[page];
    int found = 0;
    for (int i = 0; i < count; i += lanes) {
        Index entry = page * page_entries + i;
        int here = smaller(count - i, lanes);
        char* at = out + i * sizeof(T);
        unsigned wanted = first_lanes(here);
        Running sum{read<Doubles>(tables[0].hi + entry), Doubles{}, Doubles{}};
        if constexpr (!std::is_same_v<T, double>) {
            if (plain) {
                write_lanes(at, round_exact<T>(sum.hi + 0.0), wanted);
                continue;
            }
        }
        for (int t = 0; t < table_count; ++t) {
            if (t) sum.add(read<Doubles>(tables[t].hi + entry));
            if (tables[t].spilled[page] & has_lo) sum.add_low(read<Doubles>(tables[t].lo + entry));
            if (tables[t].spilled[page] & has_slack) sum.slack += read<Doubles>(tables[t].slack + entry);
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
