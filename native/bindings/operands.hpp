// The arguments of one call of a dense kernel.
#pragma once

#include "bindings/layouts.hpp"

namespace samebits::dense {

inline void require(bool condition, const char* what) {
    if (!condition) throw nb::value_error(what);
}

// Python's positional arguments, where they lie.
struct Arguments {
    PyObject* const* first;
    std::size_t count;

    std::size_t size() const { return count; }
    nb::handle operator[](std::size_t i) const {
        require(i < count, "a portable kernel got too few arguments");
        return first[i];
    }
    Arguments after(std::size_t skipped) const { return {first + skipped, count - smaller(skipped, count)}; }
};

// Binds a function with no conversion of its arguments. nanobind's own way with any number of them takes half a
// microsecond.
template <nb::object (*function)(Arguments)> void define(nb::module_& module, const char* name) {
    auto call = [](PyObject*, PyObject* const* arguments, Py_ssize_t count) -> PyObject* {
        try {
            return function({arguments, std::size_t(count)}).release().ptr();
        } catch (nb::python_error& error) {
            error.restore();
        } catch (const std::bad_alloc&) {
            PyErr_NoMemory();
        } catch (const std::exception& error) {
            PyErr_SetString(PyExc_ValueError, error.what());
        }
        return nullptr;
    };
    static PyMethodDef method{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(+call)), METH_FASTCALL,
                              nullptr};
    module.attr(name) = nb::steal(PyCFunction_New(&method, nullptr));
}

inline const Framework* connected = nullptr;

inline const Framework& framework() {
    require(connected, "the dense kernels are not connected to a framework");
    return *connected;
}

// The views of one call.
struct Operands {
    View views[most_operands];
    double numbers[most_operands];

    bool read(int position, nb::handle object) { return framework().view(object, views[position], numbers[position]); }
    bool is_number(int i) const { return views[i].data == reinterpret_cast<const char*>(numbers + i); }

    // The type that a call computes in, to judge by its first `count` operands.
    Type real_type(int count) const {
        for (int i = 0; i < count; ++i)
            if (views[i].type == Type::f64 && !is_number(i)) return Type::f64;
        return Type::f32;
    }

    bool read(Arguments inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            if (!read(int(i), inputs[i])) return false;
        return true;
    }

    const View& must_read(int position, nb::handle object) {
        require(read(position, object),
                "a portable kernel takes strided CPU tensors of real types and at most 16 axes");
        return views[position];
    }

    View must_read(Arguments inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i) must_read(int(i), inputs[i]);
        View shape;
        require(broadcast(views, int(inputs.size()), shape), "a formula's inputs do not broadcast");
        return shape;
    }

    // Reads a destination, or makes one of `shape` if `wanted` is a dtype or stands for the type of the operands before
    // it.
    nb::object destination(int position, nb::handle wanted, const View& shape, const int* order) {
        View& view = views[position];
        const bool is_given = read(position, wanted);
        if (!is_given) {
            view = shape;
            view.type = wanted.is(framework().working_type) ? real_type(position) : framework().type_of(wanted);
        }
        require(is_float(view.type) || view.type == Type::boolean, "a result is a bool or a float");
        if (!is_given) return framework().make(view, order);
        require(!is_number(position) && !is_expanded(view), "a destination cannot be written");
        return nb::borrow(wanted);
    }
};

}  // namespace samebits::dense
