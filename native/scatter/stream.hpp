// Source rows on their way into tables, a block at a time. Each thread has a table of its own, so writes cannot
// collide.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "scatter/slots.hpp"

namespace samebits {

// Source rows with their ids. Row r goes to the table's slot ids[r] - base.
struct Stream {
    const char* src;
    Index stride, rows;
    Ids ids;
    Index base;
};

inline Stream stream_of(const Scatter& job, const Slots& slots, Index begin, Index end) {
    return {job.src + begin * job.src_stride, job.src_stride, end - begin, ids_from(slots.ids, begin),
            slots.place.base};
}

// The most bytes of a table that stay in the second-level cache.
constexpr Index cached_bytes = 512 << 10;

// Cuts streams into blocks, whose notes stay in the first-level cache.
class Blocks {
public:
    // How many bytes ahead the source is fetched.
    static constexpr Index stream_ahead = 8192;

    explicit Blocks(const Scatter& job)
        : width_(job.width),
          most_rows_(larger<Index>(1, smaller(block_elements / job.width, job.rows))),
          slots_(most_rows_ + 2 * lookahead) {}

    Index most_rows() const { return most_rows_; }
    std::uint32_t* slots() const { return slots_.data(); }

    // Calls visit(block) for each. Rows that are for none of the table's `slots` go to one slot more, of
    // `slot_bytes` like the others. Returns whether there were none.
    template <class Visit> bool each(const Stream& stream, Index slots, Index slot_bytes, Visit visit) const {
        auto to_slots = loops().to_slots;
        bool all_inside = true, large = slots * slot_bytes > cached_bytes;
        if (large) std::fill_n(slots_.data(), most_rows_ + 2 * lookahead, 0);
        for (Index row = 0; row < stream.rows; row += most_rows_) {
            Index left = stream.rows - row, rows = smaller(most_rows_, left);
            all_inside &= to_slots(ids_from(stream.ids, row), smaller(rows + (large ? 2 * lookahead : 0), left),
                                   stream.base, slots, slots_.data());
            const char* src = stream.src + row * stream.stride;
            Later later{ids_from(stream.ids, smaller(row + block_elements, stream.rows - rows)), src + stream_ahead,
                        stream.stride};
            visit(Block{src, rows, stream.stride, width_, slots_.data(), nullptr, later, large});
        }
        return all_inside;
    }

private:
    static constexpr Index block_elements = 1024;
    Index width_, most_rows_;
    Scratch<std::uint32_t> slots_;
};

// A table is cleared and merged, which pays only if it takes a few rows for each slot. It takes more if the table is
// in the cache, where a row costs little beside reading a slot from another core.
inline int table_count(const Scatter& job, Index slots) {
    Index rows_per_slot = slots * job.width * Index(sizeof(double)) <= cached_bytes ? 8 : 2;
    return int(
        smaller<Index>(threads_for(job.rows * job.width, job.threads), 1 + job.rows / (rows_per_slot * slots + 1)));
}

// A slot for each segment, with the ids as they came. Tables write nothing until the end, so they can check the ids on
// their one pass over them.
inline Slots unchecked_slots(const Scatter& job) { return {job.ids, {0, nullptr}, job.segments, false, {}, {}}; }

template <class Table> using Tables = std::vector<std::optional<Table>>;

// Shares the job's rows among tables, which are made from the job, the number of slots and the `settings`.
// With `unchecked` ids there are no tables unless all the ids are allowed as they are.
template <class Table, class... Settings>
Tables<Table> fill_tables(const Scatter& job, const Slots& slots, bool unchecked, Settings... settings) {
    int count = table_count(job, slots.count);
    Index tasks = count == 1 ? 1 : count * 8;
    Tables<Table> tables(count);
    std::atomic<bool> refused{false};
    parallel(tasks, count, [&](Index task, int worker) {
        if (refused) return;
        if (!tables[worker]) tables[worker].emplace(job, slots.count, settings...).clear(slots.count);
        Stream rows = stream_of(job, slots, share(job.rows, task, tasks), share(job.rows, task + 1, tasks));
        if (tables[worker]->add(rows) || !unchecked) return;
        if (job.negative != Negative::drop || loops().id_range(rows.ids, rows.rows).high >= job.segments)
            refused = true;
    });
    if (refused) tables.clear();
    return tables;
}

// The views of the tables that took any rows.
template <class Table> auto views_of(const Tables<Table>& tables) {
    std::vector<decltype(tables[0]->view())> views;
    for (auto& table : tables)
        if (table) views.push_back(table->view());
    return views;
}

}  // namespace samebits
