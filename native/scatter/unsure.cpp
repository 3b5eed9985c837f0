#include "scatter/unsure.hpp"

#include <numeric>

namespace samebits {

void Unsure::note(Index base, const int* found, int count) {
    if (!count) return;
    std::lock_guard guard(lock_);
    for (int i = 0; i < count; ++i) entries_.push_back(base + found[i]);
}

void Unsure::finish(const Stream& stream, int threads, OneElement one_element) {
    if (entries_.empty()) return;
    // Most rows are for no unsure slot. The slots' ids differ in their last bits, so those tell, but for dropped rows.
    const Index mask = (Index(2) << (63 - __builtin_clzll(count_))) - 1;
    auto place_of = [&](Index entry) { return (stream.base + entry / job_.width) & mask; };
    Scratch<bool> is_wanted(mask + 1);
    Scratch<Index> group_at(mask + 1);
    std::fill_n(is_wanted.data(), mask + 1, false);
    Index groups = 0;
    for (Index entry : entries_)
        if (!std::exchange(is_wanted[place_of(entry)], true)) group_at[place_of(entry)] = groups++;

    struct Found {
        Index row, group;
    };
    int parts = threads_for(stream.rows, threads);
    std::vector<std::vector<Found>> found(parts);
    parallel(parts, parts, [&](Index part, int) {
        with_ids(stream.ids, [&, mask, wanted = is_wanted.data()](auto* id) {
            constexpr Index batch = 64;
            Index row = share(stream.rows, part, parts), end = share(stream.rows, part + 1, parts);
            for (std::vector<Found>& mine = found[part]; row < end;) {
                Index rows[batch], count = 0;
                for (std::size_t line = 0; line < batch * sizeof *id; line += 64)
                    fetch_soon(reinterpret_cast<const char*>(id + row) + 4096 + line);
#pragma GCC unroll 4
                for (Index last = smaller(row + batch, end); row < last; ++row)
                    rows[count] = row, count += wanted[id[row] & mask];
                for (Index i = 0; i < count; ++i)
                    if (id[rows[i]] >= 0) mine.push_back({rows[i], group_at[id[rows[i]] & mask]});
            }
        });
    });

    // A counting sort.
    std::vector<Index> ends(groups + 1);
    for (auto& part : found)
        for (Found one : part) ++ends[one.group + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    Index total = ends[groups];
    Scratch<Index> order(total);
    for (auto& part : found)
        for (Found one : part) order[ends[one.group]++] = one.row;
    found.clear();

    Scatter rows = job_;
    rows.src = stream.src;
    rows.src_stride = stream.stride;
    parallel_ranges(entries_.size(), 64 + 4 * total / groups, threads, [&](Index first, Index last) {
        for (Index i = first; i < last; ++i) {
            Index entry = entries_[i], group = group_at[place_of(entry)], begin = group ? ends[group - 1] : 0;
            // The rows lie far apart, and are read much sooner if all are asked for at once.
            for (Index at = begin; at < smaller(ends[group], begin + 256); ++at)
                fetch_soon(rows.src + order[at] * rows.src_stride + entry % job_.width * size_of(job_.type));
            if (begin < ends[group])
                one_element(rows, order.data(), begin, ends[group], entry % job_.width, address(entry));
        }
    });
}

}  // namespace samebits
