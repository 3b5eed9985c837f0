// What a traced run computes for each tensor and each step, where the Python around it would take most of the time.
#include "bindings/tracing.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "bindings/tensor.hpp"
#include "hash/hash.hpp"
#include "hash/sketch.hpp"

namespace samebits::tracing {
namespace {

constexpr int most_axes = 8, bins = 8;
// A larger tensor with gaps is left to its framework's copy, which has threads. A larger one without gives up the GIL.
constexpr Index small_bytes = 1 << 18;

// Copies the elements from `axis` inwards in row-major order, and returns the end of the copy.
template <class T> T* gather(T* to, const char* from, const nb::dlpack::dltensor& tensor, int axis) {
    constexpr Index size = sizeof(T), together = 4;
    const Index length = tensor.shape[axis], stride = tensor.strides[axis] * size;
    if (axis + 2 == tensor.ndim && stride == size && length % together == 0) {
        // A transposed matrix, of which each line of the cache serves several rows.
        const Index width = tensor.shape[axis + 1], step = tensor.strides[axis + 1] * size;
        for (Index i = 0; i < length; i += together)
            for (Index j = 0; j < width; ++j)
                for (Index k = i; k < i + together; ++k)
                    std::memcpy(to + k * width + j, from + k * size + j * step, size);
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

// See _native.pyi.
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
    if (!count || count > (is_packed ? most_bytes : smaller(most_bytes, small_bytes)) / size) return nb::none();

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
    } else if (count * size <= small_bytes) {
        digest = hash_bytes(data, count * size, 1);
    } else {
        nb::gil_scoped_release release;
        digest = hash_bytes(data, count * size, usable_threads(threads));
    }
    digest += nb::cast<std::uint64_t>(nb::handle(PyTuple_GetItem(known.ptr(), 1)));
    return nb::make_tuple(digest & INT64_MAX, label, count * size, is_packed);
}

nb::tuple sketch(std::uintptr_t address, Index count, int itemsize, nb::bytes bin_of, nb::bytes signs,
                 std::uintptr_t totals) {
    if (bin_of.size() != sketch_columns || signs.size() != sketch_columns * sizeof(double))
        throw std::invalid_argument("samebits kernel needs a bin and a sign for each column");
    double sums[256] = {};
    auto of = [&](auto* x) {
        return sketch_of(x, count, static_cast<const std::uint8_t*>(bin_of.data()),
                         static_cast<const double*>(signs.data()), reinterpret_cast<double*>(totals), sums);
    };
    const double square =
        itemsize == 8 ? of(reinterpret_cast<const double*>(address)) : of(reinterpret_cast<const float*>(address));
    return nb::make_tuple(square, nb::bytes(reinterpret_cast<const char*>(sums), bins * sizeof(double)));
}

}  // namespace

void bind(nb::module_ m) {
    m.def("hash_tensor", hash_tensor, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
    m.def("sketch", sketch);
}

}  // namespace samebits::tracing
