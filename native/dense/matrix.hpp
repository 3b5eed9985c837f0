// A tensor seen as a batch of matrices, whose rows and columns may each stand for several of its axes.
#pragma once

#include <utility>

#include "dense/dense.hpp"
#include "runtime/scalar.hpp"

namespace samebits::dense {

// Axes that are counted as one, from the innermost. A run is a stretch of the innermost, and has one stride.
class Line {
public:
    // Axes `first` to `end` of a shape, to which `view` broadcasts.
    Line(const View& view, const View& shape, int first, int end) {
        for (int axis = end - 1; axis >= first; --axis) {
            Index size = shape.shape[axis], stride = view.stride_in(shape.rank, axis);
            count_ *= size;
            if (size == 1) continue;
            if (rank_ && stride == strides_[rank_ - 1] * sizes_[rank_ - 1]) sizes_[rank_ - 1] *= size;
            else sizes_[rank_] = size, strides_[rank_++] = stride;
        }
        if (!rank_) sizes_[0] = 1, strides_[rank_++] = size_of(view.type);
    }

    Index count() const { return count_; }
    Index run() const { return sizes_[0]; }
    Index stride() const { return strides_[0]; }
    bool is_one_run() const { return rank_ == 1; }

    // Calls visit(position, offset, length) for the runs among `count` places from `first`. Positions start at 0.
    template <class Visit> void each_run(Index first, Index count, Visit visit) const {
        if (rank_ == 1) return visit(0, first * strides_[0], count);
        Index place[most_axes], offset = 0;
        for (int axis = 0; axis < rank_; first /= sizes_[axis++])
            place[axis] = first % sizes_[axis], offset += place[axis] * strides_[axis];
        for (Index position = 0; position < count;) {
            Index length = smaller(sizes_[0] - place[0], count - position);
            visit(position, offset, length);
            position += length, offset -= place[0] * strides_[0], place[0] = 0;
            for (int axis = 1; axis < rank_; ++axis) {
                offset += strides_[axis];
                if (++place[axis] < sizes_[axis]) break;
                offset -= sizes_[axis] * strides_[axis], place[axis] = 0;
            }
        }
    }

    // Inlined, its unrolled copies would make a product four times as slow to compile.
    __attribute__((noinline)) void offsets(Index first, Index count, Index* to) const {
        each_run(first, count, [&, stride = strides_[0]](Index position, Index offset, Index length) {
            for (Index i = 0; i < length; ++i) to[position + i] = offset + i * stride;
        });
    }

    Index offset(Index place) const {
        if (rank_ == 1) return place * strides_[0];
        Index found;
        offsets(place, 1, &found);
        return found;
    }

private:
    int rank_ = 0;
    Index count_ = 1, sizes_[most_axes], strides_[most_axes];
};

struct Span {
    Index first, count;
};

struct Matrix {
    char* data;
    Type type;
    Line batch, rows, columns;

    Matrix(const View& view, const View& shape, int batch_axes, int row_axes)
        : data(view.data),
          type(view.type),
          batch(view, shape, 0, batch_axes),
          rows(view, shape, batch_axes, batch_axes + row_axes),
          columns(view, shape, batch_axes + row_axes, shape.rank) {}

    void transpose() { std::swap(rows, columns); }

    // Between a part of the matrix that starts at `start`, and rows of `Real`s.
    template <class Real> void load(char* start, Span down, Span across, Real* to, Index pitch) const {
        each_tile(start, down, across, pitch,
                  [&, load = dense_loops<Real>().load](const Tile& tile, Index at) { load(tile, to + at, pitch); });
    }
    template <class Real> void store(char* start, Span down, Span across, const Real* from, Index pitch) const {
        each_tile(start, down, across, pitch, [&, store = dense_loops<Real>().store](const Tile& tile, Index at) {
            store(tile, from + at, pitch);
        });
    }

private:
    template <class Visit> void each_tile(char* start, Span down, Span across, Index pitch, Visit visit) const {
        columns.each_run(across.first, across.count, [&](Index column, Index right, Index width) {
            rows.each_run(down.first, down.count, [&](Index row, Index below, Index height) {
                visit({start + below + right, type, height, width, rows.stride(), columns.stride()},
                      row * pitch + column);
            });
        });
    }
};

}  // namespace samebits::dense
