// A framework's CPU tensors as the bindings see them, through DLPack's table of C functions. That takes a few tens of
// nanoseconds, where each question put to the tensor in Python takes a hundred.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "runtime/scalar.hpp"

namespace samebits {

namespace nb = nanobind;

// DLPack's DLPackExchangeAPI in major version 1, as far as it is used.
struct Exchange {
    std::uint32_t major, minor;
    const void *older, *allocate, *export_owned, *import_owned;
    // May be null. What it fills in is valid until the tensor is next changed.
    int (*describe)(void* object, nb::dlpack::dltensor* out);

    // From a type's `__dlpack_c_exchange_api__`. Null if that is no table that we can use.
    static const Exchange* from(nb::handle capsule) {
        constexpr char name[] = "dlpack_exchange_api";
        if (!PyCapsule_IsValid(capsule.ptr(), name)) return nullptr;
        auto* table = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), name));
        return table->major == 1 && table->describe ? table : nullptr;
    }
};

// A tensor whose elements lie in row-major order with no gaps, and are at least one.
struct DenseTensor {
    char* data;
    Type type;
    int rank;
    const std::int64_t* shape;
    Index count;

    // Nothing for any other tensor. `offset` counts the elements of its storage that come before it.
    static std::optional<DenseTensor> of(const Exchange& exchange, nb::handle object, Index offset) {
        nb::dlpack::dltensor given;
        if (exchange.describe(object.ptr(), &given)) {
            PyErr_Clear();
            return {};
        }
        std::optional<Type> type = type_of(given.dtype);
        if (!type || given.device.device_type != nb::device::cpu::value) return {};
        Index count = 1;
        for (int axis = given.ndim - 1; axis >= 0; count *= given.shape[axis--])
            if (given.strides && given.shape[axis] != 1 && given.strides[axis] != count) return {};
        std::uintptr_t address = reinterpret_cast<std::uintptr_t>(given.data) + given.byte_offset;
        // A storage that has been freed starts at address 0.
        if (!count || address == std::uintptr_t(offset * size_of(*type))) return {};
        return DenseTensor{reinterpret_cast<char*>(address), *type, given.ndim, given.shape, count};
    }

    char* end() const { return data + count * size_of(type); }
    bool overlaps(const DenseTensor& other) const { return data < other.end() && other.data < end(); }

    // The types that PyTorch's own scatters take, less the 8-bit integers: it describes its 4-bit ones as those too.
    static std::optional<Type> type_of(nb::dlpack::dtype dtype) {
        using Code = nb::dlpack::dtype_code;
        struct Known {
            Code code;
            int bits;
            Type type;
        };
        static constexpr Known known[] = {{Code::Float, 32, Type::f32},   {Code::Int, 64, Type::i64},
                                          {Code::Float, 64, Type::f64},   {Code::Int, 32, Type::i32},
                                          {Code::Float, 16, Type::f16},   {Code::Bfloat, 16, Type::bf16},
                                          {Code::Complex, 64, Type::c64}, {Code::Complex, 128, Type::c128},
                                          {Code::Bool, 8, Type::boolean}, {Code::Int, 16, Type::i16}};
        for (const Known& entry : known)
            if (Code(dtype.code) == entry.code && dtype.bits == entry.bits && dtype.lanes == 1) return entry.type;
        return {};
    }
};

}  // namespace samebits
