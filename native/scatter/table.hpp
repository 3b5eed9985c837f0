// A table of running sums: filling it from rows, and rounding it into the destination.
#pragma once

#include <mutex>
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

// The most entries that stay in the second-level cache.
constexpr Index cached_entries = 64 << 10;

class Table {
public:
    // What one entry takes if every page spills.
    static constexpr Index entry_bytes = 3 * sizeof(double);

    Table(const Scatter&, Index most_slots);

    void clear(Index slots);

    // Drops the rows whose slot is not in the table, and returns whether there were none.
    bool add(const Stream&);

    TableView view() const { return {hi_.data(), lo_.data(), slack_.data(), spilled_.data()}; }

private:
    void keep_errors(const Block&, Index count);
    double& spill(Scratch<double>& part, unsigned char bit, Index entry);

    const Scatter& job_;
    Index slots_ = 0, block_rows_, pages_;
    bool all_have_lo_ = false;
    Scratch<double> hi_, lo_, slack_, before_, lo_before_;
    Scratch<unsigned char> spilled_;
    Scratch<std::uint32_t> block_slots_;
};

// Tables that together hold the sums of `count` slots from `first` on, and the entries among them
// whose rounding could not be certified.
class TableRounder {
public:
    TableRounder(const Scatter&, const Slots&, Index first, Index count);

    Index pages() const { return ceil_div(entries_, page_entries); }

    // Different pages may be rounded at once.
    void round(const TableView*, int tables, Index page);

    // Sums what round() left, from the rows that filled the tables.
    void finish(const Stream&, int threads);

private:
    char* address(Index entry) const;

    const Scatter& job_;
    const Slots& slots_;
    Index first_, count_, entries_, size_;
    std::vector<bool> unsure_;
    std::mutex unsure_lock_;
};

}  // namespace samebits
