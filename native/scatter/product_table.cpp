#include "scatter/product_table.hpp"

#include <cmath>

namespace samebits {
namespace {

// Rounding reads whole vectors, along a row or across slots. The first spare slot takes the rows that are dropped.
Index spare_slots(Index width) { return ceil_div(32, width); }

}  // namespace

ProductTable::ProductTable(const Scatter& job, Index most_slots)
    : job_(job),
      of_(loops().of[int(job.type)]),
      slot_size_(slot_size(job)),
      most_slots_(most_slots),
      blocks_(job),
      table_((most_slots + spare_slots(job.width)) * slot_size_) {}

void ProductTable::clear(Index slots) {
    slots_ = slots;
    has_exponents_ = false;
    double* table = table_.data();
    std::fill_n(table, job_.width, 1.0);
    std::fill(table + job_.width, table + slot_size_, 0.0);
    // Copies double in length, until their source would leave the first-level cache.
    Index size = (slots + spare_slots(job_.width)) * slot_size_;
    for (Index done = slot_size_, run = done; done < size; done += run, run = run < 1024 ? done : run)
        std::copy_n(table, smaller(run, size - done), table + done);
}

// Most products never need their exponents set aside, and are spared this memory.
Index* ProductTable::exponent_of(const double* product) {
    if (!std::exchange(has_exponents_, true)) {
        if (!exponents_) exponents_ = Scratch<Index>((most_slots_ + spare_slots(job_.width)) * job_.width);
        std::fill_n(exponents_.data(), (slots_ + spare_slots(job_.width)) * job_.width, 0);
    }
    Index at = product - table_.data();
    return exponents_.data() + at / slot_size_ * job_.width + at % slot_size_;
}

void set_exponents_aside(ProductTable& table, double* slot) {
    Index width = table.job_.width;
    Index* exponents = table.exponent_of(slot);
    for (Index c = 0; c < width; ++c) {
        Index field = bit_cast<std::uint64_t>(slot[c]) >> 52 & 0x7ff;
        if (field == 0 || field == 0x7ff) continue;
        double scale = bit_cast<double>((2046 - field) << 52);
        slot[c] *= scale;
        if (table.job_.type == Type::f64) slot[width + c] *= scale;
        exponents[c] += field - 1023;
    }
}

void tame_factors(ProductTable& table, double* products, double* factors, int count) {
    for (int i = 0; i < count; ++i) {
        if (!std::isfinite(factors[i])) continue;
        int exponent;
        factors[i] = std::frexp(factors[i], &exponent);
        *table.exponent_of(products + i) += exponent;
    }
}

bool ProductTable::add(const Stream& stream) {
    return blocks_.each(stream, slots_, slot_size_ * sizeof(double),
                        [&](const Block& block) { of_.multiply_block(block, table_.data(), slot_size_, *this); });
}

void ProductTable::add_groups(const Index* order, const Index* ends) {
    std::uint32_t *slots = blocks_.slots(), slot = 0;
    for (Index begin = ends[-1], end = ends[slots_ - 1]; begin < end; begin += blocks_.most_rows()) {
        Index rows = smaller(blocks_.most_rows(), end - begin);
        // Marks where groups start, and adds the marks up. A loop over each group would mispredict its end.
        std::fill_n(slots, rows, 0);
        for (Index next = slot; ends[next] < begin + rows; ++next) slots[ends[next] - begin] = 1;
        for (Index r = 0; r < rows; ++r) slots[r] = slot += slots[r];
        const char* src = job_.src + (order ? 0 : begin * job_.src_stride);
        Later later{{slots, 0}, src + Blocks::stream_ahead, order ? 0 : job_.src_stride};
        Block block{
            src, rows, job_.src_stride, job_.width, slots, nullptr, later, false, order ? order + begin : nullptr};
        of_.multiply_block(block, table_.data(), slot_size_, *this);
    }
}

}  // namespace samebits
