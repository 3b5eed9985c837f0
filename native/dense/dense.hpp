// The kernels of portable mode. docs/arithmetic.md defines their results, which no stride or thread count changes.
// Each reads its inputs as `Real`s, floats or doubles, and rounds its results to the type of their destination.
#pragma once

#include "dense/loops.hpp"
#include "simd/loops.hpp"

namespace samebits::dense {

constexpr int most_axes = 16, most_operands = 20;

template <class Real = float> const Loops<Real>& dense_loops() {
    if constexpr (is_double<Real>) return *loops().double_dense;
    else return *loops().dense;
}

// A tensor, or a number as one with no axes. Strides are in bytes.
struct View {
    char* data;
    Type type;
    int rank;
    Index shape[most_axes], strides[most_axes];

    Index count() const {
        Index total = 1;
        for (int axis = 0; axis < rank; ++axis) total *= shape[axis];
        return total;
    }

    // The stride along an axis of a shape with `axes` axes, to which this one is broadcast.
    Index stride_in(int axes, int axis) const {
        axis -= axes - rank;
        return axis < 0 || shape[axis] == 1 ? 0 : strides[axis];
    }
};

// The views are the formula's inputs and then its outputs, to whose one shape the inputs broadcast.
template <class Real> void map(const Formula<Real>&, const View* views, int threads);

// Likewise, but the inputs broadcast to `shape`. The outputs have its rank, and a size of 1 along the reduced axes.
template <class Real>
void reduce(const Formula<Real>&, bool is_sum, const View* views, int rank, const Index* shape, int threads);

// c = a b + addend. The axes of `a` are [batch, m, k], of `b` [batch, k, n] and of `c` [batch, m, n], where each name
// stands for any number of axes, counted in row-major order. `addend` may be null, and broadcasts to `c`.
struct Contraction {
    const View *a, *b, *c, *addend;
    int batch_axes, m_axes, k_axes;
    // Whether the chains go on from what `c` holds.
    bool continues;
};
template <class Real> void contract(const Contraction&, int threads);

// Fourier transforms, times `scale`, as docs/arithmetic-complex.md defines them. The views are [part, place, lines...].
template <class Real> void fourier(View x, View out, const Real* roots, double scale, int threads);

// The exact running sums of `x` along an axis.
template <class Real> void scan(const View& x, const View& sums, int axis, int threads);

// Numbers `first` and on of a stream of uniform ones.
void draw(std::uint64_t key, std::uint32_t stream, Index first, Index count, float* to, int threads);

}  // namespace samebits::dense
