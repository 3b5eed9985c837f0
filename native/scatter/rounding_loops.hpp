// Sums into a table where many additions round, in the three ways that Errors names.
#pragma once

#include "scatter/block_loops.hpp"
#include "scatter/certify.hpp"

namespace samebits {
namespace {

// Whether sum, the rounded a + b, is finite and not exact. Taking away the larger of the two never rounds.
template <class V> ALWAYS_INLINE bool has_rounded(V a, V b, V sum) {
    if constexpr (std::is_same_v<V, double>)
        return __builtin_islessgreater(sum - a, b) || __builtin_islessgreater(sum - b, a);
    else return lanes_above(magnitude(sum - a - b) + magnitude(sum - b - a), V{});
}

template <class T, Errors How> void add_to_pairs(const Block& block, double* table, Table& owner) {
    auto add = [&owner, table, src = block.src, stride = block.stride](Index r, double* slot, Index width)
                   __attribute__((always_inline)) {
                       each_piece(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
                           constexpr int N = decltype(n)::value;
                           double* pairs = slot + 2 * c;
                           Piece<N> hi = read_of_pairs<0, N>(pairs), other = read_of_pairs<1, N>(pairs);
                           Piece<N> x = read_piece<T, N>(src + r * stride + c * sizeof(T)), sum = hi + x;
                           if constexpr (How == Errors::sized) {
                               write_pairs(pairs, sum, other + magnitude(sum));
                           } else {
                               Piece<N> error = rounding_error(hi, x, sum), lo = other + error;
                               write_pairs(pairs, sum, lo);
                               if (__builtin_expect(!has_rounded(other, error, lo), 1)) return;
                               double lost[N];
                               write(lost, rounding_error(other, error, lo));
                               add_slack(owner, (pairs - table) / 2, lost, N);
                           }
                       });
                   };
    each_block_row<1, 2, 4>(block, table, 2, add);
}

// A tag takes the last 9 bits of a sum. It is the exponent field less `tag_base`, which every sum of floats exceeds but
// zero. An addition cuts off under 2^-43 of the power of two that the tag stands for.
constexpr Index tag_bits = 511, tag_base = 768;

// A table of one double for each sum is half as large, and a large table's time goes to cache misses.
void add_to_tagged(const Block& block, const TableView& table) {
    auto add = [src = block.src, stride = block.stride, slots = block.slots, terms = table.terms,
                mask = table.terms_mask](Index r, double* slot, Index width) __attribute__((always_inline)) {
        each_piece(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
            constexpr int N = decltype(n)::value;
            using Word = Piece<N, std::uint64_t>;
            // Every instruction set has the maximum of 16-bit lanes.
            using Tags = std::conditional_t<N == 1, Index, Vector<std::int16_t, 4 * N>>;
            Word old = read<Word>(slot + c);
            Word sum = bit_cast<Word>(bit_cast<Piece<N>>(old & ~tag_bits) +
                                      read_piece<float, N>(src + r * stride + c * sizeof(float)));
            Tags was = Tags(old & tag_bits), is = Tags((sum << 1 >> 53) - tag_base);
            write(slot + c, (sum & ~tag_bits) | (Word(was < is ? is : was) & tag_bits));
        });
        ++terms[slots[r] & mask];
    };
    each_block_row<1, 2, 3, 4, 8>(block, table.hi, 1, add);
}

template <class T> void add_rounding_block(const Block& block, const TableView& table, Table& owner) {
    if constexpr (std::is_same_v<T, float>) {
        if (table.errors == Errors::tagged) return add_to_tagged(block, table);
        if (table.errors == Errors::sized) return add_to_pairs<T, Errors::sized>(block, table.hi, owner);
    }
    if constexpr (std::is_floating_point_v<T>) add_to_pairs<T, Errors::kept>(block, table.hi, owner);
}

// The most terms that any of `count` entries has in any of these tagged tables.
double most_terms(const TableView* tables, int table_count, Index entry, int count) {
    std::uint32_t most = 0;
    const Index first = entry / tables[0].width, last = (entry + count - 1) / tables[0].width;
    for (int t = 0; t < table_count; ++t)
        for (Index slot = first; slot <= last; ++slot)
            most = larger(most, tables[t].terms[slot & tables[t].terms_mask]);
    return most;
}

// A vector of entries of any table. `terms` is their `most_terms`, if they are tagged.
ALWAYS_INLINE Running read_entries(const TableView& table, Index entry, double terms) {
    Running sum{};
    if (table.errors == Errors::rare) {
        sum.hi = read<Doubles>(table.hi + entry);
    } else if (table.errors == Errors::tagged) {
        Words bits = read<Words>(table.hi + entry), tag = bits & tag_bits;
        sum.hi = Doubles(bits & ~tag_bits);
        sum.slack = tag == 0 ? Doubles{} : Doubles((tag + (tag_base - 43)) << 52) * terms;
    } else {
        sum.hi = read_of_pairs<0>(table.hi + 2 * entry);
        if (table.errors == Errors::kept) sum.lo = read_of_pairs<1>(table.hi + 2 * entry);
        else sum.slack = read_of_pairs<1>(table.hi + 2 * entry) * 0x1p-53;
    }
    unsigned char spilled = table.spilled[std::uint64_t(entry) / page_entries];
    if (spilled & has_lo) sum.lo = read<Doubles>(table.lo + entry);
    if (spilled & has_slack) sum.slack = read<Doubles>(table.slack + entry);
    return sum;
}

}  // namespace
}  // namespace samebits
