// The stages of a Fourier transform. Each lane is a line of its own, so the number of lanes changes no bit.
#pragma once

#include "dense/loops.hpp"
#include "dense/vectors.hpp"

namespace samebits::dense {
namespace {

struct Complex {
    Floats re, im;
};

DENSE_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
DENSE_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
DENSE_INLINE Complex operator*(Complex a, Real factor) { return {a.re * factor, a.im * factor}; }
DENSE_INLINE Complex times(Complex a, Real re, Real im) { return {a.re * re - a.im * im, a.re * im + a.im * re}; }
DENSE_INLINE Complex plus_i_times(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }
DENSE_INLINE Complex minus_i_times(Complex a, Complex b) { return {a.re + b.im, a.im - b.re}; }

// The transform of `radix` numbers, which it may overwrite. Root k of that order is at roots[k * step].
DENSE_INLINE void butterfly(int radix, Complex* x, const Real* roots, Index step, Complex* y, Index pitch) {
    if (radix == 2) {
        y[0] = x[0] + x[1], y[pitch] = x[0] - x[1];
    } else if (radix == 4) {
        Complex even = x[0] + x[2], odd = x[1] + x[3], across = x[0] - x[2], up = x[1] - x[3];
        Index ahead = roots[step + 1] > 0 ? pitch : 3 * pitch;
        y[0] = even + odd, y[2 * pitch] = even - odd;
        y[ahead] = plus_i_times(across, up), y[4 * pitch - ahead] = minus_i_times(across, up);
    } else {
        Complex total = x[0];
        for (int j = 1; j <= radix / 2; ++j) {
            Complex sum = x[j] + x[radix - j];
            x[radix - j] = x[j] - x[radix - j], x[j] = sum, total = total + sum;
        }
        y[0] = total;
        for (int k = 1; k <= radix / 2; ++k) {
            Complex across = x[0] + x[1] * roots[k * step], up = x[radix - 1] * roots[k * step + 1];
            for (int j = 2, power = k; j <= radix / 2; ++j) {
                power += power + k < radix ? k : k - radix;
                across = across + x[j] * roots[power * step], up = up + x[radix - j] * roots[power * step + 1];
            }
            y[k * pitch] = plus_i_times(across, up), y[(radix - k) * pitch] = minus_i_times(across, up);
        }
    }
}

// Joins transforms of length `done` in Stockham's order: from [frequency, j, rest] to [k, frequency, rest].
template <int known>
void run_stage(int given, Index done, Index rest, const Real* __restrict roots, Index step,
               const Complex* __restrict from, Complex* __restrict to) {
    const int radix = known ? known : given;
    const Index pitch = done * rest;
    Complex x[known ? known : largest_radix];
    for (Index at = 0; at < rest; ++at) {
        for (int j = 0; j < radix; ++j) x[j] = from[j * rest + at];
        butterfly(radix, x, roots, pitch * step, to + at, pitch);
    }
    for (Index frequency = 1; frequency < done; ++frequency) {
        from += radix * rest, to += rest;
        const Index turn = frequency * rest * step;
        for (Index at = 0; at < rest; ++at) {
            x[0] = from[at];
            for (int j = 1; j < radix; ++j) x[j] = times(from[j * rest + at], roots[j * turn], roots[j * turn + 1]);
            butterfly(radix, x, roots, pitch * step, to + at, pitch);
        }
    }
}

// The formula `untangle`.
DENSE_INLINE Complex untangled(Complex z, Complex w, Real re, Real im) {
    return Complex{z.re + w.re, z.im - w.im} + times({z.re - w.re, z.im + w.im}, re, im);
}

Real* transform_lanes(const Transform<Real>& job, Real* given, Real* spare) {
    Complex *x = reinterpret_cast<Complex*>(given), *y = reinterpret_cast<Complex*>(spare);
    auto swap = [&] {
        Complex* written = y;
        y = x, x = written;
    };
    const Index n = job.length, step = job.is_from_real || job.is_to_real ? 4 : 2;
    const Real *roots = job.roots, scale = job.scale;
    if (job.is_to_real) {
        x[0].im = x[n].im = Floats{};
        for (Index k = 0; k < n; ++k) y[k] = untangled(x[k], x[n - k], -roots[2 * k + 1], roots[2 * k]);
        swap();
    }
    for (Index done = 1, rest = n; rest > 1; swap()) {
        int radix = rest % 4 ? 2 : 4;
        while (rest % radix) ++radix;
        auto stage = radix == 4   ? run_stage<4>
                     : radix == 2 ? run_stage<2>
                     : radix == 3 ? run_stage<3>
                     : radix == 5 ? run_stage<5>
                                  : run_stage<0>;
        stage(radix, done, rest /= radix, roots, step, x, y);
        done *= radix;
    }
    if (job.is_from_real) {
        x[n] = x[0];
        for (Index k = 0; k <= n; ++k)
            y[k] = untangled(x[k] * scale, x[n - k] * scale, roots[2 * k + 1], -roots[2 * k]);
        swap();
    } else if (scale != 1) {
        for (Index k = 0; k < n; ++k) x[k] = x[k] * scale;
    }
    return reinterpret_cast<Real*>(x);
}

}  // namespace
}  // namespace samebits::dense
