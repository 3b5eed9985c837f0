// Reductions made in the destination itself: integers, bool, overwriting, complex products, and the min or max of
// floats where a table would not pay.
// Each thread owns some destination rows and takes their source rows in order, so writes cannot collide.
#include <cstring>
#include <functional>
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

// Calls fold_batch(to, from, count) for lists of destination and source rows that cover the job.
void each_batch(const Scatter& job, const Slots& slots,
                const std::function<void(char* const*, const char* const*, Index)>& fold_batch) {
    // Every thread reads all the ids, which only wide rows repay.
    int threads = job.width * size_of(job.type) < 64 ? 1 : threads_for(job.rows * job.width, job.threads);
    parallel(threads, threads, [&](Index part, int) {
        char* dst = job.dst + slots.place.base * job.dst_stride;
        const char* src = job.src;
        const Index dst_stride = job.dst_stride, src_stride = job.src_stride;
        Index first = share(slots.count, part, threads), last = share(slots.count, part + 1, threads);
        constexpr Index batch = 512;
        for (Index begin = 0; begin < job.rows; begin += batch) {
            char* to[batch + 1];
            const char* from[batch + 1];
            Index mine = 0;
            each_row(slots, begin, smaller(begin + batch, job.rows), [&](Index row, Index slot) {
                to[mine] = dst + slot * dst_stride;
                from[mine] = src + row * src_stride;
                mine += slot >= first && slot < last;
            });
            fold_batch(to, from, mine);
        }
    });
}

// destination = combine(destination, source), element by element.
template <class E, class Combine> void fold_rows(const Scatter& job, const Slots& slots, Combine combine) {
    auto one = [=](char* to, const char* from) { write<E>(to, combine(read<E>(to), read<E>(from))); };
    if (job.width == 1) {
        IeeeMode mode;
        return each_row(slots, 0, job.rows,
                        [one, dst = job.dst + slots.place.base * job.dst_stride, src = job.src,
                         dst_stride = job.dst_stride, src_stride = job.src_stride](Index row, Index slot) {
                            one(dst + slot * dst_stride, src + row * src_stride);
                        });
    }
    each_batch(job, slots, [&](char* const* to, const char* const* from, Index count) {
        for (Index i = 0, width = job.width; i < count; ++i) {
            fetch_pair(to, from, i, count, width * sizeof(E));
            char* __restrict out = to[i];
            const char* __restrict in = from[i];
            for (Index c = 0; c < width; ++c) one(out + c * sizeof(E), in + c * sizeof(E));
        }
    });
}

// Sets the rows that are hit to the identity, unless their values are kept, and a fresh job's other rows to `empty`.
void start_rows(const Scatter& job, const Slots& slots, const void* identity, const char* empty) {
    auto start = static_cast<const char*>(identity);
    if (job.start == Start::fresh) fill_rows(job, 0, job.segments, empty ? empty : start);
    if (job.start == Start::reset ||
        (job.start == Start::fresh && empty && std::memcmp(empty, start, size_of(job.type))))
        fill_hit_rows(job, slots, start);
}

template <class E, class Combine>
void fold_from(const Scatter& job, const Slots& slots, E identity, const char* empty, Combine combine) {
    start_rows(job, slots, &identity, empty);
    fold_rows<E>(job, slots, combine);
}

void fold_bools(const Scatter& job, const Slots& slots, Reduction reduction, const char* empty) {
    using B = std::uint8_t;
    if (reduction == Reduction::sum || reduction == Reduction::max)
        fold_from<B>(job, slots, 0, empty, [](B a, B b) { return B((a | b) != 0); });
    else fold_from<B>(job, slots, 1, empty, [](B a, B b) { return B((a != 0) & (b != 0)); });
}

// Signed integers wrap as the unsigned ones do.
template <class U> void fold_wrapping(const Scatter& job, const Slots& slots, Reduction reduction, const char* empty) {
    // No narrower than int, to which it would be promoted.
    using Wide = std::common_type_t<U, unsigned>;
    if (reduction == Reduction::sum) fold_from<U>(job, slots, 0, empty, [](U a, U b) { return U(Wide(a) + Wide(b)); });
    else fold_from<U>(job, slots, 1, empty, [](U a, U b) { return U(Wide(a) * Wide(b)); });
}

template <class T> void fold_integers(const Scatter& job, const Slots& slots, Reduction reduction, const char* empty) {
    using Limits = std::numeric_limits<T>;
    if (reduction == Reduction::min)
        fold_from<T>(job, slots, Limits::max(), empty, [](T a, T b) { return smaller(a, b); });
    else if (reduction == Reduction::max)
        fold_from<T>(job, slots, Limits::min(), empty, [](T a, T b) { return larger(a, b); });
    else fold_wrapping<std::make_unsigned_t<T>>(job, slots, reduction, empty);
}

void fold_extremes(const Scatter& job, const Slots& slots, bool least, const char* empty) {
    with_float(job.type, [&](auto zero) { start_rows(job, slots, &losing_bits<decltype(zero)>[least], empty); });
    auto fold_batch = loops().of[int(job.type)].fold_extremes;
    each_batch(job, slots, [&](char* const* to, const char* const* from, Index count) {
        fold_batch(to, from, count, job.width, least);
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

void fold(const Scatter& job, const Slots& slots, Reduction reduction, const char* empty) {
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
        fold_extremes(job, slots, reduction == Reduction::min, empty);
    } else if (job.type == Type::boolean) {
        fold_bools(job, slots, reduction, empty);
    } else {
        with_integer(job.type, [&](auto zero) { fold_integers<decltype(zero)>(job, slots, reduction, empty); });
    }
}

}  // namespace samebits
