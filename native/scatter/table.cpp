#include "scatter/table.hpp"

#include <algorithm>
#include <cmath>

namespace samebits {
namespace {

// A block's notes stay in the first-level cache.
constexpr Index block_elements = 1024;

// Calls visit(entry, error) for each nonzero error that find_errors left in the block.
template <class Visit> void each_error(const Block& block, Visit visit) {
    for (Index i = 0, count = block.rows * block.width; i < count; ++i)
        if (read<std::uint64_t>(block.before + i) << 1)
            visit(block.slots[i / block.width] * block.width + i % block.width, block.before[i]);
}

template <class Copy> void with_size(Index size, Copy copy) {
    if (size == 4) copy(std::uint32_t{});
    else if (size == 8) copy(std::uint64_t{});
    else copy(std::uint16_t{});
}

}  // namespace

// One slot more takes the rows that are dropped.
Table::Table(const Scatter& job, Index most_slots)
    : job_(job),
      block_rows_(larger<Index>(1, smaller(block_elements / job.width, job.rows))),
      pages_(ceil_div((most_slots + 1) * job.width, page_entries)),
      hi_(pages_ * page_entries),
      before_(block_rows_ * job.width),
      lo_before_(block_rows_ * job.width),
      spilled_(pages_),
      block_slots_(block_rows_ + 2 * lookahead) {}

void Table::clear(Index slots) {
    slots_ = slots;
    all_have_lo_ = false;
    // Rounding reads whole vectors.
    Index entries = ceil_div((slots + 1) * job_.width, 8) * 8;
    std::fill_n(hi_.data(), entries, -0.0);
    std::fill_n(spilled_.data(), pages_, 0);
}

bool Table::add(const Stream& stream) {
    const Loops& set = loops();
    const FloatLoops& of = set.of[int(job_.type)];
    bool all_inside = true, large = slots_ * job_.width > cached_entries;
    std::uint32_t* slots = block_slots_.data();
    if (large) std::fill_n(slots, block_rows_ + 2 * lookahead, 0);
    IeeeMode::clear_inexact();
    for (Index row = 0; row < stream.rows; row += block_rows_) {
        Index left = stream.rows - row, rows = smaller(block_rows_, left);
        Ids later = ids_from(stream.ids, smaller(row + block_elements, stream.rows - rows));
        Block block{
            stream.src + row * stream.stride, rows, stream.stride, job_.width, slots, before_.data(), later, large};
        all_inside &= set.to_slots(ids_from(stream.ids, row), smaller(rows + (large ? 2 * lookahead : 0), left),
                                   stream.base, slots_, slots);
        of.add_block(block, hi_.data());
        if (!may_have_rounded()) continue;
        keep_errors(block, of.find_errors(block));
        IeeeMode::clear_inexact();
    }
    return all_inside;
}

// A few errors go to `lo` one by one. Many are a block of their own, whose errors in turn go to `slack`.
void Table::keep_errors(const Block& block, Index count) {
    auto lose = [&](Index entry, double error) { spill(slack_, has_slack, entry) += std::fabs(error); };
    if (count * 16 < block.rows * block.width) {
        return each_error(block, [&](Index entry, double error) {
            double &lo = spill(lo_, has_lo, entry), lost = rounding_error(lo, error, lo + error);
            lo += error;
            if (lost != 0) lose(entry, lost);
        });
    }
    if (!std::exchange(all_have_lo_, true))
        for (Index entry = 0; entry < (slots_ + 1) * job_.width; entry += page_entries) spill(lo_, has_lo, entry);
    const FloatLoops& of = loops().of[int(Type::f64)];
    Block errors = block;
    errors.src = reinterpret_cast<const char*>(block.before);
    errors.stride = block.width * sizeof(double);
    errors.before = lo_before_.data();
    IeeeMode::clear_inexact();
    of.add_block(errors, lo_.data());
    if (may_have_rounded() && of.find_errors(errors)) each_error(errors, lose);
}

double& Table::spill(Scratch<double>& part, unsigned char bit, Index entry) {
    if (Index page = entry / page_entries; !(spilled_[page] & bit)) {
        if (!part) part = Scratch<double>(pages_ * page_entries);
        std::fill_n(part.data() + page * page_entries, page_entries, 0.0);
        spilled_[page] |= bit;
    }
    return part[entry];
}

TableRounder::TableRounder(const Scatter& job, const Slots& slots, Index first, Index count)
    : job_(job), slots_(slots), first_(first), count_(count), entries_(count * job.width), size_(size_of(job.type)) {}

char* TableRounder::address(Index entry) const {
    return job_.dst + slots_.segment(first_ + entry / job_.width) * job_.dst_stride + entry % job_.width * size_;
}

void TableRounder::round(const TableView* tables, int table_count, Index page) {
    auto round_page = loops().of[int(job_.type)].round_page;
    Index begin = page * page_entries;
    int count = int(smaller(page_entries, entries_ - begin)), unsure[page_entries], found = 0;
    bool keep = job_.start == Start::keep;
    if (!slots_.place.targets && job_.dst_stride == job_.width * size_) {
        found = round_page(tables, table_count, page, count, keep, address(begin), unsure);
    } else {
        with_size(size_, [&](auto word) {
            using Word = decltype(word);
            char* places[page_entries];
            Word old[page_entries], rounded[page_entries];
            Index slot = first_ + begin / job_.width, column = begin % job_.width;
            for (int i = 0; i < count; ++i) {
                places[i] = job_.dst + slots_.segment(slot) * job_.dst_stride + column * sizeof(Word);
                if (++column == job_.width) column = 0, ++slot;
            }
            for (int i = 0; i < count; ++i) rounded[i] = old[i] = keep ? read<Word>(places[i]) : 0;
            found = round_page(tables, table_count, page, count, keep, reinterpret_cast<char*>(rounded), unsure);
            for (int i = 0; i < count; ++i)
                if (!keep || rounded[i] != old[i]) write(places[i], rounded[i]);
        });
    }
    if (!found) return;
    std::lock_guard guard(unsure_lock_);
    unsure_.resize(entries_);
    for (int i = 0; i < found; ++i) unsure_[begin + unsure[i]] = true;
}

void TableRounder::finish(const Stream& stream, int threads) {
    if (unsure_.empty()) return;
    // Groups the rows of the unsure slots alone, by a counting sort.
    std::vector<unsigned char> wanted(count_);
    for (Index entry = 0; entry < entries_; ++entry)
        if (unsure_[entry]) wanted[entry / job_.width] = 1;
    auto each_wanted_row = [&](auto visit) {
        with_ids(stream.ids, [&](auto* id) {
            for (Index row = 0; row < stream.rows; ++row)
                if (id[row] >= 0 && wanted[id[row] - stream.base]) visit(row, id[row] - stream.base);
        });
    };
    Scratch<Index> ends(count_ + 1);
    std::fill_n(ends.data(), count_ + 1, 0);
    each_wanted_row([&](Index, Index slot) { ++ends[slot + 1]; });
    for (Index slot = 0; slot < count_; ++slot) ends[slot + 1] += ends[slot];
    Scratch<Index> order(ends[count_]);
    each_wanted_row([&](Index row, Index slot) { order[ends[slot]++] = row; });

    Scatter rows = job_;
    rows.src = stream.src;
    rows.src_stride = stream.stride;
    parallel_ranges(entries_, 1 + 4 * ends[count_] / count_, threads, [&](Index first, Index last) {
        for (Index entry = first; entry < last; ++entry) {
            if (!unsure_[entry]) continue;
            Index slot = entry / job_.width, begin = slot ? ends[slot - 1] : 0;
            if (begin < ends[slot])
                sum_one_element(rows, order.data(), begin, ends[slot], entry % job_.width, address(entry));
        }
    });
}

}  // namespace samebits
