// Ways through a block's rows, and through the columns of one row.
#pragma once

#include "simd/lanes.hpp"
#include "simd/loops.hpp"

namespace samebits {
namespace {

// Calls visit(n, column) for pieces that cover a row, where n is a compile-time power of two.
// Whole pieces, unlike masked ones, let a store be forwarded to the next row's load.
template <int N = lanes, int Most = N, class Visit>
ALWAYS_INLINE void each_piece(Index column, Index width, Visit visit) {
    if constexpr (N == Most) {
        for (; column + N <= width; column += N) visit(std::integral_constant<int, N>{}, column);
    } else if (width & N) {
        visit(std::integral_constant<int, N>{}, column);
        column += N;
    }
    if constexpr (N > 1) each_piece<N / 2, Most>(column, width, visit);
}

// Compilers keep a vector of one element in memory, so one lane is a plain number.
template <int N, class E = double> using Piece = std::conditional_t<N == 1, E, Vector<E, N>>;

template <class T, int N> ALWAYS_INLINE Piece<N> read_piece(const char* at) {
    if constexpr (N > 1) return read_doubles<T, N>(at);
    else if constexpr (std::is_same_v<T, Half>)
        return to_floats<T, 2>(Vector<std::uint16_t, 2>{read<std::uint16_t>(at)})[0];
    else return widen(read<T>(at));
}

// Calls visit(r, slot, width) for each row, where `slot` is its place in a table. Asking for the ids, rows and slots
// to come keeps memory busy meanwhile. `Width` is 0 when it is only known at run time.
template <int Width, class E, class Visit>
ALWAYS_INLINE void each_row_of_width(const Block& block, E* table, Index slot_size, Visit visit) {
    const Index rows = block.rows, width = Width ? Width : block.width;
    const std::uint32_t* slots = block.slots;
    const Later later = block.later;
    const bool large = block.prefetch_table;
    // Rows that lie far apart would bring in mostly other memory.
    const Index row_bytes = later.stride <= 8 * width ? later.stride : 0;
    // Rows are fetched a few lines at a time: a longer burst would stall.
    constexpr bool unrolled = Width == 1 || Width == 2;
    const Index step = unrolled ? 8 : width <= 16 ? 4 : 1;
    auto fetch_slot = [&](Index r) __attribute__((always_inline)) {
        auto ahead = reinterpret_cast<const char*>(table + slots[r + 2 * lookahead] * slot_size);
        const Index bytes = slot_size * sizeof(E);
        fetch_soon(ahead);
        for (Index line = 64; line < bytes; line += 64) fetch_soon(ahead + line);
        if (bytes & (bytes - 1)) fetch_soon(ahead + bytes - 1);
    };
    auto fetch = [&](Index r) __attribute__((always_inline)) {
        fetch_soon(static_cast<const char*>(later.ids.data) + r * later.ids.bytes);
        const char* ahead = later.src + r * row_bytes;
        fetch_soon(ahead);
        if constexpr (Width != 1)
            for (Index line = 64; line < step * row_bytes; line += 64) fetch_soon(ahead + line);
    };
    Index r = 0;
    if constexpr (unrolled) {
        for (; r + step <= rows; r += step) {
            fetch(r);
            if (large)
                for (int i = 0; i < step; ++i) fetch_slot(r + i);
#pragma GCC unroll 8
            for (int i = 0; i < step; ++i) visit(r + i, table + slots[r + i] * slot_size, width);
        }
    }
    for (; r < rows; ++r) {
        if (!(r & (step - 1))) fetch(r);
        if (large) fetch_slot(r);
        visit(r, table + slots[r] * slot_size, width);
    }
}

// The same, with a loop of its own for each of the `Widths`. A slot has `per_column` elements for each column.
template <int... Widths, class E, class Visit>
ALWAYS_INLINE void each_block_row(const Block& block, E* table, Index per_column, Visit visit) {
    if (!((block.width == Widths && (each_row_of_width<Widths>(block, table, Widths * per_column, visit), true)) ||
          ...))
        each_row_of_width<0>(block, table, block.width * per_column, visit);
}

}  // namespace
}  // namespace samebits
