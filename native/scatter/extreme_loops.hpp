// The least or greatest of floats, as the greatest of their keys. Keys are unsigned integers in the contract's order:
// 1 for the infinity that loses to everything, and one key above the other infinity for every NaN. 0 is for no value.
#pragma once

#include "scatter/block_loops.hpp"

namespace samebits {
namespace {

// The bits of negative numbers are inverted, and the sign of the others is set, so that the bits rise as the numbers
// do.
template <class T> constexpr Bits<T> lowest_rank = Bits<T>(~(sign_bit<T> | infinity_bits<T>));
template <class T> constexpr Bits<T> nan_key = Bits<T>((sign_bit<T> | infinity_bits<T>)-lowest_rank<T> + 2);

template <class T> constexpr int keys_in_vector = sizeof(Doubles) / sizeof(T);

// The least is the greatest of the negated values, for which `flip` is the sign bit. The casts undo the promotion of a
// 16-bit scalar.
template <class T, class V> ALWAYS_INLINE V key_of(V bits, Bits<T> flip) {
    constexpr Bits<T> last = nan_key<T> - 1;
    bits ^= flip;
    // A negative NaN wraps round to the top.
    V key = V((bits ^ (-(bits >> (8 * sizeof(T) - 1)) | sign_bit<T>)) - lowest_rank<T>);
    return V((key < last ? key : V{} + last) + 1);
}

template <class T, class V> ALWAYS_INLINE V value_of(V key, Bits<T> flip) {
    V rank = V(key + Bits<T>(lowest_rank<T> - 1));
    V bits = V(rank ^ (((rank >> (8 * sizeof(T) - 1)) - 1) | sign_bit<T>)^flip);
    return V(key == nan_key<T> ? V{} + nan_bits<T> : bits);
}

template <class T> void to_keys(const Block& block, bool least, char* keys) {
    const Bits<T> flip = least ? sign_bit<T> : 0;
    bool adjacent = block.stride == block.width * Index(sizeof(T));
    const Index runs = adjacent ? 1 : block.rows, length = adjacent ? block.rows * block.width : block.width;
    const char* src = block.src;
    for (Index run = 0; run < runs; ++run, src += block.stride, keys += length * sizeof(T))
        each_piece<keys_in_vector<T>>(0, length, [&](auto n, Index c) __attribute__((always_inline)) {
            write(keys + c * sizeof(T), key_of<T>(read<Piece<decltype(n)::value, Bits<T>>>(src + c * sizeof(T)), flip));
        });
}

// Sorted ids come in runs, whose greatest key can wait in a register. Returns how many rows it took.
// Taking a row twice does no harm.
template <class Key> Index raise_runs(const Block& block, Key* table) {
    constexpr Index run = 16;
    auto keys = reinterpret_cast<const Key*>(block.src);
    Index r = 0;
    for (; r + run <= block.rows; r += run) {
        std::uint32_t slot = block.slots[r], differ = 0;
        Key best = 0;
        for (Index i = 0; i < run; ++i) differ |= block.slots[r + i] ^ slot, best = larger(best, keys[r + i]);
        if (differ && !r) break;
        if (!differ) table[slot] = larger(table[slot], best);
        else
            for (Index i = r; i < r + run; ++i) table[block.slots[i]] = larger(table[block.slots[i]], keys[i]);
    }
    return r;
}

template <class Key> void raise_keys(const Block& block, char* table) {
    auto raise = [keys = reinterpret_cast<const Key*>(block.src)](Index r, Key* slot, Index width)
                     __attribute__((always_inline)) {
                         each_piece<keys_in_vector<Key>>(0, width, [&](auto n, Index c) __attribute__((always_inline)) {
                             using V = Piece<decltype(n)::value, Key>;
                             V old = read<V>(slot + c), key = read<V>(keys + r * width + c);
                             write<V>(slot + c, old < key ? key : old);
                         });
                     };
    if (block.width == 1 && raise_runs(block, reinterpret_cast<Key*>(table)) == block.rows) return;
    each_block_row<1>(block, reinterpret_cast<Key*>(table), 1, raise);
}

template <class T>
void write_extremes(char* const* tables, int table_count, Index first, Index count, bool least, bool keep, char* out) {
    const Bits<T> flip = least ? sign_bit<T> : 0;
    for (Index i = 0; i < count; i += lanes) {
        int here = int(smaller<Index>(count - i, lanes));
        Vector<Bits<T>> best{};
        auto raise = [&](Vector<Bits<T>> key) { best = best < key ? key : best; };
        for (int t = 0; t < table_count; ++t) raise(read_bits<T, lanes>(tables[t] + (first + i) * sizeof(T)));
        unsigned hit = lanes_of(best != 0) & first_lanes(here);
        if (!hit) continue;
        if (keep) raise(key_of<T>(read_bits<T, lanes>(out + i * sizeof(T), here), flip));
        write_lanes(out + i * sizeof(T), value_of<T>(best, flip), hit);
    }
}

template <class T> void fold_extremes(char* const* to, const char* const* from, Index rows, Index width, bool least) {
    const Bits<T> flip = least ? sign_bit<T> : 0;
    for (Index r = 0; r < rows; ++r) {
        fetch_pair(to, from, r, rows, width * sizeof(T));
        each_piece<keys_in_vector<T>>(
            0, width, [flip, out = to[r], in = from[r]](auto n, Index c) __attribute__((always_inline)) {
                using V = Piece<decltype(n)::value, Bits<T>>;
                V a = key_of<T>(read<V>(out + c * sizeof(T)), flip), b = key_of<T>(read<V>(in + c * sizeof(T)), flip);
                write(out + c * sizeof(T), value_of<T, V>(a < b ? b : a, flip));
            });
    }
}

}  // namespace
}  // namespace samebits
