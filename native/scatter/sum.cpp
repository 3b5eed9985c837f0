// Three ways to an exact sum, and the choice among them.
//   table    few outputs: each thread streams its rows into its own table of doubles
//   buckets  many narrow outputs: rows are first dealt into ranges of slots whose table fits the cache
//   groups   many wide outputs: rows are sorted by slot, and each slot is summed in registers
#include <algorithm>
#include <cstring>

#include "scatter/scatter.hpp"
#include "scatter/table.hpp"

namespace samebits {
namespace {

constexpr Index bucket_entries = 16 << 10, cached_entries = cached_bytes / sizeof(double);
constexpr Index most_table_entries = 1 << 21;
constexpr char zero[8] = {};

Index row_bytes(const Scatter& job) { return job.width * size_of(job.type); }

// Fetching a narrower row out of order wastes most of a cache line.
bool has_wide_rows(const Scatter& job) { return job.width >= 12; }

bool suits_table(const Scatter& job, Index slots) {
    if (slots > most_table_entries / job.width) return false;
    Index entries = slots * job.width;
    int tables = table_count(job, slots), threads = threads_for(job.rows * job.width, job.threads);
    // Sorting costs as much for each row as clearing and rounding a slot of this many entries.
    constexpr Index entries_per_sort = 8;
    if (has_wide_rows(job))
        return entries <= cached_entries &&
               (job.rows >= 16 * slots * threads || (job.type != Type::f64 && job.rows * entries_per_sort >= entries));
    if (entries <= bucket_entries || (entries <= cached_entries && tables == 1)) return true;
    Index allowed = job.rows * (row_bytes(job) + job.ids.bytes) + 2 * slots * row_bytes(job);
    return 2 * tables > threads && tables * entries * Table::entry_bytes <= larger<Index>(allowed, 1 << 20);
}

// With `unchecked` ids, gives up before writing anything unless all of them are allowed as they are.
bool sum_by_table(const Scatter& job, const Slots& slots, bool unchecked) {
    Tables<Table> tables = fill_tables<Table>(job, slots, unchecked, choose_errors(job, slots));
    if (tables.empty()) return false;
    std::vector<TableView> views = views_of(tables);
    TableRounder rounder(job, slots, 0, slots.count);
    parallel_ranges(rounder.pages(), page_entries * tables.size(), job.threads, [&](Index first, Index last) {
        for (Index page = first; page < last; ++page) rounder.round(views.data(), int(views.size()), page);
    });
    tables.clear();
    rounder.finish(stream_of(job, slots, 0, job.rows), job.threads);
    return true;
}

// Rows laid out bucket after bucket. Bucket b holds the slots from b << shift on.
class Buckets {
public:
    Buckets(const Scatter& job, const Slots& slots, int shift)
        : job_(job),
          slots_(slots),
          shift_(shift),
          count_(ceil_div(slots.count, Index(1) << shift)),
          starts_(count_ + 1) {
        if (slots.sorted) find_in_place();
        else deal();
    }

    Index count() const { return count_; }

    Stream stream(Index bucket) const {
        Index begin = starts_[bucket], rows = starts_[bucket + 1] - begin, bytes = row_bytes(job_);
        if (!slots_.sorted) return {values_.data() + begin * bytes, bytes, rows, {ids_.data() + begin, 2}, 0};
        return {job_.src + begin * job_.src_stride, job_.src_stride, rows, ids_from(slots_.ids, begin),
                slots_.place.base + (bucket << shift_)};
    }

private:
    void find_in_place() {
        with_ids(slots_.ids, [&](auto* id) {
            for (Index b = 0; b <= count_; ++b)
                starts_[b] = std::lower_bound(id, id + job_.rows, slots_.place.base + (b << shift_)) - id;
        });
    }

    // Each part of the rows has its own counts, and so its own places in each bucket.
    void deal() {
        int parts = threads_for(job_.rows * job_.width, job_.threads);
        std::vector<Scratch<Index>> cursors(parts);
        parallel(parts, parts, [&](Index part, int) {
            cursors[part] = Scratch<Index>(count_);
            Index* counts = cursors[part].data();
            std::fill_n(counts, count_, 0);
            each_row(slots_, share(job_.rows, part, parts), share(job_.rows, part + 1, parts),
                     [counts, shift = shift_](Index, Index slot) { ++counts[slot >> shift]; });
        });
        Index total = 0;
        for (Index b = 0; b < count_; ++b) {
            starts_[b] = total;
            for (auto& cursor : cursors) total += std::exchange(cursor[b], total);
        }
        starts_[count_] = total;
        values_ = Scratch<char>(total * row_bytes(job_));
        ids_ = Scratch<std::int16_t>(total);
        parallel(parts, parts, [&](Index part, int) {
            Index begin = share(job_.rows, part, parts), end = share(job_.rows, part + 1, parts);
            Index* next = cursors[part].data();
            switch (row_bytes(job_)) {
                case 2: return copy_rows<2>(begin, end, next);
                case 4: return copy_rows<4>(begin, end, next);
                case 8: return copy_rows<8>(begin, end, next);
                case 12: return copy_rows<12>(begin, end, next);
                case 16: return copy_rows<16>(begin, end, next);
                case 32: return copy_rows<32>(begin, end, next);
                default: return copy_rows<0>(begin, end, next);
            }
        });
    }

    template <Index Bytes> void copy_rows(Index begin, Index end, Index* next) const {
        each_row(slots_, begin, end,
                 [next, any = row_bytes(job_), shift = shift_, values = values_.data(), ids = ids_.data(),
                  src = job_.src, stride = job_.src_stride](Index row, Index slot) {
                     Index at = next[slot >> shift]++, bytes = Bytes ? Bytes : any;
                     __builtin_prefetch(values + at * bytes + 128, 1);
                     ids[at] = std::int16_t(slot & ((1 << shift) - 1));
                     std::memcpy(values + at * bytes, src + row * stride, bytes);
                 });
    }

    const Scatter& job_;
    const Slots& slots_;
    int shift_;
    Index count_;
    Scratch<Index> starts_;
    Scratch<char> values_;
    Scratch<std::int16_t> ids_;
};

void sum_by_buckets(const Scatter& job, const Slots& slots) {
    int threads = threads_for((job.rows + slots.count) * job.width, job.threads);
    // As large as the cache allows, and larger if there would be too many to write to at once.
    int shift = 0;
    while (shift < 15 && ((job.width << shift) < bucket_entries || slots.count >> shift > 256) &&
           slots.count >> shift > 2 * threads)
        ++shift;
    Buckets buckets(job, slots, shift);
    Errors errors = choose_errors(job, slots);
    Tables<Table> tables(threads);
    parallel(buckets.count(), threads, [&](Index bucket, int worker) {
        Index first = bucket << shift, count = smaller(Index(1) << shift, slots.count - first);
        Stream rows = buckets.stream(bucket);
        if (!rows.rows && job.start == Start::keep) return;
        Table& table = tables[worker] ? *tables[worker] : tables[worker].emplace(job, Index(1) << shift, errors);
        table.clear(count);
        table.add(rows);
        TableView view = table.view();
        TableRounder rounder(job, slots, first, count);
        for (Index page = 0; page < rounder.pages(); ++page) rounder.round(&view, 1, page);
        rounder.finish(rows, 1);
    });
}

void sum_by_groups(const Scatter& job, const Slots& slots) {
    Groups groups = group_rows(job, slots);
    auto sum_groups = loops().of[int(job.type)].sum_groups;
    parallel_groups(job, slots, groups,
                    [&](Index first, Index last) { sum_groups(job, slots.place, groups.view(), first, last); });
}

}  // namespace

void sum_floats(const Scatter& given, Strategy strategy) {
    Scatter job = given;
    if (strategy == Strategy::automatic && job.start != Start::reset && job.segments && job.segments <= job.rows &&
        suits_table(job, job.segments) && sum_by_table(job, unchecked_slots(job), true))
        return;

    Slots slots = check_ids(job);
    if (job.start == Start::reset) {
        fill_hit_rows(job, slots, zero);
        job.start = Start::keep;
    }
    compact_if_sparse(job, slots, has_wide_rows(job) ? 4 : larger<Index>(2, 16 / job.width));
    if (job.start == Start::fresh && slots.place.targets) {
        fill_rows(job, 0, job.segments, zero);
    } else if (job.start == Start::fresh) {
        fill_rows(job, 0, slots.place.base, zero);
        fill_rows(job, slots.place.base + slots.count, job.segments, zero);
    }
    if (!slots.count) return;

    if (strategy == Strategy::automatic)
        strategy = suits_table(job, slots.count) ? Strategy::table
                   : has_wide_rows(job)          ? Strategy::groups
                                                 : Strategy::buckets;
    if (strategy == Strategy::table) sum_by_table(job, slots, false);
    else if (strategy == Strategy::buckets) sum_by_buckets(job, slots);
    else sum_by_groups(job, slots);
}

}  // namespace samebits
