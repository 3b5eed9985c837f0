#include "dense/walk.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/scalar.hpp"

namespace samebits::dense {

void Axes::add(const View* views, int rank, int axis, Index size) {
    if (size == 1) return;
    of[count].size = size;
    for (int i = 0; i < operands; ++i) of[count].strides[i] = views[i].stride_in(rank, axis);
    ++count;
}

void Axes::arrange(int leader) {
    // An axis along which the leader is broadcast goes outside the others.
    auto key = [&](const Axis& axis) { return std::uint64_t(axis.strides[leader] - 1); };
    for (int i = 1; i < count; ++i)
        for (int j = i; j && key(of[j]) < key(of[j - 1]); --j) std::swap(of[j], of[j - 1]);
    int kept = 0;
    for (int i = 0; i < count; ++i) {
        bool follows = kept;
        for (int j = 0; follows && j < operands; ++j)
            follows = of[i].strides[j] == of[kept - 1].strides[j] * of[kept - 1].size;
        if (follows) of[kept - 1].size *= of[i].size;
        else if (kept++ != i) of[kept - 1] = of[i];
    }
    for (count = kept; count < 2; ++count) {
        of[count].size = 1;
        std::fill_n(of[count].strides, operands, 0);
    }
}

void Axes::cut(int axis, Index length) {
    of[axis].size = ceil_div(of[axis].size, length);
    for (int i = 0; i < operands; ++i) of[axis].strides[i] *= length;
}

Index Axes::total() const {
    Index product = 1;
    for (int i = 0; i < count; ++i) product *= of[i].size;
    return product;
}

Cursor::Cursor(const Axes& axes, Index position) : axes(axes) {
    std::fill_n(offsets, axes.operands, 0);
    for (int axis = 0; axis < axes.count; ++axis) {
        place[axis] = 0;
        if (!position) continue;
        place[axis] = position % axes.of[axis].size;
        position /= axes.of[axis].size;
        for (int i = 0; i < axes.operands; ++i) offsets[i] += place[axis] * axes.of[axis].strides[i];
    }
}

void Cursor::advance() {
    for (int axis = 0; axis < axes.count; ++axis) {
        const Axis& along = axes.of[axis];
        if (along.size == 1) continue;
        Index steps = place[axis] + 1 < along.size ? 1 : -place[axis];
        place[axis] += steps;
        for (int i = 0; i < axes.operands; ++i) offsets[i] += steps * along.strides[i];
        if (steps > 0) return;
    }
}

// Whether two tiles are the real and the imaginary parts of rows of adjacent complex numbers.
template <class Real> static bool are_pairs(const Tile& a, const Tile& b) {
    return a.type == real_type<Real> && b.type == a.type && b.data == a.data + sizeof(Real) &&
           a.column_stride == 2 * sizeof(Real) && b.column_stride == a.column_stride && b.row_stride == a.row_stride;
}

template <class Real>
Stage<Real>::Stage(const Formula<Real>& formula, const View* views)
    : formula_(formula), views_(views), loops_(dense_loops<Real>()) {}

template <class Real> bool Stage<Real>::is_direct(const View* views, int operands, const Axis& across) {
    for (int i = 0; i < operands; ++i)
        if (across.strides[i] && (views[i].type != real_type<Real> || across.strides[i] != sizeof(Real))) return false;
    return true;
}

template <class Real>
const Real* const* Stage<Real>::run(const Index* offsets, const Axis& down, Index rows, const Axis& across,
                                    Index columns, bool stores) {
    const int inputs = formula_.inputs, operands = inputs + formula_.outputs, width = loops_.width;
    const Index count = rows * columns, whole = count & -width, rest = count - whole;
    auto tile_of = [&](int i) {
        return Tile{views_[i].data + offsets[i], views_[i].type, rows, columns, down.strides[i], across.strides[i]};
    };
    Real* at[most_operands];
    int steps[most_operands];
    bool is_in_place[most_operands];
    for (int i = 0; i < operands; ++i) {
        Tile tile = tile_of(i);
        bool is_repeated = i < inputs && !tile.column_stride && (rows == 1 || !tile.row_stride);
        is_in_place[i] = (i < inputs || stores) && tile.type == real_type<Real> && tile.column_stride == sizeof(Real) &&
                         (rows == 1 || tile.row_stride == columns * Index(sizeof(Real)));
        at[i] = is_in_place[i] ? reinterpret_cast<Real*>(tile.data) : buffers_[i];
        steps[i] = is_repeated ? 0 : width;
        if (i >= inputs || is_in_place[i]) continue;
        if (!is_repeated) {
            loops_.load(tile, buffers_[i], columns);
            if (rest) std::memset(buffers_[i] + count, 0, widest * sizeof(Real));
        } else if (repeated_[i] != tile.data) {
            loops_.load({tile.data, tile.type, 1, width, 0, 0}, buffers_[i], 0);
        }
        repeated_[i] = is_repeated ? tile.data : nullptr;
    }
    std::copy(at + inputs, at + operands, results_);
    if (whole) formula_.run(at, steps, at + inputs, whole);
    if (rest) {
        // The same loop runs on one more vector, so a tail gets the bits that the body would.
        alignas(64) Real tails[most_operands][widest];
        auto tail_of = [&](Real* row) {
            return Tile{reinterpret_cast<char*>(row + whole), real_type<Real>, 1, rest, 0, sizeof(Real)};
        };
        for (int i = 0; i < operands; ++i) {
            if (is_in_place[i] && i < inputs) {
                std::memset(tails[i], 0, sizeof tails[i]);
                loops_.load(tail_of(at[i]), tails[i], 0);
            }
            at[i] = is_in_place[i] ? tails[i] : at[i] + (steps[i] ? whole : 0);
        }
        formula_.run(at, steps, at + inputs, width);
        for (int i = inputs; i < operands; ++i)
            if (is_in_place[i]) loops_.store(tail_of(results_[i - inputs]), tails[i], 0);
    }
    if (stores && formula_.outputs == 2 && are_pairs<Real>(tile_of(inputs), tile_of(inputs + 1))) {
        loops_.store_pairs(tile_of(inputs), buffers_[inputs], buffers_[inputs + 1], columns);
        return results_;
    }
    for (int i = inputs; stores && i < operands; ++i)
        if (!is_in_place[i]) loops_.store(tile_of(i), buffers_[i], columns);
    return results_;
}

template class Stage<float>;
template class Stage<double>;

}  // namespace samebits::dense
