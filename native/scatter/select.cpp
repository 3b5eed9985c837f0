#include "scatter/select.hpp"

#include <algorithm>

#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"

namespace samebits {
namespace {

// `key` maps an element to an integer with the same order. With `Floating`, NaN is the largest key.
template <class E, bool Floating, class ToKey>
void select_by_key(const char* rows, Index count, Index length, Index k, Nans nans, Index* positions, int threads,
                   ToKey key) {
    using Key = decltype(key(E{}));
    constexpr Key nan = Key(~Key{});
    parallel_ranges(count, 4 * length, threads, [&](Index first, Index last) {
        Scratch<Key> scratch(length);
        Key* keys = scratch.data();
        for (Index r = first; r < last; ++r) {
            auto key_at = [&, row = rows + r * length * sizeof(E)](Index i) {
                return key(read<E>(row + i * sizeof(E)));
            };
            for (Index i = 0; i < length; ++i) keys[i] = key_at(i);
            Index missing = Floating && nans != Nans::last ? std::count(keys, keys + length, nan) : 0;
            Key wanted = nan;
            if (!missing || nans == Nans::skipped) {
                Index rank = nans == Nans::skipped ? larger<Index>(length - missing - 1, 0) / 2 : k;
                std::nth_element(keys, keys + rank, keys + length);
                wanted = keys[rank];
            }
            Index at = 0;
            while (at < length - 1 && key_at(at) != wanted) ++at;
            positions[r] = at;
        }
    });
}

}  // namespace

void select(Type type, const char* rows, Index count, Index length, Index k, Nans nans, Index* positions, int threads) {
    if (!is_float(type)) {
        return with_integer(type, [&](auto zero) {
            using E = decltype(zero);
            select_by_key<E, false>(rows, count, length, k, nans, positions, threads, [](E x) { return x; });
        });
    }
    with_float(type, [&](auto zero) {
        using T = decltype(zero);
        using B = Bits<T>;
        select_by_key<B, true>(rows, count, length, k, nans, positions, threads, [](B x) {
            B size = x & ~sign_bit<T>;
            return is_nan<T>(x) ? B(~B{}) : x & sign_bit<T> ? B(sign_bit<T> - size) : B(sign_bit<T> + size);
        });
    });
}

}  // namespace samebits
