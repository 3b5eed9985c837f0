// Turns index arrays of any number and shape into one flat list of ids.
#pragma once

#include <vector>

#include "runtime/types.hpp"

namespace samebits {

// An index array, broadcast to the common shape, that picks among `limit` places `step` apart.
struct IndexTerm {
    Ids ids;
    std::vector<Index> strides;  // in elements
    Index limit, step;
};

// For each position p of `shape`, in row-major order, writes dot(p, steps) + sum(term[p] * term.step).
// Returns false, with `out` meaningless, if an index is out of range.
bool combine_indices(void* out, int out_bytes, const std::vector<Index>& shape, const std::vector<Index>& steps,
                     const std::vector<IndexTerm>&, bool wrap, int threads);

}  // namespace samebits
