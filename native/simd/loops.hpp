// The loops that are compiled once for each instruction set, and the choice among them.
#pragma once

#include "dense/loops.hpp"
#include "runtime/types.hpp"

namespace samebits {

// Destination rows are numbered by slot. Slot s is row targets[s] if there are targets, else row base + s.
struct Placement {
    Index base;
    const Index* targets;
};

// Slot s owns the source rows order[starts[s]] to order[starts[s + 1] - 1], in rising order.
// A null `order` is the identity; any other can be read `lookahead` entries past its end.
struct GroupsView {
    const Index* starts;
    const Index* order;
};
constexpr Index lookahead = 32;

// Running sums, one entry for each element. An entry's true sum is within `slack` of hi + lo.
// Few sums need more than `hi`, so lo and slack count as zero in a page unless its `spilled` bits say so.
struct TableView {
    double* hi;
    double* lo;
    double* slack;
    unsigned char* spilled;
};
constexpr Index page_entries = 512;
constexpr unsigned char has_lo = 1, has_slack = 2;

// A few source rows on their way into a table. `before` has room for each of their elements.
// With `prefetch_table`, `slots` can be read 2 * lookahead entries past its end.
struct Block {
    const char* src;
    Index rows, stride, width;
    const std::uint32_t* slots;
    double* before;
    Ids later_ids;
    bool prefetch_table;
};

struct IdRange {
    Index low, high;
    bool sorted;
};

struct FloatLoops {
    // Writes the exact sums of slots [first, last).
    void (*sum_groups)(const Scatter&, Placement, GroupsView, Index first, Index last);
    // Adds a block to `hi`, and notes in `before` what each entry held.
    void (*add_block)(const Block&, double* hi);
    // Replaces each of those notes by what its addition rounded away, and counts those that are not zero.
    Index (*find_errors)(const Block&);
    // Rounds the first `count` entries of a page, summed over the tables, into `out`. Entries that
    // cannot be certified are left alone and listed in `unsure`; returns how many those are.
    int (*round_page)(const TableView*, int tables, Index page, int count, bool keep, char* out, int* unsure);
    bool (*all_finite)(const char*, Index count);
};

struct Loops {
    const char* name;
    FloatLoops of[4];
    IdRange (*id_range)(Ids, Index count);
    // slots[i] = ids[i] - base, or `span` where that is not in [0, span). Returns whether all were.
    bool (*to_slots)(Ids, Index count, Index base, Index span, std::uint32_t* slots);
    std::uint64_t (*hash_words)(const char*, Index first, Index last);
    void (*add_float_moments)(const float*, Index count, double* found);
    void (*add_double_moments)(const double*, Index count, double* found);
    const dense::Loops<float>* dense;
    const dense::Loops<double>* double_dense;
    const dense::Formula<float>* formulas;
    const dense::Formula<double>* double_formulas;
};

extern const Loops loops_baseline, loops_avx2, loops_avx512;

const Loops& loops();

// The sets that this CPU can run, best last; returns how many.
int supported_loops(const Loops* found[3]);
void use_loops(const Loops&);

// The last resort of every strategy, right for any input: writes to `out` the exact sum of one
// column over rows order[begin] to order[end - 1].
void sum_one_element(const Scatter&, const Index* order, Index begin, Index end, Index column, char* out);

}  // namespace samebits
