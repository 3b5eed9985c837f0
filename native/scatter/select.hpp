// The position of the k-th smallest value of each row. Among equal values it is the first.
#pragma once

#include "runtime/types.hpp"

namespace samebits {

enum class Nans {
    last,    // NaN sorts above every number
    win,     // the first NaN is the answer
    skipped  // the answer is the lower middle of the numbers, whatever k is
};

// `rows` is contiguous, and k counts from 0.
void select(Type, const char* rows, Index count, Index length, Index k, Nans, Index* positions, int threads);

}  // namespace samebits
