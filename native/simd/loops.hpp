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

// How a table of sums accounts for what its additions round away.
enum class Errors {
    rare,    // the CPU's flag tells when a block rounded, and its errors then spill
    kept,    // right after each `hi` is its `lo`
    sized,   // right after each `hi` is the sum of the magnitudes that it has had, of which 2^-53 is its slack
    tagged,  // the last bits of each `hi` hold the greatest exponent that it has had, and its terms are counted
};
constexpr Index doubles_in_entry(Errors errors) { return errors == Errors::kept || errors == Errors::sized ? 2 : 1; }

// Running sums, one entry for each element. An entry's true sum is within `slack` of hi + lo.
// Few sums need more than `hi`, so lo and slack count as zero in a page unless its `spilled` bits say so.
struct TableView {
    double* hi;
    double* lo;
    double* slack;
    unsigned char* spilled;
    Errors errors;
    // If tagged, slot s has at most terms[s & terms_mask] terms in each of its `width` entries.
    std::uint32_t* terms;
    Index terms_mask, width;
};
constexpr Index page_entries = 512;
constexpr unsigned char has_lo = 1, has_slack = 2;

class Table;

// Adds the magnitudes of what `count` entries lost to their slack.
void add_slack(Table&, Index entry, const double* lost, int count);

// Running products. A slot has a double for each column, then for float64 a low part for each column, and then the
// number of its factors. Each element's product is also multiplied by two to its power in `exponents`, unless null.
struct ProductView {
    const double* slots;
    Index slot_size;
    const Index* exponents;
};

// Factors above this, or below its inverse, need their exponents set aside first. Only doubles can be.
constexpr double largest_factor = 0x1p250;

class ProductTable;

// Brings the products of a slot back to between 1 and 2.
void set_exponents_aside(ProductTable&, double* slot);

// Brings factors that are about to multiply `count` products within the limits.
void tame_factors(ProductTable&, double* products, double* factors, int count);

// Ids and source rows that later blocks will read, for this one to fetch.
struct Later {
    Ids ids;
    const char* src;
    Index stride;
};

// A few source rows on their way into a table. For a sum, `before` has room for each of their elements.
// For a product, row r is row order[r] of `src` if there is an `order`, which is as in GroupsView.
// With `prefetch_table`, `slots` can be read 2 * lookahead entries past its end.
struct Block {
    const char* src;
    Index rows, stride, width;
    const std::uint32_t* slots;
    double* before;
    Later later;
    bool prefetch_table;
    const Index* order = nullptr;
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
    // Adds a block to a table whose errors are not rare. Only float32 has every kind, and float64 those that are kept.
    void (*add_rounding_block)(const Block&, const TableView&, Table& owner);
    // Rounds the first `count` entries of a page, summed over the tables, into `out`. Entries that
    // cannot be certified are left alone and listed in `unsure`; returns how many those are.
    int (*round_page)(const TableView*, int tables, Index page, int count, bool keep, char* out, int* unsure);
    bool (*all_finite)(const char*, Index count);

    // Multiplies a block into the slots of a table.
    void (*multiply_block)(const Block&, double* slots, Index slot_size, ProductTable& owner);
    // Writes those of `count` slots that have factors, multiplied over the tables. Elements whose rounding cannot be
    // proved are left alone and listed in `unsure`, row-major from slot `first`; returns how many those are.
    int (*round_products)(const Scatter&, Placement, const ProductView*, int tables, Index first, Index count,
                          int* unsure);

    // Makes adjacent keys of a block's elements.
    void (*to_keys)(const Block&, bool least, char* keys);
    // Raises the keys in a table to those of a block of adjacent keys.
    void (*raise_keys)(const Block&, char* table);
    // Writes to `out` the values of the greatest keys over the tables, for `count` entries. Skips those with no key.
    void (*write_extremes)(char* const*, int tables, Index first, Index count, bool least, bool keep, char* out);
    // Makes each row in `to` the extreme of itself and the row in `from`, in order.
    void (*fold_extremes)(char* const* to, const char* const* from, Index rows, Index width, bool least);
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
