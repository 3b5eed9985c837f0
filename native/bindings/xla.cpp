// The kernels as a handler for XLA's foreign function interface on the CPU.
#include "bindings/xla.hpp"

#include <cstring>
#include <new>
#include <vector>

#include "scatter/scatter.hpp"

namespace samebits {
namespace {

// The leading fields of the interface's structures, which are stable from its version 0.1 on.
struct Header {
    std::size_t size;
    const struct Extension* extension;
};
struct Version {
    Header header;
    int major, minor;
};
struct Metadata {
    std::size_t size;
    Version version;
    std::uint32_t traits;
};
struct Extension {
    std::size_t size;
    int type;
    const Extension* next;
    Metadata* metadata;
};
struct Buffer {
    Header header;
    int type;
    char* data;
    Index rank;
    const Index* shape;
};
struct Buffers {
    Header header;
    Index count;
    const int* kinds;
    const Buffer* const* buffers;
};
struct Failure {
    Header header;
    const char* message;
    int code;
};
struct Api {
    Header header;
    Version version;
    const void* internal;
    void* (*make_error)(Failure*);
};
struct Call {
    Header header;
    const Api* api;
    void* context;
    int stage;
    Buffers arguments, results;
};

constexpr int metadata_extension = 1, execute_stage = 3, resource_exhausted = 8, internal_error = 13;

// The first argument, as frameworks/jax/arrays/kernels.py fills it.
struct Request {
    std::int32_t type, reduction, start, threads, id_bytes, has_empty;
    char empty[8];
};
constexpr int others = -1;

template <class Id> std::vector<Index> without_strays(const Scatter& job) {
    const Id* ids = static_cast<const Id*>(job.ids.data);
    std::vector<Index> kept(ids, ids + job.rows);
    for (Index& id : kept) id = id < job.segments ? id : -1;
    return kept;
}

void run(const Buffer* const* arguments, const Buffer& out) {
    Request request;
    std::memcpy(&request, arguments[0]->data, sizeof request);
    const Buffer& src = *arguments[2];
    Index width = src.shape[1], stride = width * size_of(Type(request.type));
    Scatter job{Type(request.type),
                out.data,
                out.shape[0],
                stride,
                src.data,
                src.shape[0],
                stride,
                width,
                {arguments[1]->data, request.id_bytes},
                Negative::drop,
                Start(request.start),
                usable_threads(request.threads)};
    if (!job.segments || !width) return;
    if (request.reduction == others) {
        std::memset(out.data, 0, job.rows * stride);
        job.segments = INT64_MAX;
        return multiply_others(job);
    }
    if (job.start != Start::fresh && arguments[3]->data != out.data)
        std::memcpy(out.data, arguments[3]->data, job.segments * stride);
    auto reduce = [&] {
        scatter(job, Reduction(request.reduction), request.has_empty ? request.empty : nullptr, Strategy::automatic);
    };
    try {
        reduce();
    } catch (BadIndex) {
        // XLA drops what is out of range.
        auto kept = request.id_bytes == 4 ? without_strays<std::int32_t>(job) : without_strays<Index>(job);
        job.ids = {kept.data(), 8};
        reduce();
    }
}

void* fail(const Call& call, const char* message, int code) {
    Failure failure{{sizeof(Failure), nullptr}, message, code};
    return call.api->make_error(&failure);
}

}  // namespace

int xla_minor_version = 1;

void* xla_handler(void* frame) {
    const Call& call = *static_cast<const Call*>(frame);
    if (const Extension* extension = call.header.extension; extension && extension->type == metadata_extension) {
        extension->metadata->version = {{sizeof(Version), nullptr}, 0, xla_minor_version};
        extension->metadata->traits = 0;
        return nullptr;
    }
    if (call.stage != execute_stage || call.arguments.count < 3 || call.results.count != 1)
        return fail(call, "samebits does not understand this XLA's calls", internal_error);
    try {
        run(call.arguments.buffers, *call.results.buffers[0]);
    } catch (const std::bad_alloc&) {
        return fail(call, "samebits ran out of memory", resource_exhausted);
    } catch (const std::exception& error) {
        return fail(call, error.what(), internal_error);
    }
    return nullptr;
}

}  // namespace samebits
