// Bindings. samebits.kernels checks users' arguments; the checks here only keep its mistakes from
// corrupting memory. Enumerations come as the integers that samebits/kernels/codes.py gives them.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/array.hpp"
#include "bindings/dense.hpp"
#include "bindings/factor.hpp"
#include "bindings/tensor.hpp"
#include "bindings/tracing.hpp"
#include "bindings/xla.hpp"
#include "hash/hash.hpp"
#include "hash/moments.hpp"
#include "scatter/offsets.hpp"
#include "scatter/scatter.hpp"
#include "scatter/select.hpp"

namespace samebits {
namespace {

void require(bool condition, const char* what) {
    if (!condition) throw std::invalid_argument(std::string("samebits kernel needs ") + what);
}

// Taking the GIL back can cost a whole switch interval, which a tiny call should not risk.
template <class Run> auto without_gil(Index work, Run run) {
    if (work < 4096) return run();
    nb::gil_scoped_release release;
    return run();
}

Ids ids_of(const Array& ids) {
    require((ids.itemsize() == 4 || ids.itemsize() == 8) && ids.aligned(), "aligned ids of 32 or 64 bits");
    return {ids.data(), ids.itemsize()};
}

// A vector counts as rows of one element.
Index row_width(const Array& rows, Type type) {
    require(rows.itemsize() == size_of(type) && (rows.rank() == 1 || rows.rank() == 2), "rows of the stated type");
    if (rows.rank() == 1) return 1;
    require(rows.contiguous() || rows.shape(1) == 1 || rows.stride(1) == rows.itemsize(), "adjacent elements in a row");
    return rows.shape(1);
}

Index row_stride(const Array& rows, Index width) {
    return rows.contiguous() ? width * rows.itemsize() : rows.stride(0);
}

Scatter job_of(const Array& dst, const Array& ids, const Array& src, Type type, int start, int negative, int threads) {
    Index width = row_width(dst, type);
    require(row_width(src, type) == width && ids.contiguous() && ids.size() == src.shape(0), "one id for each row");
    require(Start(start) != Start::fresh || dst.contiguous(), "a contiguous fresh destination");
    return {type,        dst.data(),         dst.shape(0),           row_stride(dst, width),
            src.data(),  src.shape(0),       row_stride(src, width), width,
            ids_of(ids), Negative(negative), Start(start),           usable_threads(threads)};
}

// Returns the position of the first id out of range, or -1.
Index scatter_rows(nb::handle dst, nb::handle ids, nb::handle src, int type, int reduction, int start, int negative,
                   int threads, nb::bytes empty, int strategy) {
    Scatter job = job_of(Array(dst), Array(ids), Array(src), Type(type), start, negative, threads);
    require(!empty.size() || Index(empty.size()) == size_of(job.type), "one element for empty rows");
    const char* filler = empty.size() ? empty.c_str() : nullptr;
    try {
        without_gil((job.rows + (job.start == Start::fresh ? job.segments : 0)) * job.width,
                    [&] { scatter(job, Reduction(reduction), filler, Strategy(strategy)); });
    } catch (BadIndex bad) {
        return bad.position;
    }
    return -1;
}

// The short way for dense tensors, in place: `src[i]` is reduced into `dst[ids[i]]`. With `flat`, all three count as
// vectors. Returns false, with nothing written, for a call that is wrong in any way or that it does not take.
bool scatter_dense(nb::handle exchange_api, nb::handle dst_tensor, Index dst_offset, nb::handle ids_tensor,
                   Index ids_offset, nb::handle src_tensor, Index src_offset, bool flat, int reduction, bool wrap,
                   int threads) {
    const Exchange* exchange = Exchange::from(exchange_api);
    if (!exchange) return false;
    auto dst = DenseTensor::of(*exchange, dst_tensor, dst_offset);
    auto ids = dst ? DenseTensor::of(*exchange, ids_tensor, ids_offset) : std::nullopt;
    auto src = ids ? DenseTensor::of(*exchange, src_tensor, src_offset) : std::nullopt;
    if (!src || src->type != dst->type || dst->overlaps(*ids) || dst->overlaps(*src)) return false;
    if (ids->type != Type::i64 && ids->type != Type::i32) return false;
    int id_bytes = int(size_of(ids->type));
    if (reinterpret_cast<std::uintptr_t>(ids->data) % id_bytes) return false;

    bool fits = flat ? src->count == ids->count
                     : ids->rank == 1 && dst->rank > 0 && src->rank == dst->rank && src->shape[0] == ids->count &&
                           std::equal(dst->shape + 1, dst->shape + dst->rank, src->shape + 1);
    if (!fits) return false;
    Index width = src->count / ids->count, stride = width * size_of(dst->type);
    Negative negative = wrap ? Negative::wrap : Negative::refuse;
    Scatter job{dst->type, dst->data, dst->count / width,    stride,   src->data,   ids->count,
                stride,    width,     {ids->data, id_bytes}, negative, Start::keep, usable_threads(threads)};
    try {
        without_gil(src->count, [&] { scatter(job, Reduction(reduction), nullptr, Strategy::automatic); });
    } catch (BadIndex) {
        return false;
    }
    return true;
}

bool combine(nb::handle out_array, const std::vector<Index>& steps, nb::list indices, const std::vector<Index>& limits,
             const std::vector<Index>& index_steps, bool wrap, int threads) {
    Array out(out_array);
    require(out.contiguous() && out.rank() > 0 && Index(steps.size()) == out.rank(), "one step for each axis");
    require(limits.size() == indices.size() && index_steps.size() == indices.size(),
            "a limit and a step for each index");
    std::vector<Index> shape;
    for (int axis = 0; axis < out.rank(); ++axis) shape.push_back(out.shape(axis));
    std::vector<IndexTerm> terms;
    for (nb::handle handle : indices) {
        Array index(handle);
        IndexTerm term{ids_of(index), {}, limits[terms.size()], index_steps[terms.size()]};
        require(index.rank() == out.rank(), "indices of the output's rank");
        for (int axis = 0; axis < out.rank(); ++axis) {
            require(index.shape(axis) == 1 || index.shape(axis) == shape[axis], "indices that broadcast");
            term.strides.push_back(index.shape(axis) == 1 ? 0 : index.stride(axis) / index.itemsize());
        }
        terms.push_back(std::move(term));
    }
    int bytes = ids_of(out).bytes;
    return without_gil(out.size(), [&] {
        return combine_indices(out.data(), bytes, shape, steps, terms, wrap, usable_threads(threads));
    });
}

void others(nb::handle out_array, nb::handle ids, nb::handle src, int type, int threads) {
    Array out(out_array);
    Scatter job = job_of(out, Array(ids), Array(src), Type(type), int(Start::fresh), int(Negative::drop), threads);
    require(job.segments == job.rows, "one output row for each row");
    job.segments = INT64_MAX;
    without_gil(job.rows * job.width, [&] { multiply_others(job); });
}

void select_rows(nb::handle out_array, nb::handle rows_array, int type, Index k, int nans, int threads) {
    Array out(out_array), rows(rows_array);
    Index length = row_width(rows, Type(type));
    require(rows.contiguous() && 0 <= k && k < length, "contiguous rows longer than k");
    require(out.contiguous() && ids_of(out).bytes == 8 && out.size() == rows.shape(0), "one position for each row");
    without_gil(rows.size(), [&] {
        select(Type(type), rows.data(), out.size(), length, k, Nans(nans), reinterpret_cast<Index*>(out.data()),
               usable_threads(threads));
    });
}

nb::object in_ieee_mode(nb::callable function) {
    IeeeMode mode;
    return function();
}

std::uint64_t hash_memory(std::uintptr_t address, Index bytes, int threads) {
    return without_gil(
        bytes / 64, [&] { return hash_bytes(reinterpret_cast<const char*>(address), bytes, usable_threads(threads)); });
}

nb::tuple moments(std::uintptr_t address, Index count, int bytes, int threads) {
    Moments found = without_gil(count / 16, [&] {
        threads = usable_threads(threads);
        return bytes == 8 ? moments_of(reinterpret_cast<const double*>(address), count, threads)
                          : moments_of(reinterpret_cast<const float*>(address), count, threads);
    });
    return nb::make_tuple(found[0], found[1], found[2]);
}

bool all_finite(std::uintptr_t address, Index count, int type) {
    require(is_float(Type(type)), "a real floating type");
    return without_gil(count / 16,
                       [&] { return loops().of[type].all_finite(reinterpret_cast<const char*>(address), count); });
}

std::vector<const Loops*> available_loops() {
    const Loops* found[3];
    int count = supported_loops(found);
    return {found, found + count};
}

// For tests and benchmarks.
void bind_controls(nb::module_& m) {
    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const Loops* set : available_loops()) names.push_back(set->name);
        return names;
    });
    m.def("use_instruction_set", [](const std::string& name) {
        for (const Loops* set : available_loops())
            if (name == set->name) return use_loops(*set);
        require(false, "an instruction set that this CPU has");
    });
    m.def("set_work_per_thread", [](Index work) { return work_per_thread.exchange(larger<Index>(work, 1)); });
    m.def("take_scratch_peak", take_scratch_peak);
    m.def("usable_threads", usable_threads);
}

}  // namespace
}  // namespace samebits

NB_MODULE(_native, m) {
    using namespace samebits;
    watch_for_forks();
    // Arrays in a script's globals outlive this module, which is no leak.
    nb::set_leak_warnings(false);

    m.def("Memory", memory_at, nb::rv_policy::reference);
    m.def("address_of", [](nb::handle array) { return reinterpret_cast<std::uintptr_t>(Array(array).data()); });
    m.def("scatter_rows", scatter_rows);
    m.def("scatter_dense", scatter_dense);
    m.def("combine_indices", combine);
    m.def("multiply_others", others);
    m.def("select", select_rows);
    m.def("in_ieee_mode", in_ieee_mode);
    m.def("hash_memory", hash_memory);
    m.def("moments", moments);
    m.def("all_finite", all_finite);
    m.def("xla_handler", [](int minor) {
        xla_minor_version = minor;
        return nb::capsule(reinterpret_cast<void*>(xla_handler));
    });
    tracing::bind(m);
    bind_controls(m);
    nb::module_ portable = m.def_submodule("dense");
    dense::bind(portable);
    factor::bind(m.def_submodule("factor"));
}
