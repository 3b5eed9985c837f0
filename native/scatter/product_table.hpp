// A table of running products, laid out as ProductView says.
#pragma once

#include "scatter/stream.hpp"

namespace samebits {

class ProductTable {
public:
    // The doubles that one slot takes. Wide slots start on cache lines.
    static Index slot_size(const Scatter& job) {
        Index size = (job.type == Type::f64 ? 2 : 1) * job.width + 1;
        return job.width < 16 ? size : ceil_div(size, 8) * 8;
    }

    ProductTable(const Scatter&, Index most_slots);

    void clear(Index slots);

    // Drops the rows whose slot is not in the table, and returns whether there were none.
    bool add(const Stream&);

    // Multiplies rows order[ends[-1]] to order[ends[0] - 1] into slot 0, the rows from there to ends[1] into slot 1,
    // and so on for each slot. No slot may be without rows. A null `order` is the identity.
    void add_groups(const Index* order, const Index* ends);

    ProductView view() const { return {table_.data(), slot_size_, has_exponents_ ? exponents_.data() : nullptr}; }

    friend void set_exponents_aside(ProductTable&, double* slot);
    friend void tame_factors(ProductTable&, double* products, double* factors, int count);

private:
    Index* exponent_of(const double* product);

    const Scatter& job_;
    const FloatLoops& of_;
    Index slot_size_, most_slots_, slots_ = 0;
    bool has_exponents_ = false;
    Blocks blocks_;
    Scratch<double> table_;
    Scratch<Index> exponents_;
};

}  // namespace samebits
