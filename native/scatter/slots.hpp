// From the caller's ids to slots: checked, dense numbers for the destination rows that may be hit.
#pragma once

#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"
#include "simd/loops.hpp"

namespace samebits {

// Row r goes to slot ids[r] - place.base, which is below `count`; a negative id drops the row.
struct Slots {
    Ids ids;
    Placement place;
    Index count;
    bool sorted;
    Scratch<Index> own_ids, own_targets;

    Index segment(Index slot) const { return place.targets ? place.targets[slot] : place.base + slot; }
};

// Throws BadIndex for the first id that the job does not allow.
Slots check_ids(const Scatter&);

// If there are more than `slots_per_row` slots for each source row, numbers only the slots that are
// hit. Time and memory then follow the input, however large the destination.
void compact_if_sparse(const Scatter&, Slots&, Index slots_per_row);

struct Groups {
    Scratch<Index> starts, order;

    GroupsView view() const { return {starts.data(), order ? order.data() : nullptr}; }
};

Groups group_rows(const Scatter&, const Slots&);

// Calls visit(row, slot) for the rows in [begin, end) that are not dropped.
template <class Visit> void each_row(const Slots& slots, Index begin, Index end, Visit visit) {
    with_ids(slots.ids, [visit, begin, end, base = slots.place.base](auto* id) {
        for (Index row = begin; row < end; ++row)
            if (id[row] >= 0) visit(row, id[row] - base);
    });
}

// Calls run(first, last) on ranges of slots that hold about equal work.
template <class Run> void parallel_groups(const Scatter& job, const Slots& slots, const Groups& groups, Run run) {
    auto work_before = [&](Index slot) { return groups.starts[slot] + slot; };
    Index total = work_before(slots.count);
    int threads = threads_for(total * job.width, job.threads);
    Index tasks = threads == 1 ? 1 : 8 * threads;
    auto boundary = [&](Index task) {
        Index low = 0, high = slots.count, goal = share(total, task, tasks);
        while (low < high) {
            Index middle = (low + high) / 2;
            if (work_before(middle) < goal) low = middle + 1;
            else high = middle;
        }
        return low;
    };
    parallel(tasks, threads, [&](Index task, int) { run(boundary(task), boundary(task + 1)); });
}

}  // namespace samebits
