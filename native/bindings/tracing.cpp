// What a traced run computes for each tensor and each step, where the Python around it would take most of the time.
#include "bindings/tracing.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <string>

#include "bindings/tensor.hpp"
#include "hash/hash.hpp"
#include "hash/sketch.hpp"

namespace samebits::tracing {
namespace {

constexpr int most_axes = 8;
// A larger tensor with gaps is left to its framework's copy, which has threads. A larger one without gives up the GIL.
constexpr Index quick_bytes = 1 << 18;

// Copies the elements from `axis` inwards in row-major order, and returns the end of the copy.
template <class T> T* gather(T* to, const char* from, const nb::dlpack::dltensor& tensor, int axis) {
    constexpr Index size = sizeof(T), together = 4;
    const Index length = tensor.shape[axis], stride = tensor.strides[axis] * size;
    if (axis + 2 == tensor.ndim && stride == size && length % together == 0) {
        // A transposed matrix, of which each line of the cache serves several rows.
        const Index width = tensor.shape[axis + 1], step = tensor.strides[axis + 1] * size;
        for (Index i = 0; i < length; i += together) {
            Index j = 0;
            for (; j + together <= width; j += together) {
                T tile[together][together], turned[together][together];
                for (Index k = 0; k < together; ++k)
                    std::memcpy(tile[k], from + i * size + (j + k) * step, sizeof(*tile));
                for (Index k = 0; k < together; ++k)
                    for (Index l = 0; l < together; ++l) turned[k][l] = tile[l][k];
                for (Index k = 0; k < together; ++k) std::memcpy(to + (i + k) * width + j, turned[k], sizeof(*tile));
            }
            for (; j < width; ++j)
                for (Index k = i; k < i + together; ++k)
                    std::memcpy(to + k * width + j, from + k * size + j * step, size);
        }
        return to + length * width;
    }
    if (axis + 1 < tensor.ndim) {
        for (Index i = 0; i < length; ++i) to = gather(to, from + i * stride, tensor, axis + 1);
        return to;
    }
    for (Index i = 0; i < length; ++i) std::memcpy(to + i, from + i * stride, sizeof(T));
    return to + length;
}

template <class T> std::uint64_t hash_gathered(const char* data, const nb::dlpack::dltensor& tensor, Index count) {
    std::unique_ptr<T[]> copy(new T[count]);
    gather(copy.get(), data, tensor, 0);
    return hash_bytes(reinterpret_cast<const char*>(copy.get()), count * Index(sizeof(T)), 1);
}

// The hash, label and size of a tensor, and whether it is contiguous; or None. `earlier` is a result for the same,
// unchanged memory, and is returned if it fits.
nb::object hash_tensor(nb::handle capsule, nb::handle forms, nb::handle object, Index most_bytes, int threads,
                       nb::handle earlier) {
    const Exchange* exchange = Exchange::from(capsule);
    nb::dlpack::dltensor tensor;
    if (!exchange || exchange->describe(object.ptr(), &tensor)) return PyErr_Clear(), nb::none();
    const std::optional<Type> type = DenseTensor::type_of(tensor.dtype);
    const bool is_on_cpu = tensor.device.device_type == nb::device::cpu::value;
    if (!type || is_complex(*type) || !is_on_cpu || !tensor.data || tensor.ndim > most_axes) return nb::none();

    Index count = 1, form[1 + most_axes] = {Index(*type)};
    bool is_packed = true;
    for (int axis = tensor.ndim - 1; axis >= 0; count *= tensor.shape[axis--]) {
        form[1 + axis] = tensor.shape[axis];
        is_packed &= !tensor.strides || tensor.shape[axis] == 1 || tensor.strides[axis] == count;
    }
    const Index size = size_of(*type);
    if (!count || count > (is_packed ? most_bytes : smaller(most_bytes, quick_bytes)) / size) return nb::none();

    // A new form runs Python, during which another thread might change the tensor's own shape and strides.
    std::int64_t strides[most_axes];
    if (!is_packed) std::copy_n(tensor.strides, tensor.ndim, strides);
    tensor.shape = form + 1, tensor.strides = strides;
    const nb::object known = forms[nb::bytes(reinterpret_cast<const char*>(form), (1 + tensor.ndim) * sizeof(Index))];
    const nb::handle label = PyTuple_GetItem(known.ptr(), 0);
    if (is_packed && !earlier.is_none() && label.is(PyTuple_GetItem(earlier.ptr(), 1)) &&
        PyTuple_GetItem(earlier.ptr(), 3) == Py_True)
        return nb::borrow(earlier);

    const char* data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
    std::uint64_t digest;
    if (!is_packed) {
        digest = size == 1   ? hash_gathered<std::uint8_t>(data, tensor, count)
                 : size == 2 ? hash_gathered<std::uint16_t>(data, tensor, count)
                 : size == 4 ? hash_gathered<std::uint32_t>(data, tensor, count)
                             : hash_gathered<std::uint64_t>(data, tensor, count);
    } else if (count * size <= quick_bytes) {
        digest = hash_bytes(data, count * size, 1);
    } else {
        nb::gil_scoped_release release;
        digest = hash_bytes(data, count * size, usable_threads(threads));
    }
    digest += nb::cast<std::uint64_t>(nb::handle(PyTuple_GetItem(known.ptr(), 1)));
    return nb::make_tuple(digest & INT64_MAX, label, count * size, is_packed);
}

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

bool has_type_in(nb::handle types, nb::handle value) { return PySet_Contains(types.ptr(), value.type().ptr()) == 1; }

struct Storage {
    nb::object object, notes;
    Index size = 0;

    nb::handle note(nb::handle name) const { return PyDict_GetItem(notes.ptr(), name.ptr()); }
};

// See _native.pyi. The tracer's storage_notes.py says what each note means.
struct TensorHasher {
    nb::object exchange, forms, tensor_types, scalar_types;
    nb::object hash_note, hashed_note, weight_note, exposed_note;
    nb::tuple special_notes;
    Index tiny_bytes, small_bytes;

    nb::object hash(nb::handle value, int threads) const {
        const Storage storage = storage_of(value);
        if (!storage.size) return nb::none();
        nb::object hashed = hash_tensor(exchange, forms, value, INT64_MAX, threads, nb::none());
        return hashed.is_none() ? hashed : nb::make_tuple(hashed, storage.notes, storage.size);
    }

    nb::object note_result(nb::handle value, int threads, bool may_be_negated) const {
        const Storage storage = storage_of(value);
        if (!is_simple(value, storage, may_be_negated)) return nb::none();
        const nb::object hashed = hash_tensor(exchange, forms, value, INT64_MAX, threads, nb::none());
        if (hashed.is_none()) return hashed;
        const nb::handle digest = PyTuple_GetItem(hashed.ptr(), 0), label = PyTuple_GetItem(hashed.ptr(), 1);
        const bool is_whole = PyLong_AsLongLong(PyTuple_GetItem(hashed.ptr(), 2)) == storage.size;
        if (is_whole) storage.notes[hash_note] = digest;
        if (is_whole && storage.size > tiny_bytes) storage.notes[hashed_note] = hashed;
        return nb::make_tuple(digest, label, is_whole && !storage.note(weight_note));
    }

    nb::object add_inputs(nb::list into, nb::iterator values, bool may_be_negated, bool is_all_exposed) const {
        while (const nb::object value = nb::steal(PyIter_Next(values.ptr()))) {
            const nb::object taken =
                has_type_in(scalar_types, value) ? value : hash_input(value, may_be_negated, is_all_exposed);
            if (!taken) return value;
            into.append(taken);
        }
        if (PyErr_Occurred()) throw nb::python_error();
        return nb::none();
    }

private:
    // Its size is 0 if the value is no ordinary tensor, or has no memory.
    Storage storage_of(nb::handle value) const {
        static const nb::handle untyped_storage = interned("untyped_storage"), nbytes = interned("nbytes");
        if (!has_type_in(tensor_types, value)) return {};
        nb::object object;
        try {
            object = value.attr(untyped_storage)();
        } catch (nb::python_error& error) {
            if (error.matches(PyExc_RuntimeError)) return {};
            throw;
        }
        nb::object notes = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr));
        if (!notes) throw nb::python_error();
        return {object, notes, nb::cast<Index>(object.attr(nbytes)())};
    }

    bool is_simple(nb::handle value, const Storage& storage, bool may_be_negated) const {
        static const nb::handle is_neg = interned("is_neg");
        if (!storage.size) return false;
        for (nb::handle name : special_notes)
            if (storage.note(name)) return false;
        return !(may_be_negated && value.attr(is_neg)().is(Py_True));
    }

    // Null for an input that needs more than its hash.
    nb::object hash_input(nb::handle value, bool may_be_negated, bool is_all_exposed) const {
        static const nb::handle requires_grad = interned("requires_grad"), is_leaf = interned("is_leaf");
        const Storage storage = storage_of(value);
        if (!is_simple(value, storage, may_be_negated)) return {};
        // A weight that is read for the first time.
        if (!storage.note(weight_note) && value.attr(requires_grad).is(Py_True) && value.attr(is_leaf).is(Py_True))
            return {};
        const nb::object earlier = is_all_exposed ? nb::none() : last_write(storage);
        const nb::object hashed = hash_tensor(exchange, forms, value, small_bytes, 1, earlier);
        return hashed.is_none() ? nb::object() : nb::borrow(PyTuple_GetItem(hashed.ptr(), 0));
    }

    // What `hash_tensor` gave for the last write of all of a storage, if nothing can have written there since.
    nb::object last_write(const Storage& storage) const {
        static const nb::handle resizable = interned("resizable");
        const nb::object hashed = nb::borrow(storage.note(hashed_note));
        const bool holds = hashed && storage.note(hash_note).is(PyTuple_GetItem(hashed.ptr(), 0)) &&
                           PyLong_AsLongLong(PyTuple_GetItem(hashed.ptr(), 2)) == storage.size &&
                           !storage.note(exposed_note) && storage.object.attr(resizable)().is(Py_True);
        return holds ? hashed : nb::none();
    }
};

// A float's `repr`. An optimizer gives the same few floats to op after op.
const std::string& text_of_float(nb::handle number) {
    static struct {
        std::uint64_t bits;
        std::string text;
    } known[64];
    const auto bits = bit_cast<std::uint64_t>(PyFloat_AsDouble(number.ptr()));
    auto& entry = known[bits * 0x9e3779b97f4a7c15 >> 58];
    if (entry.text.empty() || entry.bits != bits) entry = {bits, nb::repr(number).c_str()};
    return entry.text;
}

// See _native.pyi.
nb::object text_of_list(nb::list items, nb::handle refused) {
    std::string text = "[";
    for (nb::handle item : items) {
        if (item.type().is(refused)) return nb::none();
        if (text.size() > 1) text += ", ";
        int overflows = 1;
        const long long whole =
            PyLong_CheckExact(item.ptr()) ? PyLong_AsLongLongAndOverflow(item.ptr(), &overflows) : 0;
        char digits[24];
        if (overflows) text += PyFloat_CheckExact(item.ptr()) ? text_of_float(item).c_str() : nb::repr(item).c_str();
        else text.append(digits, std::to_chars(digits, std::end(digits), whole).ptr);
    }
    text += ']';
    return nb::bytes(text.data(), text.size());
}

nb::tuple sketch(std::uintptr_t address, Index count, int itemsize, nb::bytes bin_of, nb::bytes signs,
                 std::uintptr_t totals) {
    if (bin_of.size() != sketch_columns || signs.size() != sketch_columns * sizeof(double))
        throw std::invalid_argument("samebits kernel needs a bin and a sign for each column");
    double sums[own_bins] = {};
    auto of = [&](auto* x) {
        return sketch_of(x, count, static_cast<const std::uint8_t*>(bin_of.data()),
                         static_cast<const double*>(signs.data()), reinterpret_cast<double*>(totals), sums);
    };
    const double square =
        itemsize == 8 ? of(reinterpret_cast<const double*>(address)) : of(reinterpret_cast<const float*>(address));
    return nb::make_tuple(square, nb::bytes(reinterpret_cast<const char*>(sums), sizeof(sums)));
}

}  // namespace

void bind(nb::module_ m) {
    using O = nb::object;
    nb::class_<TensorHasher>(m, "TensorHasher")
        .def(nb::init<O, O, O, O, O, O, O, O, nb::tuple, Index, Index>())
        .def("hash", &TensorHasher::hash, nb::arg().none(), nb::arg())
        .def("note_result", &TensorHasher::note_result, nb::arg().none(), nb::arg(), nb::arg())
        .def("add_inputs", &TensorHasher::add_inputs);
    m.def("text_of_list", text_of_list);
    m.def("sketch", sketch);
}

}  // namespace samebits::tracing
