// Elementwise formulas. Each output element is written by one tile, and each tile by one thread.
#include <utility>

#include "dense/walk.hpp"
#include "runtime/parallel.hpp"

namespace samebits::dense {
namespace {

// An axis other than the innermost along which an input is contiguous, or 0.
int transposed_axis(const Axes& axes, const View* views, int inputs) {
    for (int i = 0; i < inputs; ++i) {
        Index size = size_of(views[i].type);
        for (int axis = 1; axes.of[0].strides[i] > 2 * size && axis < axes.count; ++axis)
            if (axes.of[axis].strides[i] == size) return axis;
    }
    return 0;
}

}  // namespace

template <class Real> void map(const Formula<Real>& formula, const View* views, int threads) {
    const View& out = views[formula.inputs];
    Axes axes(formula.inputs + formula.outputs);
    for (int axis = out.rank - 1; axis >= 0; --axis) axes.add(views, out.rank, axis, out.shape[axis]);
    axes.arrange(formula.inputs);
    if (!axes.total()) return;

    Index columns = smaller(axes.of[0].size, tile_size), rows = columns < 256 ? tile_size / columns : 1;
    if (int axis = transposed_axis(axes, views, formula.inputs)) {
        std::swap(axes.of[1], axes.of[axis]);
        columns = smaller(columns, tile_size / widest), rows = tile_size / columns;
    } else if (rows == 1 && Stage<Real>::is_direct(views, axes.operands, axes.of[0])) {
        columns = 4 * tile_size;
    }
    const Axis across = axes.of[0], down = axes.of[1];
    axes.cut(0, columns), axes.cut(1, rows);

    Index tiles = axes.total();
    parallel(threads, threads, [&](Index part, int) {
        Stage<Real> stage(formula, views);
        Index tile = share(tiles, part, threads), end = share(tiles, part + 1, threads);
        for (Cursor cursor(axes, tile); tile < end; ++tile, cursor.advance())
            stage.run(cursor.offsets, down, smaller(rows, down.size - cursor.place[1] * rows), across,
                      smaller(columns, across.size - cursor.place[0] * columns), true);
    });
}

template void map(const Formula<float>&, const View*, int);
template void map(const Formula<double>&, const View*, int);

}  // namespace samebits::dense
