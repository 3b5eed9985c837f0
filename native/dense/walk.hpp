// Walking several tensors in step, a tile at a time, and running a formula on each tile.
#pragma once

#include "dense/dense.hpp"

namespace samebits::dense {

// The most elements of a tile that is copied.
constexpr Index tile_size = 1024;

struct Axis {
    Index size;
    Index strides[most_operands];
};

// Axes of a walk, from the innermost. There are always two, if only of size 1.
struct Axes {
    int operands, count = 0;
    Axis of[most_axes + 2];

    explicit Axes(int operands) : operands(operands) {}
    void add(const View* views, int rank, int axis, Index size);
    // Sorts by one operand's strides, and merges the axes that follow on from each other in every operand.
    void arrange(int leader);
    // Makes an axis count in steps of `length`.
    void cut(int axis, Index length);
    Index total() const;
};

// A place along some axes, and its offset in each operand.
struct Cursor {
    const Axes& axes;
    Index place[most_axes + 2], offsets[most_operands];

    Cursor(const Axes&, Index position);
    void advance();
};

// Buffers through which a formula sees tiles of any type and strides. One serves one thread.
template <class Real> class Stage {
public:
    Stage(const Formula<Real>&, const View* views);

    // Runs the formula on a tile. Returns where output i is, in rows with no gaps, unless `stores` puts it in its view.
    const Real* const* run(const Index* offsets, const Axis& down, Index rows, const Axis& across, Index columns,
                           bool stores);

    // Whether one row of any length can run with no copy.
    static bool is_direct(const View*, int operands, const Axis& across);

private:
    const Formula<Real>& formula_;
    const View* views_;
    const Loops<Real>& loops_;
    // The element that an input's buffer is filled with, if it is.
    const char* repeated_[most_operands] = {};
    Real* results_[most_operands];
    alignas(64) Real buffers_[most_operands][tile_size + widest];
};

}  // namespace samebits::dense
