// PyTorch's rules for an elementwise op's result: its shape, the order of its axes, and what it may overlap.
#pragma once

#include "bindings/views.hpp"

namespace samebits::dense {

// Gives `result` the shape that the views broadcast to. Returns false if there is none.
inline bool broadcast(const View* views, int count, View& result) {
    result.rank = 0;
    for (int i = 0; i < count; ++i) result.rank = larger(result.rank, views[i].rank);
    for (int axis = 0; axis < result.rank; ++axis) result.shape[axis] = 1;
    for (int i = 0; i < count; ++i) {
        Index* sizes = result.shape + result.rank - views[i].rank;
        for (int axis = 0; axis < views[i].rank; ++axis) {
            if (sizes[axis] == 1) sizes[axis] = views[i].shape[axis];
            else if (views[i].shape[axis] != 1 && views[i].shape[axis] != sizes[axis]) return false;
        }
    }
    return true;
}

inline bool broadcasts_to(const View& view, const View& whole) {
    bool fits = view.rank <= whole.rank;
    for (int axis = 0; fits && axis < view.rank; ++axis)
        fits = view.shape[axis] == 1 || view.shape[axis] == whole.shape[axis + whole.rank - view.rank];
    return fits;
}

inline bool have_one_shape(const View& a, const View& b) {
    bool equal = a.rank == b.rank;
    for (int axis = 0; equal && axis < a.rank; ++axis) equal = a.shape[axis] == b.shape[axis];
    return equal;
}

inline bool is_row_major(const View& view) {
    Index stride = size_of(view.type);
    for (int axis = view.rank - 1; axis >= 0; stride *= view.shape[axis--])
        if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    return true;
}

// The result's axes from the innermost. The first input that tells two axes apart decides between them.
inline void order_axes(const View* inputs, int count, const View& result, int* order) {
    bool is_plain = true;
    for (int i = 0; i < count; ++i) is_plain &= have_one_shape(inputs[i], result) && is_row_major(inputs[i]);
    for (int i = 0; i < result.rank; ++i) order[i] = result.rank - 1 - i;
    auto stride = [&](const View& view, int axis) {
        int own = axis - (result.rank - view.rank);
        return own >= 0 && view.shape[own] == result.shape[axis] ? view.strides[own] : 0;
    };
    auto compare = [&](int inner, int outer) {
        for (int i = 0; i < count; ++i) {
            Index a = stride(inputs[i], inner), b = stride(inputs[i], outer);
            if (a && b && (a != b || result.shape[inner] > result.shape[outer])) return a < b ? -1 : 1;
        }
        return 0;
    };
    for (int i = 1; !is_plain && i < result.rank; ++i) {
        for (int moving = i, other = i - 1, sign; other >= 0 && (sign = compare(order[other], order[moving])) >= 0;
             --other)
            if (sign) std::swap(order[other], order[moving]), moving = other;
    }
}

// Whether `out` can be written element by element while `input` is read.
inline bool may_write(const View& out, const View& input) {
    if (!out.count()) return true;
    auto [low, high] = extent_of(out);
    auto [first, end] = extent_of(input);
    if (end <= low || high <= first) return true;
    bool is_same = out.data == input.data && out.type == input.type;
    for (int axis = 0; axis < out.rank; ++axis)
        is_same &= out.stride_in(out.rank, axis) == input.stride_in(out.rank, axis);
    return is_same;
}

inline bool is_expanded(const View& view) {
    for (int axis = 0; axis < view.rank; ++axis)
        if (view.shape[axis] > 1 && !view.strides[axis]) return view.count();
    return false;
}

}  // namespace samebits::dense
