#include "scatter/table.hpp"

#include <algorithm>
#include <cmath>

namespace samebits {
namespace {

// Slots share the counts of their terms, so that those stay in the cache.
constexpr Index most_counts = 8192;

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
Table::Table(const Scatter& job, Index most_slots, Errors errors)
    : job_(job),
      errors_(errors),
      blocks_(job),
      terms_mask_(smaller(most_counts, Index(2) << (63 - __builtin_clzll(most_slots | 1))) - 1),
      pages_(ceil_div((most_slots + 1) * job.width, page_entries)),
      hi_(pages_ * page_entries * doubles_in_entry(errors)),
      before_(blocks_.most_rows() * job.width),
      lo_before_(blocks_.most_rows() * job.width),
      spilled_(pages_),
      terms_(errors == Errors::tagged ? Scratch<std::uint32_t>(terms_mask_ + 1) : Scratch<std::uint32_t>()) {}

void Table::clear(Index slots) {
    slots_ = slots;
    all_have_lo_ = false;
    // Rounding reads whole vectors.
    Index entries = ceil_div((slots + 1) * job_.width, 8) * 8;
    std::fill_n(hi_.data(), entries * doubles_in_entry(errors_), -0.0);
    if (terms_) std::fill_n(terms_.data(), terms_mask_ + 1, 0);
    std::fill_n(spilled_.data(), pages_, 0);
}

bool Table::add(const Stream& stream) {
    const FloatLoops& of = loops().of[int(job_.type)];
    IeeeMode::clear_inexact();
    return blocks_.each(stream, slots_, job_.width * doubles_in_entry(errors_) * sizeof(double), [&](Block block) {
        if (errors_ != Errors::rare) return of.add_rounding_block(block, view(), *this);
        block.before = before_.data();
        of.add_block(block, hi_.data());
        if (!may_have_rounded()) return;
        keep_errors(block, of.find_errors(block));
        IeeeMode::clear_inexact();
    });
}

void add_slack(Table& table, Index entry, const double* lost, int count) {
    for (int i = 0; i < count; ++i) table.spill(table.slack_, has_slack, entry + i) += std::fabs(lost[i]);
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
    : job_(job),
      slots_(slots),
      first_(first),
      entries_(count * job.width),
      size_(size_of(job.type)),
      unsure_(job, slots, first, count) {}

void TableRounder::round(const TableView* tables, int table_count, Index page) {
    auto round_page = loops().of[int(job_.type)].round_page;
    Index begin = page * page_entries;
    int count = int(smaller(page_entries, entries_ - begin)), unsure[page_entries], found = 0;
    bool keep = job_.start == Start::keep;
    if (!slots_.place.targets && job_.dst_stride == job_.width * size_) {
        found = round_page(tables, table_count, page, count, keep, unsure_.address(begin), unsure);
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
    unsure_.note(begin, unsure, found);
}

}  // namespace samebits
