// Two ways to an exact product of a real floating type, and the choice between them.
//   table   few or narrow outputs: each thread streams its rows into its own table of running products
//   groups  the rest: rows are sorted by slot, and a few slots at a time go through a small table
// Each destination row is written by one thread, so writes cannot collide.
#include "scatter/product_table.hpp"
#include "scatter/scatter.hpp"
#include "scatter/unsure.hpp"

namespace samebits {
namespace {

bool suits_table(const Scatter& job, Index slots) {
    Index slot_bytes = ProductTable::slot_size(job) * sizeof(double);
    if (!slots || slots > INT32_MAX) return false;
    if (slot_bytes > 160) return slots <= job.rows && slots * slot_bytes <= cached_bytes;
    return slots * slot_bytes <= job.rows * larger<Index>(slot_bytes, 96);
}

// About one page of entries, and whole vectors of narrow slots.
Index slots_at_once(const Scatter& job) { return job.width <= 4 ? 128 : ceil_div(page_entries, job.width); }

void fill_with_ones(const Scatter& job) {
    with_float(job.type, [&](auto zero) {
        fill_rows(job, 0, job.segments, reinterpret_cast<const char*>(&one_bits<decltype(zero)>));
    });
}

// With `unchecked` ids, gives up before writing anything unless all of them are allowed as they are.
bool multiply_by_table(const Scatter& job, const Slots& slots, bool unchecked) {
    Tables<ProductTable> tables = fill_tables<ProductTable>(job, slots, unchecked);
    if (tables.empty()) return false;
    if (job.start == Start::fresh) fill_with_ones(job);
    std::vector<ProductView> views = views_of(tables);
    auto round_products = loops().of[int(job.type)].round_products;
    Unsure unsure(job, slots, 0, slots.count);
    parallel_ranges(slots.count, 2 * job.width * tables.size(), job.threads, [&](Index first, Index last) {
        Index step = slots_at_once(job);
        Scratch<int> found(step * job.width);
        for (Index slot = first; slot < last; slot += step)
            unsure.note(slot * job.width, found.data(),
                        round_products(job, slots.place, views.data(), int(views.size()), slot,
                                       smaller(step, last - slot), found.data()));
    });
    tables.clear();
    unsure.finish(stream_of(job, slots, 0, job.rows), job.threads, multiply_one_element);
    return true;
}

void multiply_groups(const Scatter& job, const Slots& slots, const Groups& groups) {
    const Index* order = groups.view().order;
    auto round_products = loops().of[int(job.type)].round_products;
    parallel_groups(job, slots, groups, [&](Index slot, Index last) {
        Index step = slots_at_once(job), size = size_of(job.type);
        ProductTable table(job, step);
        Scratch<Index> targets(step), starts(step + 1);
        Scratch<int> unsure(step * job.width);
        while (slot < last) {
            // Only the slots that are hit go into the table.
            Index count = 0;
            starts[0] = groups.starts[slot];
            for (; slot < last && count < step; ++slot) {
                targets[count] = slots.segment(slot);
                starts[count + 1] = groups.starts[slot + 1];
                count += groups.starts[slot] < groups.starts[slot + 1];
            }
            for (Index i = 0; i < count; ++i) fetch_soon(job.dst + targets[i] * job.dst_stride);
            table.clear(count);
            table.add_groups(order, starts.data() + 1);
            ProductView view = table.view();
            int found = round_products(job, {0, targets.data()}, &view, 1, 0, count, unsure.data());
            for (int i = 0; i < found; ++i) {
                Index at = unsure[i] / job.width, column = unsure[i] % job.width;
                multiply_one_element(job, order, starts[at], starts[at + 1], column,
                                     job.dst + targets[at] * job.dst_stride + column * size);
            }
        }
    });
}

void multiply_by_groups(const Scatter& job, const Slots& slots) {
    if (job.start == Start::fresh) fill_with_ones(job);
    if (!slots.count) return;
    Groups groups = group_rows(job, slots);
    // The table stays small however wide the rows are.
    constexpr Index panel_columns = 1024;
    for (Index column = 0; column < job.width; column += panel_columns) {
        Scatter panel = job;
        panel.dst += column * size_of(job.type);
        panel.src += column * size_of(job.type);
        panel.width = smaller(panel_columns, job.width - column);
        multiply_groups(panel, slots, groups);
    }
}

}  // namespace

void multiply_floats(const Scatter& job, Strategy strategy) {
    bool automatic = strategy == Strategy::automatic;
    if (automatic && job.segments <= job.rows && suits_table(job, job.segments) &&
        multiply_by_table(job, unchecked_slots(job), true))
        return;
    Slots slots = check_ids(job);
    compact_if_sparse(job, slots, 4);
    if (automatic ? suits_table(job, slots.count) : strategy == Strategy::table && slots.count)
        multiply_by_table(job, slots, false);
    else multiply_by_groups(job, slots);
}

}  // namespace samebits
