// A framework's tensors, and Python's numbers, as the dense kernels see them; and new tensors for their results.
#pragma once

#include "bindings/tensor.hpp"
#include "dense/dense.hpp"

namespace samebits::dense {

// What the kernels need of the framework: see `connect` in _dense.pyi. It is never freed, since it may outlive Python.
struct Framework {
    const Exchange* exchange;
    nb::object tensor_class, describe, allocate, count_threads, dtypes, working_type;

    // Returns false for anything but a strided CPU tensor of a real type, a window on one, or a real number, which is
    // then kept in `number`.
    bool view(nb::handle object, View& view, double& number) const;
    // For a tensor alone, which may be complex if `takes_complex` says so.
    bool view_of_tensor(nb::handle tensor, View& view, bool takes_complex = false) const;
    // A tensor of the view's type and shape. `order` lists its axes from the innermost, or is null for row-major.
    nb::object make(View& view, const int* order) const;
    Type type_of(nb::handle dtype) const;
    nb::handle dtype_of(Type type) const { return PyTuple_GetItem(dtypes.ptr(), int(type)); }
    bool is_tensor(nb::handle object) const {
        return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_class.ptr()));
    }
};

// The lowest address of a view that is not empty, and the one after its last byte.
std::pair<char*, char*> extent_of(const View&);

}  // namespace samebits::dense
