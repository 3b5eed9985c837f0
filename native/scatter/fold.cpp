// Reductions made in the destination itself: integers, bool, min, max, overwriting and complex products.
// Each thread owns some destination rows and takes their source rows in order, so writes cannot collide.
#include <cstring>
#include <limits>

#include "scatter/scatter.hpp"

namespace samebits {
namespace {

struct Element16 {
    std::uint64_t parts[2];
};

template <class Visit> void with_element(Type type, Visit visit) {
    switch (size_of(type)) {
        case 1: return visit(std::uint8_t{});
        case 2: return visit(std::uint16_t{});
        case 4: return visit(std::uint32_t{});
        case 8: return visit(std::uint64_t{});
        default: return visit(Element16{});
    }
}

// destination = combine(destination, source), element by element.
template <class E, class Combine> void fold_rows(const Scatter& job, const Slots& slots, Combine combine) {
    // Every thread reads all the ids, which only wide rows repay.
    int threads = job.width * sizeof(E) < 64 ? 1 : threads_for(job.rows * job.width, job.threads);
    parallel(threads, threads, [&](Index part, int) {
        char* dst = job.dst + slots.place.base * job.dst_stride;
        const char* src = job.src;
        const Index dst_stride = job.dst_stride, src_stride = job.src_stride, width = job.width;
        auto one = [=](char* to, const char* from) { write<E>(to, combine(read<E>(to), read<E>(from))); };
        if (width == 1)
            return each_row(slots, 0, job.rows,
                            [=](Index row, Index slot) { one(dst + slot * dst_stride, src + row * src_stride); });

        Index first = share(slots.count, part, threads), last = share(slots.count, part + 1, threads);
        constexpr Index batch = 512, ahead = 16;
        for (Index begin = 0; begin < job.rows; begin += batch) {
            char* to[batch + 1];
            const char* from[batch + 1];
            Index mine = 0;
            each_row(slots, begin, smaller(begin + batch, job.rows), [&](Index row, Index slot) {
                to[mine] = dst + slot * dst_stride;
                from[mine] = src + row * src_stride;
                mine += slot >= first && slot < last;
            });
            for (Index i = 0; i < mine; ++i) {
                for (Index line = 0; i + ahead < mine && line < smaller<Index>(width * sizeof(E), 256); line += 64) {
                    fetch_soon(to[i + ahead] + line);
                    fetch_soon(from[i + ahead] + line);
                }
                char* __restrict out = to[i];
                const char* __restrict in = from[i];
                for (Index c = 0; c < width; ++c) one(out + c * sizeof(E), in + c * sizeof(E));
            }
        }
    });
}

template <class E, class Combine>
void fold_from(const Scatter& job, const Slots& slots, E identity, const char* empty, Combine combine) {
    auto start = reinterpret_cast<const char*>(&identity);
    if (job.start == Start::fresh) fill_rows(job, 0, job.segments, empty ? empty : start);
    if (job.start == Start::reset || (job.start == Start::fresh && empty && std::memcmp(empty, start, sizeof(E))))
        fill_hit_rows(job, slots, start);
    fold_rows<E>(job, slots, combine);
}

template <class T> void fold_integers(const Scatter& job, const Slots& slots, Reduction reduction, const char* empty) {
    // Unsigned, and no narrower than int, so that overflow wraps.
    using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;
    auto run = [&](T identity, auto combine) { fold_from<T>(job, slots, identity, empty, combine); };
    if (job.type == Type::boolean) {
        if (reduction == Reduction::sum || reduction == Reduction::max)
            return run(0, [](T a, T b) { return T((a | b) != 0); });
        return run(1, [](T a, T b) { return T((a != 0) & (b != 0)); });
    }
    switch (reduction) {
        case Reduction::sum: return run(0, [](T a, T b) { return T(Wrapping(a) + Wrapping(b)); });
        case Reduction::prod: return run(1, [](T a, T b) { return T(Wrapping(a) * Wrapping(b)); });
        case Reduction::min: return run(std::numeric_limits<T>::max(), [](T a, T b) { return smaller(a, b); });
        default: return run(std::numeric_limits<T>::min(), [](T a, T b) { return larger(a, b); });
    }
}

// On the bits alone, so that -0 is below +0.
template <class T, bool Max> void fold_extremes(const Scatter& job, const Slots& slots, const char* empty) {
    using B = Bits<T>;
    using Signed = std::make_signed_t<B>;
    fold_from<B>(job, slots, Max ? infinity_bits<T> | sign_bit<T> : infinity_bits<T>, empty, [](B a, B b) {
        auto key = [](B x) { return Signed(x ^ (B(Signed(x) >> (8 * sizeof(B) - 1)) >> 1)); };
        auto size = [](B x) { return Signed(x & ~sign_bit<T>); };
        B extreme = (key(a) < key(b)) == Max ? b : a;
        return larger(size(a), size(b)) > Signed(infinity_bits<T>) ? nan_bits<T> : extreme;
    });
}

// A product starts from its first factor, not from 1, since 1 + 0i times an infinite part makes a NaN.
// A row that is not yet hit holds a NaN with a payload, which no product here can be.
template <class T> void multiply_complex(const Scatter& job, const Slots& slots) {
    using C = Complex<T>;
    const C one{1, 0}, unset{bit_cast<T>(Bits<T>(nan_bits<T> + 1)), 0};
    fold_from<C>(job, slots, unset, reinterpret_cast<const char*>(&one), [fresh = job.start != Start::keep](C a, C b) {
        C product = fresh && bit_cast<Bits<T>>(a.real) == nan_bits<T> + 1 ? b : a.times(b);
        return C{bit_cast<T>(narrow<T>(product.real)), bit_cast<T>(narrow<T>(product.imag))};
    });
}

}  // namespace

void fill_rows(const Scatter& job, Index first, Index last, const char* value) {
    with_element(job.type, [&](auto element) {
        using E = decltype(element);
        constexpr char zeros[sizeof(E)] = {};
        char* dst = job.dst + first * job.dst_stride;
        parallel_ranges((last - first) * job.width, 1, job.threads, [dst, value, &zeros](Index begin, Index end) {
            E filler = read<E>(value);
            if (!std::memcmp(value, zeros, sizeof(E)))
                std::memset(dst + begin * sizeof(E), 0, (end - begin) * sizeof(E));
            else
                for (Index i = begin; i < end; ++i) write(dst + i * sizeof(E), filler);
        });
    });
}

void fill_hit_rows(const Scatter& job, const Slots& slots, const char* value) {
    with_element(job.type, [&](auto element) {
        using E = decltype(element);
        E filler = read<E>(value);
        // Where the slots are few, a row that is hit again need not be filled again.
        bool remember = job.width > 1 && slots.count <= 8 * job.rows;
        Scratch<bool> filled(remember ? slots.count : 0);
        if (remember) std::memset(filled.data(), 0, slots.count);
        each_row(slots, 0, job.rows, [&, width = job.width](Index, Index slot) {
            if (remember && std::exchange(filled[slot], true)) return;
            char* row = job.dst + slots.segment(slot) * job.dst_stride;
            for (Index c = 0; c < width; ++c) write(row + c * sizeof(E), filler);
        });
    });
}

void fold(const Scatter& job, Reduction reduction, const char* empty) {
    Slots slots = check_ids(job);
    if (reduction == Reduction::overwrite) {
        with_element(job.type, [&](auto element) {
            using E = decltype(element);
            if (job.start == Start::fresh) fill_rows(job, 0, job.segments, reinterpret_cast<const char*>(&element));
            fold_rows<E>(job, slots, [](E, E x) { return x; });
        });
    } else if (is_complex(job.type)) {
        if (reduction != Reduction::prod) throw std::invalid_argument("complex numbers have no order");
        if (job.type == Type::c64) multiply_complex<float>(job, slots);
        else multiply_complex<double>(job, slots);
    } else if (is_float(job.type)) {
        with_float(job.type, [&](auto zero) {
            if (reduction == Reduction::max) fold_extremes<decltype(zero), true>(job, slots, empty);
            else fold_extremes<decltype(zero), false>(job, slots, empty);
        });
    } else {
        with_integer(job.type, [&](auto zero) { fold_integers<decltype(zero)>(job, slots, reduction, empty); });
    }
}

}  // namespace samebits
