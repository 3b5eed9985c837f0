// Products of real floating types, group by group. Each destination row belongs to one group, and so
// does each source row, so writes cannot collide.
#include <algorithm>
#include <cmath>

#include "scatter/long_product.hpp"
#include "scatter/scatter.hpp"

namespace samebits {
namespace {

// Leaves zeros, infinities and NaN as they are.
inline void set_exponent_aside(double& product, Index& exponent) {
    auto bits = bit_cast<std::uint64_t>(product);
    std::uint64_t field = bits >> 52 & 0x7ff, shift = field - 1 < 0x7fe ? field - 1023 : 0;
    product = bit_cast<double>(bits - (shift << 52));
    exponent += Index(shift);
}

// A product of narrow factors, made in doubles, is off by under one unit in the last place for each
// factor. Returns whether that proves its rounding, as it nearly always does.
template <class T> bool round_product(double product, Index exponent, Index factors, Bits<T>& bits) {
    auto power_of_two = [](Index power) { return bit_cast<double>((power + 1023) << 52); };
    double error = factors * Format<T>::digits <= 53 ? 0 : double(factors + 1) * 0x1p-52;
    // Past these exponents every narrow type gives zero or infinity.
    Index shift = larger<Index>(-2000, smaller<Index>(2000, exponent));
    double near = product * power_of_two(shift / 2) * power_of_two(shift - shift / 2);
    bits = narrow<T>(near * (1 - error));
    return bits == narrow<T>(near * (1 + error));
}

// Rows of one element would cost more to sort than to multiply, so each thread keeps a table of running
// products. Gives up, having written nothing, if any rounding cannot be proved.
template <class T> bool multiply_by_table(const Scatter& job, const Slots& slots) {
    struct Running {
        double product = 1;
        std::int32_t exponent = 0, factors = 0;
    };
    int parts = int(smaller<Index>(threads_for(job.rows, job.threads), 1 + job.rows / (4 * slots.count)));
    Scratch<Running> tables(parts * slots.count);
    std::atomic<bool> sure{job.rows < INT32_MAX};
    parallel(sure ? parts : 0, parts, [&](Index part, int) {
        Running* table = tables.data() + part * slots.count;
        std::fill_n(table, slots.count, Running{});
        each_row(slots, share(job.rows, part, parts), share(job.rows, part + 1, parts),
                 [table, src = job.src, stride = job.src_stride, &sure](Index row, Index slot) {
                     Running& entry = table[slot];
                     entry.product *= widen(read<T>(src + row * stride));
                     ++entry.factors;
                     if (double size = std::fabs(entry.product); size > 0x1p-500 && size < 0x1p500) return;
                     Index exponent = entry.exponent;
                     set_exponent_aside(entry.product, exponent);
                     if ((entry.exponent = std::int32_t(exponent)) != exponent) sure = false;
                 });
    });
    if (!sure) return false;
    auto place = [&](Index slot) { return job.dst + slots.segment(slot) * job.dst_stride; };
    Scratch<Bits<T>> results(slots.count);
    parallel_ranges(slots.count, 4 * parts, job.threads, [&](Index first, Index last) {
        for (Index slot = first; slot < last; ++slot) {
            double product = job.start == Start::keep ? widen(read<T>(place(slot))) : 1;
            Index exponent = 0, factors = 0;
            for (int part = 0; part < parts; ++part) {
                const Running& entry = tables[part * slots.count + slot];
                product *= entry.product, exponent += entry.exponent, factors += entry.factors;
                set_exponent_aside(product, exponent);
            }
            tables[slot].factors = factors > 0;
            if (!round_product<T>(product, exponent, factors + (job.start == Start::keep), results[slot])) sure = false;
        }
    });
    for (Index slot = 0; sure && slot < slots.count; ++slot)
        if (tables[slot].factors) write(place(slot), results[slot]);
    return sure;
}

template <class T> struct Group {
    const Scatter& job;
    const Index* order;
    Index begin, end;
    const char* old;  // the destination's row, if it is a factor

    Index size() const { return end - begin + (old != nullptr); }
    Index source(Index i) const { return order ? order[begin + i] : begin + i; }
    const char* row(Index i) const { return begin + i == end ? old : job.src + source(i) * job.src_stride; }
    double value(Index i, Index column) const { return widen(read<T>(row(i) + column * sizeof(T))); }

    Specials split(Index column, std::vector<Scaled>& factors) const {
        Specials specials;
        factors.clear();
        for (Index i = 0; i < size(); ++i)
            if (double x = value(i, column); specials.count(x)) factors.push_back(scaled_of(x));
        return specials;
    }

    Bits<T> exact_product(Index column, std::vector<Scaled>& factors) const {
        Specials specials = split(column, factors);
        if (specials.any()) return specials.product<T>();
        return rounded_product(factors,
                               [&](Scaled x) { return round_once<T>(specials.negative, x.mantissa, x.exponent); });
    }

    // Narrow factors are multiplied as doubles, with the exponent set aside before it can overflow.
    void multiply_narrow(Index first, Index count, char* out, std::vector<Scaled>& factors) const {
        constexpr int safe_run = 6;
        double product[panel];
        Index exponent[panel];
        for (Index c = 0; c < count; ++c) product[c] = 1, exponent[c] = 0;
        for (Index i = 0; i < size(); ++i) {
            if (order && begin + i < end) {
                const char* ahead = job.src + order[begin + i + lookahead] * job.src_stride + first * sizeof(T);
                for (std::size_t line = 0; line < count * sizeof(T); line += 64) fetch_soon(ahead + line);
            }
            const char* x = row(i) + first * sizeof(T);
            for (Index c = 0; c < count; ++c) product[c] *= widen(read<T>(x + c * sizeof(T)));
            if (i % safe_run != safe_run - 1 || i + 1 == size()) continue;
            for (Index c = 0; c < count; ++c) set_exponent_aside(product[c], exponent[c]);
        }
        for (Index c = 0; c < count; ++c) {
            Bits<T> bits;
            bool sure = round_product<T>(product[c], exponent[c], size(), bits);
            write(out + (first + c) * sizeof(T), sure ? bits : exact_product(first + c, factors));
        }
    }

    static constexpr Index panel = 64;
};

template <class T> void multiply(const Scatter& job) {
    Slots slots = check_ids(job);
    const Bits<T> one = one_bits<T>;
    if (job.start == Start::fresh) fill_rows(job, 0, job.segments, reinterpret_cast<const char*>(&one));
    if (!slots.count) return;
    compact_if_sparse(job, slots, 4);
    if constexpr (!std::is_same_v<T, double>)
        if (job.width == 1 && multiply_by_table<T>(job, slots)) return;
    Groups groups = group_rows(job, slots);
    parallel_groups(job, slots, groups, [&](Index first, Index last) {
        std::vector<Scaled> factors;
        for (Index slot = first; slot < last; ++slot) {
            char* out = job.dst + slots.segment(slot) * job.dst_stride;
            Group<T> group{job, groups.view().order, groups.starts[slot], groups.starts[slot + 1],
                           job.start == Start::keep ? out : nullptr};
            if (group.begin == group.end) continue;
            if constexpr (std::is_same_v<T, double>)
                for (Index c = 0; c < job.width; ++c) write(out + c * sizeof(T), group.exact_product(c, factors));
            else
                for (Index c = 0; c < job.width; c += group.panel)
                    group.multiply_narrow(c, smaller(group.panel, job.width - c), out, factors);
        }
    });
}

// The group's product is rounded to 53 bits, with no limit on its exponent, and divided by each
// factor. No step depends on the order of the rows.
template <class T> void leave_out_real(const Group<T>& group, Index column, char* out, std::vector<Scaled>& factors) {
    Specials all = group.split(column, factors);
    auto [mantissa, exponent] = rounded_product(factors, [](Scaled x) {
        double rounded = bit_cast<double>(round_once<double>(false, x.mantissa, -63));
        return rounded == 2 ? std::pair{1.0, x.exponent + 64} : std::pair{rounded, x.exponent + 63};
    });
    for (Index i = 0; i < group.size(); ++i) {
        Specials others = all;
        double x = group.value(i, column);
        Scaled own = others.count(x, -1) ? scaled_of(x) : Scaled{1ull << 63, -63};
        Scaled rest = scaled_of(mantissa / double(own.mantissa));
        write(out + (group.source(i) * group.job.width + column) * sizeof(T),
              others.any() ? others.product<T>()
                           : round_once<T>(others.negative, rest.mantissa, rest.exponent + exponent - own.exponent));
    }
}

// Complex products go in index order: the factors before, times the factors after.
template <class T> void leave_out_complex(const Group<T>& group, Index column, char* out, std::vector<Scaled>&) {
    using C = Complex<T>;
    auto place = [&](Index i) { return out + (group.source(i) * group.job.width + column) * sizeof(C); };
    auto factor = [&](Index i) { return read<C>(group.row(i) + column * sizeof(C)); };
    C before{1, 0}, after{1, 0};
    for (Index i = 0; i < group.size(); before = before.times(factor(i++))) write(place(i), before);
    for (Index i = group.size() - 1; i >= 0; after = after.times(factor(i--)))
        write(place(i), read<C>(place(i)).times(after));
}

template <class T, class LeaveOut> void each_column(const Scatter& job, LeaveOut leave_out) {
    Slots slots = check_ids(job);
    if (!slots.count) return;
    compact_if_sparse(job, slots, 4);
    Groups groups = group_rows(job, slots);
    parallel_groups(job, slots, groups, [&](Index first, Index last) {
        std::vector<Scaled> factors;
        for (Index slot = first; slot < last; ++slot) {
            Group<T> group{job, groups.view().order, groups.starts[slot], groups.starts[slot + 1], nullptr};
            for (Index c = 0; c < job.width && group.size(); ++c) leave_out(group, c, job.dst, factors);
        }
    });
}

}  // namespace

void multiply_floats(const Scatter& job) {
    with_float(job.type, [&](auto zero) { multiply<decltype(zero)>(job); });
}

void multiply_others(const Scatter& job) {
    if (job.type == Type::c64) each_column<float>(job, leave_out_complex<float>);
    else if (job.type == Type::c128) each_column<double>(job, leave_out_complex<double>);
    else with_float(job.type, [&](auto zero) { each_column<decltype(zero)>(job, leave_out_real<decltype(zero)>); });
}

}  // namespace samebits
