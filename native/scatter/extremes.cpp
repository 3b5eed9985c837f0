// The least or greatest of floats, in tables of keys as extreme_loops.hpp describes them.
#include <cstring>

#include "scatter/scatter.hpp"
#include "scatter/stream.hpp"

namespace samebits {
namespace {

// The loops read whole vectors of keys.
constexpr Index padding = 64;

class KeyTable {
public:
    // One slot more takes the rows that are dropped.
    KeyTable(const Scatter& job, Index slots, bool least)
        : of_(loops().of[int(job.type)]),
          size_(size_of(job.type)),
          slot_bytes_(job.width * size_),
          least_(least),
          blocks_(job),
          table_((slots + 1) * slot_bytes_ + padding),
          keys_(blocks_.most_rows() * slot_bytes_) {}

    void clear(Index slots) {
        slots_ = slots;
        std::memset(table_.data(), 0, (slots + 1) * slot_bytes_ + padding);
    }

    bool add(const Stream& stream) {
        return blocks_.each(stream, slots_, slot_bytes_, [&](Block block) {
            of_.to_keys(block, least_, keys_.data());
            block.src = keys_.data();
            of_.raise_keys(block, table_.data());
        });
    }

    char* view() const { return table_.data(); }

private:
    const FloatLoops& of_;
    Index size_, slot_bytes_, slots_ = 0;
    bool least_;
    Blocks blocks_;
    Scratch<char> table_, keys_;
};

// Wide rows into a large destination are as quick without a table, and so are a few rows.
bool suits_table(const Scatter& job, Index slots) {
    Index row_bytes = job.width * size_of(job.type);
    if (!slots || slots > smaller<Index>(2 * job.rows, INT32_MAX) || job.rows * job.width < 64) return false;
    return row_bytes < 64 || (slots <= job.rows && slots * row_bytes <= 2 * cached_bytes);
}

// With `unchecked` ids, gives up before writing anything unless all of them are allowed as they are.
bool extremes_by_table(const Scatter& job, const Slots& slots, bool unchecked, bool least, const char* empty) {
    Tables<KeyTable> tables = fill_tables<KeyTable>(job, slots, unchecked, least);
    if (tables.empty()) return false;
    if (job.start == Start::fresh)
        with_float(job.type, [&](auto zero) {
            fill_rows(job, 0, job.segments,
                      empty ? empty : reinterpret_cast<const char*>(&losing_bits<decltype(zero)>[least]));
        });
    std::vector<char*> views = views_of(tables);
    auto write_extremes = loops().of[int(job.type)].write_extremes;
    bool adjacent = job.dst_stride == job.width * size_of(job.type);
    parallel_ranges(slots.count, job.width, job.threads, [&](Index first, Index last) {
        for (Index slot = first, run = adjacent ? last - first : 1; slot < last; slot += run)
            write_extremes(views.data(), int(views.size()), slot * job.width, run * job.width, least,
                           job.start == Start::keep, job.dst + slots.segment(slot) * job.dst_stride);
    });
    return true;
}

}  // namespace

void extreme_floats(const Scatter& job, Reduction reduction, const char* empty, Strategy strategy) {
    bool least = reduction == Reduction::min, automatic = strategy == Strategy::automatic;
    if (automatic && suits_table(job, job.segments) && extremes_by_table(job, unchecked_slots(job), true, least, empty))
        return;
    Slots slots = check_ids(job);
    if (automatic ? suits_table(job, slots.count) : strategy == Strategy::table && slots.count)
        extremes_by_table(job, slots, false, least, empty);
    else fold(job, slots, reduction, empty);
}

}  // namespace samebits
