// NumPy arrays as the bindings see them, and foreign memory as NumPy can see it.
#pragma once

#include <nanobind/ndarray.h>

#include "runtime/types.hpp"

namespace samebits {

namespace nb = nanobind;

// Read through `__array_struct__`, which unlike the buffer protocol and DLPack serves bfloat16 too.
class Array {
public:
    explicit Array(nb::handle array) {
        static PyObject* name = PyUnicode_InternFromString("__array_struct__");
        capsule_ = nb::getattr(array, name);
        info_ = static_cast<const Interface*>(PyCapsule_GetPointer(capsule_.ptr(), nullptr));
        if (!info_) throw nb::python_error();
    }

    char* data() const { return info_->data; }
    int rank() const { return info_->rank; }
    int itemsize() const { return info_->itemsize; }
    Index shape(int axis) const { return info_->shape[axis]; }
    Index stride(int axis) const { return info_->strides[axis]; }
    bool contiguous() const { return info_->flags & 0x1; }
    bool aligned() const { return info_->flags & 0x100; }

    Index size() const {
        Index count = 1;
        for (int axis = 0; axis < rank(); ++axis) count *= shape(axis);
        return count;
    }

private:
    // NumPy's PyArrayInterface.
    struct Interface {
        int two, rank;
        char kind;
        int itemsize, flags;
        Py_intptr_t *shape, *strides;
        char* data;
    };

    nb::object capsule_;
    const Interface* info_;
};

// A span of memory that keeps its owner alive, offered through the buffer protocol. Python 3.10's stable ABI lacks that
// protocol, so the object is nanobind's.
using Memory = nb::ndarray<nb::array_api, std::uint8_t>;

inline Memory memory_at(std::uintptr_t address, std::size_t bytes, nb::handle owner) {
    return Memory(reinterpret_cast<void*>(address), {bytes}, owner);
}

}  // namespace samebits
