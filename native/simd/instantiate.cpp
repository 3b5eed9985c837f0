// Compiled once for each instruction set. Nothing here may have external linkage but the table
// itself, or the linker could hand AVX-512 code to a CPU that lacks it: so no standard containers.
#include "scatter/extreme_loops.hpp"
#include "scatter/group_loops.hpp"
#include "scatter/product_loops.hpp"
#include "scatter/rounding_loops.hpp"
#include "scatter/table_loops.hpp"
#include "simd/scan_loops.hpp"

namespace samebits {
namespace {

template <class T>
constexpr FloatLoops float_loops{sum_groups<T>, add_block<T>,        find_errors<T>,    add_rounding_block<T>,
                                 round_page<T>, all_finite<T>,       multiply_block<T>, round_products<T>,
                                 to_keys<T>,    raise_keys<Bits<T>>, write_extremes<T>, fold_extremes<T>};

}  // namespace

const Loops LOOPS_TABLE{
    LOOPS_NAME,
    {float_loops<Half>, float_loops<BFloat>, float_loops<float>, float_loops<double>},
    id_range,
    to_slots,
    hash_words,
    add_moments<float>,
    add_moments<double>,
    &dense::DENSE_TABLE,
    &dense::DOUBLE_DENSE_TABLE,
    dense::FORMULA_TABLE,
    dense::DOUBLE_FORMULA_TABLE,
};

}  // namespace samebits
