// A table of running sums: filling it from rows, and rounding it into the destination.
#pragma once

#include "scatter/unsure.hpp"

namespace samebits {

class Table {
public:
    // What one entry takes if every page spills.
    static constexpr Index entry_bytes = 3 * sizeof(double);

    Table(const Scatter&, Index most_slots, Errors);

    void clear(Index slots);

    // Drops the rows whose slot is not in the table, and returns whether there were none.
    bool add(const Stream&);

    TableView view() const {
        return {hi_.data(), lo_.data(),    slack_.data(), spilled_.data(),
                errors_,    terms_.data(), terms_mask_,   job_.width};
    }

    friend void add_slack(Table&, Index entry, const double* lost, int count);

private:
    void keep_errors(const Block&, Index count);
    double& spill(Scratch<double>& part, unsigned char bit, Index entry);

    const Scatter& job_;
    Errors errors_;
    Blocks blocks_;
    Index slots_ = 0, terms_mask_, pages_;
    bool all_have_lo_ = false;
    Scratch<double> hi_, lo_, slack_, before_, lo_before_;
    Scratch<unsigned char> spilled_;
    Scratch<std::uint32_t> terms_;
};

// The quickest way for a table of these slots, judged by a sample of the job. Every way gives the same bits.
Errors choose_errors(const Scatter&, const Slots&);

// Tables that together hold the sums of `count` slots from `first` on, and the entries among them
// whose rounding could not be certified.
class TableRounder {
public:
    TableRounder(const Scatter&, const Slots&, Index first, Index count);

    Index pages() const { return ceil_div(entries_, page_entries); }

    // Different pages may be rounded at once.
    void round(const TableView*, int tables, Index page);

    // Sums what round() left, from the rows that filled the tables.
    void finish(const Stream& stream, int threads) { unsure_.finish(stream, threads, sum_one_element); }

private:
    const Scatter& job_;
    const Slots& slots_;
    Index first_, entries_, size_;
    Unsure unsure_;
};

}  // namespace samebits
