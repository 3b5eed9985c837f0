// Running sums, each exact and rounded once. A thread takes whole lines.
#include "dense/exact_sum.hpp"
#include "dense/walk.hpp"
#include "runtime/parallel.hpp"

namespace samebits::dense {
namespace {

// Lines are summed side by side, so that their additions overlap.
constexpr Index most_lines = 16, piece = 64;

template <class Real> void scan_slowly(Tile from, Tile to) {
    ExactSum<Real> sum;
    Real row[piece];
    for (Index left = from.columns; left > 0; left -= piece) {
        from.columns = to.columns = smaller(left, piece);
        dense_loops<Real>().load(from, row, 0);
        for (Index at = 0; at < from.columns; ++at) sum.add(row[at]), row[at] = sum.rounded();
        dense_loops<Real>().store(to, row, 0);
        from.data += piece * from.column_stride, to.data += piece * to.column_stride;
    }
}

// Each column of the tiles is one line.
template <class Real> void scan_lines(const Tile& x, const Tile& out) {
    ShortSum<Real> sums[most_lines];
    bool is_lost[most_lines] = {};
    Real block[piece][most_lines];
    Tile from = x, to = out;
    for (Index left = x.rows; left > 0; left -= piece) {
        from.rows = to.rows = smaller(left, piece);
        dense_loops<Real>().load(from, block[0], most_lines);
        for (Index at = 0; at < from.rows; ++at) {
            for (Index line = 0; line < x.columns; ++line) {
                if (!sums[line].add(block[at][line])) is_lost[line] = true;
                block[at][line] = sums[line].rounded();
            }
        }
        dense_loops<Real>().store(to, block[0], most_lines);
        from.data += piece * from.row_stride, to.data += piece * to.row_stride;
    }
    for (Index line = 0; line < x.columns; ++line) {
        auto alone = [&](const Tile& t) {
            return Tile{t.data + line * t.column_stride, t.type, 1, t.rows, 0, t.row_stride};
        };
        if (is_lost[line]) scan_slowly<Real>(alone(x), alone(out));
    }
}

}  // namespace

template <class Real> void scan(const View& x, const View& sums, int along, int threads) {
    if (!x.count()) return;
    const View views[] = {x, sums};
    Axes axes(2);
    for (int axis = x.rank - 1; axis >= 0; --axis)
        if (axis != along) axes.add(views, x.rank, axis, x.shape[axis]);
    axes.arrange(0);
    const Axis lines = axes.of[0];
    axes.cut(0, most_lines);
    parallel(threads, threads, [&](Index part, int) {
        Index group = share(axes.total(), part, threads), end = share(axes.total(), part + 1, threads);
        for (Cursor cursor(axes, group); group < end; ++group, cursor.advance()) {
            Index count = smaller(most_lines, lines.size - cursor.place[0] * most_lines);
            auto tile = [&](int i) {
                return Tile{views[i].data + cursor.offsets[i], views[i].type,   x.shape[along], count,
                            views[i].strides[along],           lines.strides[i]};
            };
            scan_lines<Real>(tile(0), tile(1));
        }
    });
}

template void scan<float>(const View&, const View&, int, int);
template void scan<double>(const View&, const View&, int, int);

}  // namespace samebits::dense
