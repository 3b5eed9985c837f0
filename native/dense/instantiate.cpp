// Compiled once for each instruction set, under the rules of simd/instantiate.cpp.
#include "dense/draw_loops.hpp"
#include "dense/reduction_loops.hpp"
#include "dense/strip_loops.hpp"
#include "dense/tile_loops.hpp"

namespace samebits::dense {

const Loops DENSE_TABLE{width, strip_vectors, load_tile, store_tile, sum_loops, maximum_loops, strip_loop, draw_groups};

}  // namespace samebits::dense
