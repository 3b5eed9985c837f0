// What the factorizations are made of: views of matrices, and steps on whole columns.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "dense/factor.hpp"
#include "runtime/scalar.hpp"
#include "runtime/scratch.hpp"

namespace samebits::factor {
namespace {

// Without the instruction these two call the C library, whose `fma` has to round once as well.
inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float root(float x) { return __builtin_sqrtf(x); }
inline double root(double x) { return __builtin_sqrt(x); }
inline float magnitude(float x) { return __builtin_fabsf(x); }
inline double magnitude(double x) { return __builtin_fabs(x); }
inline float with_sign_of(float x, float sign) { return __builtin_copysignf(x, sign); }
inline double with_sign_of(double x, double sign) { return __builtin_copysign(x, sign); }

#if defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T> struct VectorOf {
    typedef T Type __attribute__((vector_size(vector_bytes)));
};
template <class T> using Vector = typename VectorOf<T>::Type;
template <class T> constexpr int lanes = vector_bytes / sizeof(T);

template <class T> inline Vector<T> splat(T x) { return x - Vector<T>{}; }

#if defined(__AVX2__)
inline Vector<float> fused(Vector<float> a, Vector<float> b, Vector<float> c) { return _mm256_fmadd_ps(a, b, c); }
inline Vector<double> fused(Vector<double> a, Vector<double> b, Vector<double> c) { return _mm256_fmadd_pd(a, b, c); }
#elif defined(__aarch64__)
inline Vector<float> fused(Vector<float> a, Vector<float> b, Vector<float> c) { return vfmaq_f32(c, a, b); }
inline Vector<double> fused(Vector<double> a, Vector<double> b, Vector<double> c) { return vfmaq_f64(c, a, b); }
#else
template <class V> inline V fused(V a, V b, V c) {
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(c[0]); ++lane) c[lane] = fused(a[lane], b[lane], c[lane]);
    return c;
}
#endif

template <class T> struct Matrix {
    T* data;
    Index rows, columns, down, across;

    static Matrix of(const Operand& x) { return {reinterpret_cast<T*>(x.data), x.rows, x.columns, x.down, x.across}; }

    T* at(Index i, Index j) const { return data + i * down + j * across; }
    T& operator()(Index i, Index j) const { return *at(i, j); }
    Matrix block(Index i, Index j, Index height, Index width) const { return {at(i, j), height, width, down, across}; }
    Matrix from(Index i, Index j) const { return block(i, j, rows - i, columns - j); }
    Matrix transposed() const { return {data, columns, rows, across, down}; }
    Matrix upside_down() const { return {at(rows - 1, 0), rows, columns, -down, across}; }
    Matrix mirrored() const { return transposed().upside_down().transposed(); }
};

// `Scratch` would have external linkage, which code that is compiled for several instruction sets must not.
template <class T> struct Workspace {
    Index bytes;
    T* data;

    explicit Workspace(Index count) : bytes(count * sizeof(T)), data(static_cast<T*>(take_scratch(bytes))) {}
    Workspace(const Workspace&) = delete;
    ~Workspace() { return_scratch(data, bytes); }
};

template <class Run> void in_tasks(Index tasks, Index products, int threads, Run run) {
    auto call = [](const void* context, Index task) { (*static_cast<const Run*>(context))(task); };
    if (threads > 1) return share_tasks(tasks, products, threads, call, &run);
    for (Index task = 0; task < tasks; ++task) run(task);
}

template <class T> inline void exchange(T& a, T& b) {
    T kept = a;
    a = b, b = kept;
}

template <class T> inline void add_multiple(T* __restrict to, const T* __restrict x, T factor, Index count) {
    for (Index i = 0; i < count; ++i) to[i] = fused(x[i], factor, to[i]);
}

template <class T> inline void multiply(T* x, T factor, Index count) {
    for (Index i = 0; i < count; ++i) x[i] *= factor;
}

template <class T> inline void divide(T* x, T divisor, Index count) {
    for (Index i = 0; i < count; ++i) x[i] /= divisor;
}

// The first position of the greatest magnitude. A NaN is passed over, unless it comes first.
template <class T> inline Index greatest(const T* x, Index count) {
    Index best = 0;
    T size = magnitude(x[0]);
    for (Index i = 1; i < count; ++i)
        if (__builtin_expect(magnitude(x[i]) > size, 0)) size = magnitude(x[i]), best = i;
    return best;
}

// The greatest normal power of two that is at most some |x|, or else the least. It is infinite unless all are finite.
template <class T> inline T binade(const T* x, Index count) {
    Bits<T> most = Bits<T>(1) << (Format<T>::digits - 1);
    for (Index i = 0; i < count; ++i) most = larger<Bits<T>>(most, read<Bits<T>>(x + i) & infinity_bits<T>);
    return bit_cast<T>(most);
}

// Rounded once. A zero is +0.
template <class T> inline T exact_sum(const T* x, Index count) {
    if (count <= 2) return (count > 0 ? x[0] + 0 : 0) + (count > 1 ? x[1] : 0);
    return sum_of_many(x, count);
}

// The terms go to 32 chains in turn while that many are left, then to 8, then to one. These counts are part of the
// format, whatever the width of a vector.
template <class T> inline T dot(const T* x, const T* y, Index count) {
    constexpr int width = lanes<T>, many = 32 / width, few = 8 / width;
    Index i = 0;
    T total = 0;
    if (count >= 8) {
        Vector<T> chains[many] = {};
        auto step = [&](int v, Index first) {
            chains[v] =
                fused(read<Vector<T>>(x + first + v * width), read<Vector<T>>(y + first + v * width), chains[v]);
        };
        for (; i + 32 <= count; i += 32)
            for (int v = 0; v < many; ++v) step(v, i);
        for (int v = 0; v < few; ++v)
            chains[v] = (chains[v] + chains[v + 2 * few]) + (chains[v + few] + chains[v + 3 * few]);
        for (; i + 8 <= count; i += 8)
            for (int v = 0; v < few; ++v) step(v, i);
        auto chain = [&](int k) -> T { return chains[k / width][k % width]; };
        total = ((chain(0) + chain(4)) + (chain(2) + chain(6))) + ((chain(1) + chain(5)) + (chain(3) + chain(7)));
    }
    for (; i < count; ++i) total = fused(x[i], y[i], total);
    return total;
}

}  // namespace
}  // namespace samebits::factor
