// Products one element at a time, with as many digits as they need: the last resort of a product, and its gradient.
#include "scatter/long_product.hpp"

#include "scatter/scatter.hpp"

namespace samebits {
namespace {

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
};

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

void multiply_one_element(const Scatter& job, const Index* order, Index begin, Index end, Index column, char* out) {
    with_float(job.type, [&](auto zero) {
        using T = decltype(zero);
        Group<T> group{job, order, begin, end, job.start == Start::keep ? out - column * sizeof(T) : nullptr};
        std::vector<Scaled> factors;
        factors.reserve(group.size());
        write(out, group.exact_product(column, factors));
    });
}

void multiply_others(const Scatter& job) {
    if (job.type == Type::c64) each_column<float>(job, leave_out_complex<float>);
    else if (job.type == Type::c128) each_column<double>(job, leave_out_complex<double>);
    else with_float(job.type, [&](auto zero) { each_column<decltype(zero)>(job, leave_out_real<decltype(zero)>); });
}

}  // namespace samebits
