// Fourier transforms of short lines. A group of lines is read whole before it is written, and belongs to one thread.
#include <algorithm>

#include "dense/matrix.hpp"
#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"

namespace samebits::dense {
namespace {

// Lines of complex numbers, which move to and from a buffer of [place, part, lane].
template <class Real> class Lines {
public:
    explicit Lines(const View& view)
        : length_(view.shape[1]),
          gap_(view.strides[0]),
          is_one_run_(view.strides[1] == 2 * gap_),
          matrix_(is_one_run_ ? with_parts_in_turn(view) : view, is_one_run_ ? with_parts_in_turn(view) : view, 1, 1) {}

    void load(Span lines, Real* to) const {
        if (is_one_run_) return matrix_.load(matrix_.data, {0, 2 * length_}, lines, to, width_);
        for (int part : {0, 1})
            matrix_.load(matrix_.data + part * gap_, {0, length_}, lines, to + part * width_, 2 * width_);
    }

    void store(Span lines, const Real* from) const {
        if (is_one_run_) return matrix_.store(matrix_.data, {0, 2 * length_}, lines, from, width_);
        if (gap_ == sizeof(Real) && matrix_.columns.stride() == 2 * gap_) {
            return matrix_.columns.each_run(lines.first, lines.count, [&](Index lane, Index offset, Index count) {
                Tile tile{matrix_.data + offset, matrix_.type, length_, count, matrix_.rows.stride(), 2 * gap_};
                dense_loops<Real>().store_pairs(tile, from + lane, from + width_ + lane, 2 * width_);
            });
        }
        for (int part : {0, 1})
            matrix_.store(matrix_.data + part * gap_, {0, length_}, lines, from + part * width_, 2 * width_);
    }

private:
    static View with_parts_in_turn(View view) {
        view.shape[0] = 1, view.shape[1] *= 2, view.strides[1] = view.strides[0];
        return view;
    }

    const Index length_, gap_, width_ = dense_loops<Real>().width;
    const bool is_one_run_;
    const Matrix matrix_;
};

}  // namespace

template <class Real> void fourier(View x, View out, const Real* roots, double scale, int threads) {
    // Lines that are neighbours in the source share a vector.
    for (int axis = 3; axis < x.rank; ++axis)
        for (int at = axis; at > 2 && x.strides[at] > x.strides[at - 1]; --at)
            for (Index* own : {x.shape, x.strides, out.shape, out.strides}) std::swap(own[at], own[at - 1]);
    const Lines<Real> source(x), target(out);
    const Loops<Real>& loops = dense_loops<Real>();
    const Index length = smaller(x.shape[1], out.shape[1]), lines = x.count() / (2 * x.shape[1]), width = loops.width;
    // The spare places keep the two buffers from meeting in the same sets of the cache.
    const Index groups = ceil_div(lines, width), room = (length + 25) * 2 * width;
    threads = int(smaller<Index>(threads, groups));
    parallel(threads, threads, [&](Index part, int) {
        const Transform<Real> job{length, out.shape[1] > length, x.shape[1] > length, roots, Real(scale)};
        Scratch<Real> memory(2 * room);
        for (Index group = share(groups, part, threads); group < share(groups, part + 1, threads); ++group) {
            const Span own{group * width, smaller(width, lines - group * width)};
            // Spare lanes must not hold subnormals, which are slow.
            if (own.count < width) std::fill_n(memory.data(), room, 0);
            source.load(own, memory.data());
            target.store(own, loops.transform(job, memory.data(), memory.data() + room));
        }
    });
}

template void fourier(View, View, const float*, double, int);
template void fourier(View, View, const double*, double, int);

}  // namespace samebits::dense
