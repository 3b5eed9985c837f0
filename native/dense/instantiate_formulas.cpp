// Compiled once for each instruction set. The build writes formulas.inc from samebits/kernels/portable/formulas.
#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {

#include "formulas.inc"

}  // namespace samebits::dense
