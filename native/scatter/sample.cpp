// What a sample of a job's values and ids says about how its sums will round.
#include <cmath>

#include "scatter/table.hpp"

namespace samebits {
namespace {

constexpr Index most_samples = 128;

// Of the values in the sample, how many have digits that a double loses beside the sum of the largest, and how many
// are far smaller than the largest but still show in that sum, where they break its ties.
struct Digits {
    Index values = 0, lost = 0, tie_breaking = 0;
};

template <class T> void sample_column(const Scatter& job, Index column, Index samples, int growth, Digits& digits) {
    int highest[most_samples], lowest[most_samples], count = 0, top = INT32_MIN;
    for (Index i = 0, step = job.rows / samples; i < samples; ++i) {
        double x = read<T>(job.src + i * step * job.src_stride + column * sizeof(T));
        if (x == 0 || !std::isfinite(x)) continue;
        Parts p = parts_of(x);
        highest[count] = p.exponent + 64 - __builtin_clzll(p.mantissa);
        lowest[count] = p.exponent + __builtin_ctzll(p.mantissa);
        top = larger(top, highest[count++]);
    }
    digits.values += samples;
    for (int i = 0; i < count; ++i) {
        digits.lost += lowest[i] < top + growth - 53;
        digits.tie_breaking += highest[i] < top - 10 && highest[i] > top - 45;
    }
}

// Whether some slot seems to take many times its share of the rows.
bool has_crowded_slot(const Slots& slots, Index rows) {
    Index ids[most_samples], samples = smaller(rows / 32, most_samples), repeats = 0;
    with_ids(slots.ids, [&](auto* id) {
        for (Index i = 0, step = rows / samples; i < samples; ++i) ids[i] = id[i * step];
    });
    std::sort(ids, ids + samples);
    for (Index i = 1; i < samples; ++i) repeats += ids[i] >= 0 && ids[i] == ids[i - 1];
    return repeats > 2 + samples * samples / slots.count;
}

}  // namespace

Errors choose_errors(const Scatter& job, const Slots& slots) {
    // Columns never meet, so each is judged by itself. Sums of 16-bit values seldom fill a double, and a
    // small job would not repay the sample.
    Index columns = smaller<Index>(job.width, 4), samples = smaller(job.rows / 256, most_samples / columns);
    if (samples < 8 || size_of(job.type) == 2) return Errors::rare;
    // A sum of n terms of either sign grows as the root of n.
    Index terms = job.rows / slots.count;
    int growth = (64 - __builtin_clzll(terms + 1)) / 2;
    Digits digits;
    auto sample = job.type == Type::f32 ? sample_column<float> : sample_column<double>;
    for (Index i = 0; i < columns; ++i) sample(job, i * job.width / columns, samples, growth, digits);
    if (digits.lost * 32 <= digits.values) return Errors::rare;

    // The other two ways only bound the error, so they cannot decide a tie, in which short sums often end.
    if (job.type == Type::f64) return Errors::kept;
    if (terms >= 128) return Errors::sized;
    if (terms * digits.tie_breaking < 3 * digits.values || has_crowded_slot(slots, job.rows)) return Errors::kept;
    // A tag saves memory, but its bound is too loose for long sums.
    bool is_large = slots.count * job.width * Index(sizeof(double)) > 2 * cached_bytes;
    return is_large && terms < 48 && job.rows <= UINT32_MAX ? Errors::tagged : Errors::sized;
}

}  // namespace samebits
