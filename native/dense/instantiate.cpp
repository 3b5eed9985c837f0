// Compiled for each instruction set, once for floats and once for doubles, under the rules of simd/instantiate.cpp.
#include "dense/fourier_loops.hpp"
#include "dense/maximum_loops.hpp"
#include "dense/strip_loops.hpp"
#include "dense/tile_loops.hpp"
#ifdef DENSE_DOUBLES
#include "dense/double_sum_loops.hpp"
#else
#include "dense/draw_loops.hpp"
#include "dense/sum_loops.hpp"
#include "dense/turning_loops.hpp"
#endif

namespace samebits::dense {

#ifdef DENSE_DOUBLES
const Loops<double> DOUBLE_DENSE_TABLE{width,       strip_vectors,     load_tile, store_tile,
                                       store_pairs, transform_lanes,   sum_loops, maximum_loops,
                                       strip_loop,  multiply_long_row, nullptr,   nullptr};
#else
const Loops<float> DENSE_TABLE{width,     strip_vectors, load_tile,  store_tile,        store_pairs,  transform_lanes,
                               sum_loops, maximum_loops, strip_loop, multiply_long_row, turning_loop, draw_groups};
#endif

}  // namespace samebits::dense
