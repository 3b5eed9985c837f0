#include "bindings/views.hpp"

#include "runtime/scratch.hpp"

namespace samebits::dense {
namespace {

Index item(nb::handle tuple, int position) {
    Index value = PyLong_AsLongLong(PyTuple_GetItem(tuple.ptr(), position));
    if (value == -1 && PyErr_Occurred()) throw nb::python_error();
    return value;
}

// Sets the view's axes from two tuples, whose strides count elements.
bool set_axes(View& view, nb::handle shape, nb::handle strides) {
    if (!PyTuple_Check(shape.ptr()) || !PyTuple_Check(strides.ptr()) || nb::len(shape) != nb::len(strides))
        throw nb::type_error("a shape and its strides must be tuples of one length");
    if (nb::len(shape) > most_axes) return false;
    view.rank = int(nb::len(shape));
    for (int axis = 0; axis < view.rank; ++axis)
        view.shape[axis] = item(shape, axis), view.strides[axis] = item(strides, axis) * size_of(view.type);
    return true;
}

nb::object tuple_of(const Index* values, int count, Index unit) {
    nb::object tuple = nb::steal(PyTuple_New(count));
    for (int i = 0; i < count; ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(values[i] / unit));
    return tuple;
}

}  // namespace

std::pair<char*, char*> extent_of(const View& view) {
    char *low = view.data, *high = view.data + size_of(view.type);
    for (int axis = 0; axis < view.rank; ++axis)
        (view.strides[axis] < 0 ? low : high) += (view.shape[axis] - 1) * view.strides[axis];
    return {low, high};
}

bool Framework::view_of_tensor(nb::handle tensor, View& view, bool takes_complex) const {
    nb::dlpack::dltensor given;
    if (exchange && !exchange->describe(tensor.ptr(), &given)) {
        std::optional<Type> type = DenseTensor::type_of(given.dtype);
        if (given.device.device_type != nb::device::cpu::value || given.ndim > most_axes) return false;
        if (type && given.data && (given.strides || !given.ndim)) {
            view.data = static_cast<char*>(given.data) + given.byte_offset, view.type = *type, view.rank = given.ndim;
            for (int axis = 0; axis < view.rank; ++axis)
                view.shape[axis] = given.shape[axis], view.strides[axis] = given.strides[axis] * size_of(*type);
            return takes_complex || !is_complex(*type);
        }
    }
    PyErr_Clear();
    nb::object found = describe(tensor);
    if (found.is_none()) return false;
    view.data = reinterpret_cast<char*>(item(found, 0)), view.type = Type(item(found, 1));
    return (takes_complex || !is_complex(view.type)) && set_axes(view, nb::object(found[2]), nb::object(found[3]));
}

bool Framework::view(nb::handle object, View& view, double& number) const {
    PyObject* given = object.ptr();
    if (is_tensor(object)) return view_of_tensor(object, view);
    if (PyTuple_Check(given) && Py_SIZE(given) == 4) {
        View whole;
        if (!view_of_tensor(PyTuple_GetItem(given, 0), whole)) return false;
        view.type = whole.type, view.data = whole.data + item(object, 1) * size_of(whole.type);
        if (!set_axes(view, PyTuple_GetItem(given, 2), PyTuple_GetItem(given, 3))) return false;
        auto [low, high] = extent_of(view);
        if (view.count() && (!whole.count() || low < extent_of(whole).first || high > extent_of(whole).second))
            throw nb::value_error("a window reaches outside its tensor");
        return true;
    }
    if (!PyFloat_Check(given) && !PyLong_Check(given)) return false;
    number = PyFloat_AsDouble(given);
    if (number == -1 && PyErr_Occurred()) throw nb::python_error();
    // It is rounded where it is read, since the caller's thread may be set to flush subnormals.
    view.data = reinterpret_cast<char*>(&number), view.type = Type::f64, view.rank = 0;
    return true;
}

nb::object Framework::make(View& view, const int* order) const {
    Index stride = size_of(view.type);
    for (int i = 0; i < view.rank; ++i) {
        int axis = order ? order[i] : view.rank - 1 - i;
        view.strides[axis] = stride;
        stride *= larger<Index>(view.shape[axis], 1);
    }
    nb::object shape = tuple_of(view.shape, view.rank, 1),
               strides = tuple_of(view.strides, view.rank, size_of(view.type));
    nb::object tensor = allocate(shape, strides, dtype_of(view.type));
    View made;
    if (!view_of_tensor(tensor, made, true)) throw std::bad_alloc();
    view.data = made.data;
    if (stride >= 4 << 20) prefer_huge_pages(view.data, stride);
    return tensor;
}

Type Framework::type_of(nb::handle dtype) const {
    for (int code = 0; code <= int(Type::u8); ++code)
        if (dtype.is(dtype_of(Type(code)))) return Type(code);
    throw nb::value_error("a portable kernel needs a real dtype, or a tensor that it can write");
}

}  // namespace samebits::dense
