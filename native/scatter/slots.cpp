#include "scatter/slots.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

namespace samebits {
namespace {

IdRange range_of(Ids ids, Index rows, int threads) {
    IdRange all{INT64_MAX, INT64_MIN, true};
    std::mutex lock;
    parallel_ranges(rows, 1, threads, [&](Index begin, Index end) {
        if (begin == end) return;
        // One row of overlap sees a fall at the seam.
        begin = larger<Index>(begin - 1, 0);
        IdRange part = loops().id_range(ids_from(ids, begin), end - begin);
        std::lock_guard guard(lock);
        all = {smaller(all.low, part.low), larger(all.high, part.high), all.sorted && part.sorted};
    });
    return all;
}

Groups group_sorted(const Scatter& job, const Slots& slots) {
    Groups groups{Scratch<Index>(slots.count + 1), {}};
    Index* starts = groups.starts.data();
    // Each slot's start is written by the one row at which the ids first reach it.
    with_ids(slots.ids, [&](auto* id) {
        auto slot_of = [&](Index row) { return row < 0 || id[row] < 0 ? -1 : id[row] - slots.place.base; };
        parallel_ranges(job.rows, 1, job.threads, [&](Index begin, Index end) {
            Index reached = slot_of(begin - 1);
            for (Index row = begin; row < end; ++row)
                for (Index slot = slot_of(row); reached < slot;) starts[++reached] = row;
        });
        std::fill(starts + slot_of(job.rows - 1) + 1, starts + slots.count + 1, job.rows);
    });
    return groups;
}

// A counting sort. Each part of the rows has its own counts, and so its own places in `order`.
template <class Count> Groups group_unsorted(const Scatter& job, const Slots& slots) {
    Index count = slots.count;
    Index parts = smaller<Index>(threads_for(job.rows, job.threads), 1 + job.rows / (count + 1));
    Scratch<Count> cursors(parts * count);
    auto each_part = [&](auto run) {
        parallel(parts, int(parts), [&](Index part, int) {
            run(cursors.data() + part * count, share(job.rows, part, parts), share(job.rows, part + 1, parts));
        });
    };
    each_part([&](Count* counts, Index begin, Index end) {
        std::fill_n(counts, count, 0);
        each_row(slots, begin, end, [&](Index, Index slot) { ++counts[slot]; });
    });

    Groups groups{Scratch<Index>(count + 1), Scratch<Index>(job.rows + lookahead)};
    Index *starts = groups.starts.data(), *order = groups.order.data(), total = 0;
    Count* cursor = cursors.data();
    for (Index slot = 0; slot < count; ++slot) {
        starts[slot] = total;
        for (Index part = 0; part < parts; ++part) total += std::exchange(cursor[part * count + slot], Count(total));
    }
    starts[count] = total;
    std::fill_n(order + total, lookahead, 0);

    each_part([&](Count* next, Index begin, Index end) {
        with_ids(slots.ids, [=, base = slots.place.base, large = job.rows > 1 << 16](auto* id) {
            for (Index row = begin; row < end; ++row) {
                if (large && row + lookahead < end && id[row + lookahead] >= 0)
                    __builtin_prefetch(order + next[id[row + lookahead] - base], 1, 2);
                if (id[row] >= 0) order[next[id[row] - base]++] = row;
            }
        });
    });
    return groups;
}

// Open addressing. An entry is 0, or one more than the slot whose target it stands for.
template <class Entry> Index number_by_hashing(const Scatter& job, const Slots& slots, Index* numbers, Index* targets) {
    int bits = 65 - __builtin_clzll(job.rows);
    Index size = Index(1) << bits, count = 0;
    Scratch<Entry> memory(size);
    Entry* table = memory.data();
    std::fill_n(table, size, 0);
    auto home = [&](Index id) {
        std::uint64_t mixed = std::uint64_t(id) * 0x9e3779b97f4a7c15;
        return Index((mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9 >> (64 - bits));
    };
    with_ids(slots.ids, [&](auto* ids) {
        for (Index row = 0; row < job.rows; ++row) {
            if (row + lookahead < job.rows) __builtin_prefetch(table + home(ids[row + lookahead]), 1);
            Index id = ids[row];
            if (id < 0) {
                numbers[row] = -1;
                continue;
            }
            Index at = home(id);
            while (table[at] && targets[table[at] - 1] != id) at = (at + 1) & (size - 1);
            if (!table[at]) {
                targets[count] = id;
                table[at] = Entry(++count);
            }
            numbers[row] = table[at] - 1;
        }
    });
    return count;
}

}  // namespace

Slots check_ids(const Scatter& job) {
    Slots slots{job.ids, {0, nullptr}, 0, true, {}, {}};
    if (!job.rows) return slots;
    IdRange range = range_of(job.ids, job.rows, job.threads);
    Index least = job.negative == Negative::drop ? INT64_MIN : job.negative == Negative::wrap ? -job.segments : 0;
    if (range.low < least || range.high >= job.segments) {
        with_ids(job.ids, [&](auto* id) {
            throw BadIndex{std::find_if(id, id + job.rows, [&](Index i) { return i < least || i >= job.segments; }) -
                           id};
        });
    }
    if (range.low < 0 && job.negative == Negative::wrap) {
        slots.own_ids = Scratch<Index>(job.rows);
        Index* wrapped = slots.own_ids.data();
        with_ids(job.ids, [&, segments = job.segments](auto* id) {
            parallel_ranges(job.rows, 1, job.threads, [&](Index begin, Index end) {
                for (Index row = begin; row < end; ++row) wrapped[row] = id[row] + (id[row] < 0 ? segments : 0);
            });
        });
        slots.ids = {wrapped, sizeof(Index)};
        range = range_of(slots.ids, job.rows, job.threads);
    }
    slots.place.base = larger<Index>(range.low, 0);
    slots.count = range.high < 0 ? 0 : range.high + 1 - slots.place.base;
    slots.sorted = range.sorted;
    return slots;
}

void compact_if_sparse(const Scatter& job, Slots& slots, Index slots_per_row) {
    if (slots.count <= slots_per_row * job.rows) return;
    Scratch<Index> numbers(job.rows), targets(job.rows);
    slots.count = job.rows < UINT32_MAX ? number_by_hashing<std::uint32_t>(job, slots, numbers.data(), targets.data())
                                        : number_by_hashing<Index>(job, slots, numbers.data(), targets.data());
    slots.own_ids = std::move(numbers);
    slots.own_targets = std::move(targets);
    slots.ids = {slots.own_ids.data(), sizeof(Index)};
    slots.place = {0, slots.own_targets.data()};
    // Slots are numbered as they are first met, so ids that never repeat come out sorted.
    slots.sorted |= slots.count == job.rows;
}

Groups group_rows(const Scatter& job, const Slots& slots) {
    if (slots.sorted) return group_sorted(job, slots);
    return job.rows <= UINT32_MAX ? group_unsorted<std::uint32_t>(job, slots) : group_unsorted<Index>(job, slots);
}

}  // namespace samebits
