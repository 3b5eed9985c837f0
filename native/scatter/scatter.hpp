// The kernels behind a scatter. Each checks every id before it writes.
#pragma once

#include "scatter/slots.hpp"

namespace samebits {

// `empty`, unless null, is the element that a min or max gives where a fresh row is not hit.
void scatter(Scatter, Reduction, const char* empty, Strategy);

// Exact sums of a real floating type.
void sum_floats(const Scatter&, Strategy);

// Exact products of a real floating type.
void multiply_floats(const Scatter&, Strategy);

// What loses every comparison: for the greatest (0) and for the least (1).
template <class T> constexpr Bits<T> losing_bits[] = {infinity_bits<T> | sign_bit<T>, infinity_bits<T>};

// The min or max of a real floating type.
void extreme_floats(const Scatter&, Reduction, const char* empty, Strategy);

// As sum_one_element, for a product.
void multiply_one_element(const Scatter&, const Index* order, Index begin, Index end, Index column, char* out);

// For a product's gradient: `dst` has one contiguous row for each source row, which becomes the
// product of the other rows with the same id. Dropped rows are not written.
void multiply_others(const Scatter&);

// Reductions that need no more than the destination itself.
void fold(const Scatter&, const Slots&, Reduction, const char* empty);

// Sets destination rows [first, last) of a fresh job to the element at `value`.
void fill_rows(const Scatter&, Index first, Index last, const char* value);

// Sets each destination row that is hit to the element at `value`.
void fill_hit_rows(const Scatter&, const Slots&, const char* value);

}  // namespace samebits
