#include "scatter/offsets.hpp"

#include "runtime/parallel.hpp"

namespace samebits {
namespace {

Index dot(const std::vector<Index>& a, const std::vector<Index>& b) {
    Index total = 0;
    for (std::size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
    return total;
}

// Unsigned, since the offset of an index out of range may overflow before it is refused.
template <class Out>
bool combine_range(Out* out, Index begin, Index end, const std::vector<Index>& shape, const std::vector<Index>& steps,
                   const std::vector<IndexTerm>& terms, bool wrap) {
    const int last = int(shape.size()) - 1;
    std::vector<Index> position(shape.size());
    for (Index axis = last, rest = begin; axis >= 0; rest /= shape[axis--]) position[axis] = rest % shape[axis];
    std::uint64_t outside = 0;
    while (begin < end) {
        const Index count = smaller<Index>(smaller(shape[last] - position[last], end - begin), 2048);
        Out* line = out + begin;
        const Out first = Out(dot(position, steps)), step = Out(steps[last]);
        for (Index i = 0; i < count; ++i) line[i] = first + Out(i) * step;
        for (const IndexTerm& term : terms) {
            with_ids(ids_from(term.ids, dot(position, term.strides)), [&](auto* id) {
                const Index stride = term.strides[last], limit = term.limit, shift = wrap ? limit : 0;
                const Out term_step = Out(term.step);
                for (Index i = 0; i < count; ++i) {
                    Index index = id[i * stride];
                    index += index >> 63 & shift;
                    outside |= std::uint64_t(index) | (std::uint64_t(limit - 1) - std::uint64_t(index));
                    line[i] += Out(index) * term_step;
                }
            });
        }
        begin += count;
        position[last] += count;
        for (int axis = last; axis > 0 && position[axis] == shape[axis]; --axis)
            position[axis] = 0, ++position[axis - 1];
    }
    return !(outside >> 63);
}

}  // namespace

bool combine_indices(void* out, int out_bytes, const std::vector<Index>& shape, const std::vector<Index>& steps,
                     const std::vector<IndexTerm>& terms, bool wrap, int threads) {
    Index count = 1;
    for (Index size : shape) count *= size;
    if (!count) return true;
    std::atomic<bool> valid{true};
    parallel_ranges(count, 1, threads, [&](Index begin, Index end) {
        if (!(out_bytes == 4 ? combine_range(static_cast<std::uint32_t*>(out), begin, end, shape, steps, terms, wrap)
                             : combine_range(static_cast<std::uint64_t*>(out), begin, end, shape, steps, terms, wrap)))
            valid = false;
    });
    return valid;
}

}  // namespace samebits
