// Portable mode's factorizations, one matrix at a time. docs/arithmetic-linalg.md defines their results, which no block
// size, stride, instruction set or thread count changes.
#pragma once

#include "runtime/types.hpp"

namespace samebits::factor {

// A matrix, or a vector as a matrix of one column. The steps count elements.
struct Operand {
    char* data;
    Index rows, columns, down, across;
};

constexpr int most_operands = 4;

struct Call {
    Operand operands[most_operands];
    // A routine says what it makes of these two.
    bool options[2];
    int threads;
};

struct Routine {
    const char* name;
    // Three characters for each operand. The first two name its numbers of rows and columns: equal names stand for
    // equal sizes, '1' for no axis, '<' for the first operand's shorter side, and '?' for its rows or none. The third
    // is 'c' for reals that are stored by columns, 's' for reals with any steps, or 'i' for a column of int32.
    const char* operands[most_operands];
    // For float and for double. Each returns 0, or a code for what went wrong with the matrix.
    int (*run[2])(const Call&);
};

// Each ends with an entry that has no name.
extern const Routine routines_baseline[], routines_avx2[];

// Exact sums, rounded once.
float sum_of_many(const float* terms, Index count);
double sum_of_many(const double* terms, Index count);

// Calls run(context, task) for each task, on as many threads as `products` multiplications are worth.
void share_tasks(Index tasks, Index products, int threads, void (*run)(const void*, Index), const void* context);

}  // namespace samebits::factor
