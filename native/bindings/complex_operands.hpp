// Complex tensors and numbers as two real operands each.
#pragma once

#include "bindings/operands.hpp"

namespace samebits::dense {

// Reads the inputs of an elementwise op on complex numbers. Input i becomes operands 2 i and 2 i + 1.
struct ComplexOperands {
    Operands parts;
    View wholes[most_operands / 2];
    // The type of the tensors' parts, and whether any input is complex.
    std::optional<Type> real;
    bool has_complex = false;

    // Returns false unless the input is a number, or a tensor of floats or doubles like those before it.
    bool read(int i, nb::handle object) {
        View& whole = wholes[i];
        PyObject* given = object.ptr();
        if (framework().is_tensor(object)) {
            if (!framework().view_of_tensor(object, whole, true)) return false;
            const Type own = part_type(whole.type);
            if ((own != Type::f32 && own != Type::f64) || real.value_or(own) != own) return false;
            real = own, has_complex |= is_complex(whole.type);
            split(whole, 2 * i);
            if (!is_complex(whole.type)) set_number(2 * i + 1, 0);
            return true;
        }
        // PyTorch has rules of its own for a bool.
        if (!PyComplex_Check(given) && !PyFloat_Check(given) && !PyLong_CheckExact(given)) return false;
        const double real_part = PyComplex_RealAsDouble(given);
        if (real_part == -1 && PyErr_Occurred()) throw nb::python_error();
        has_complex |= PyComplex_Check(given);
        set_number(2 * i, real_part), set_number(2 * i + 1, PyComplex_ImagAsDouble(given));
        whole = parts.views[2 * i];
        return true;
    }

    // Makes a tensor's real part the operand at `position`, and any imaginary part the next.
    void split(const View& whole, int position) {
        View* part = parts.views + position;
        part[0] = whole, part[0].type = part_type(whole.type);
        if (is_complex(whole.type)) part[1] = part[0], part[1].data += size_of(part[0].type);
    }

private:
    static Type part_type(Type type) { return type == Type::c64 ? Type::f32 : type == Type::c128 ? Type::f64 : type; }

    void set_number(int position, double value) {
        View& view = parts.views[position];
        parts.numbers[position] = value;
        view.data = reinterpret_cast<char*>(parts.numbers + position), view.type = Type::f64, view.rank = 0;
    }
};

}  // namespace samebits::dense
