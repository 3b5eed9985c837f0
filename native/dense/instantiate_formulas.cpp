// Compiled like instantiate.cpp. The build writes the two included files from samebits/kernels/portable/formulas.
#include "dense/formula_steps.hpp"

namespace samebits::dense {

#ifdef DENSE_DOUBLES
#include "double_formulas.inc"
#else
#include "formulas.inc"
#endif

}  // namespace samebits::dense
