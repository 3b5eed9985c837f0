// Compiled for the baseline and for AVX2, under the rules of simd/instantiate.cpp. kernels/_factor.pyi says what each
// routine takes and gives.
#include "dense/factor_spectra.hpp"
#include "dense/factor_triangles.hpp"

namespace samebits::factor {
namespace {

template <class T> Matrix<T> operand(const Call& call, int position) { return Matrix<T>::of(call.operands[position]); }

template <class T> int run_substitute(const Call& call) {
    const auto x = operand<T>(call, 0), a = operand<T>(call, 1);
    const auto [is_upper, is_unit] = call.options;
    substitute(is_upper ? x.upside_down() : x, is_upper ? a.upside_down().mirrored() : a, is_unit, call.threads);
    return 0;
}

template <class T> int run_cholesky(const Call& call) {
    const auto a = operand<T>(call, 0);
    cholesky(a, call.threads);
    for (Index j = 1; j < a.columns; ++j)
        for (Index i = 0; i < j; ++i) a.data[j * a.across + i] = 0;
    for (Index k = 0; k < a.rows; ++k)
        if (!(a(k, k) > 0)) return int(k + 1);
    return 0;
}

template <class T> int run_lu(const Call& call) {
    const auto a = operand<T>(call, 0);
    const auto pivots = operand<std::int32_t>(call, 1);
    eliminate(a, pivots.data, 0, a.columns, call.threads);
    for (Index k = 0; k < pivots.rows; ++k)
        if (a(k, k) == 0) return int(k + 1);
    return 0;
}

template <class T> int run_swap_rows(const Call& call) {
    const auto x = operand<T>(call, 0);
    const auto pivots = operand<std::int32_t>(call, 1);
    if (pivots.rows > x.rows) return 1;
    for (Index k = 0; k < pivots.rows; ++k)
        if (pivots.data[k] < 1 || pivots.data[k] > x.rows) return 1;
    swap_rows(x, pivots.data, 0, pivots.rows, call.options[0]);
    return 0;
}

template <class T> int run_determinant(const Call& call) {
    const auto lu = operand<T>(call, 0);
    const auto pivots = operand<std::int32_t>(call, 1);
    double product = 1;
    for (Index k = 0; k < lu.rows; ++k) {
        const T x = pivots.data[k] == k + 1 ? lu(k, k) : -lu(k, k);
        product *= call.options[0] ? T((x > 0) - (x < 0)) : x;
    }
    *operand<T>(call, 2).data = T(product);
    return 0;
}

template <class T> int run_panel(const Call& call) {
    factor_panel(operand<T>(call, 0), operand<T>(call, 1).data, operand<T>(call, 2), operand<T>(call, 3));
    return 0;
}

template <class T> int run_reflect(const Call& call) {
    const auto a = operand<T>(call, 1), taus = operand<T>(call, 2);
    const auto [is_transposed, is_alone] = call.options;
    if (taus.rows > smaller(a.rows, a.columns)) return 1;
    const Product kind = is_alone ? Product::alone : is_transposed ? Product::transposed : Product::plain;
    reflect_all(operand<T>(call, 0), a, taus.data, taus.rows, kind, call.threads);
    return 0;
}

template <class T> int run_eigen(const Call& call) {
    return eigen(operand<T>(call, 0), operand<T>(call, 1).data, operand<T>(call, 2), call.threads);
}

template <class T> int run_singular(const Call& call) {
    const auto u = operand<T>(call, 2), v = operand<T>(call, 3);
    return singular(operand<T>(call, 0), operand<T>(call, 1).data, u, v, call.threads);
}

}  // namespace

const Routine FACTOR_TABLE[] = {
    {"substitute", {"mnc", "mms"}, {run_substitute<float>, run_substitute<double>}},
    {"cholesky", {"mmc"}, {run_cholesky<float>, run_cholesky<double>}},
    {"lu", {"mnc", "<1i"}, {run_lu<float>, run_lu<double>}},
    {"swap_rows", {"mnc", "k1i"}, {run_swap_rows<float>, run_swap_rows<double>}},
    {"determinant", {"mmc", "m1i", "11c"}, {run_determinant<float>, run_determinant<double>}},
    {"panel", {"m<c", "<1c", "m<c", "<<c"}, {run_panel<float>, run_panel<double>}},
    {"reflect", {"mnc", "mjc", "k1c"}, {run_reflect<float>, run_reflect<double>}},
    {"eigen", {"mmc", "m1c", "?mc"}, {run_eigen<float>, run_eigen<double>}},
    {"singular", {"mmc", "m1c", "?mc", "?mc"}, {run_singular<float>, run_singular<double>}},
    {},
};

}  // namespace samebits::factor
