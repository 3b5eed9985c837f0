// A memory handler for NumPy (NEP 49) that fills the arrays which the user's own lines allocate. It is a module of its
// own, since loading `_native` this early would start OpenMP before the script has set its variables.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace nb = nanobind;

namespace {

// Version 1 of NumPy's `PyDataMem_Handler`, and where its C API has the functions that set and get one.
struct Handler {
    char name[127];
    std::uint8_t version;
    void* context;
    void* (*allocate)(void* context, std::size_t bytes);
    void *allocate_zeros, *reallocate, *release;
};
constexpr int set_handler = 304, get_handler = 305;

// Small blocks are always filled, and others while the budget lasts. glibc takes larger ones from the system, as zeros.
constexpr std::size_t small_bytes = 64 << 10, most_bytes = 32 << 20;
std::size_t budget = 256 << 20;

Handler theirs, ours;
std::uint32_t word;
// Says of a file's name whether it is the user's. Null while nothing is to be filled.
PyObject* users_files;

bool is_users_line() {
    PyFrameObject* frame = PyEval_GetFrame();
    if (!frame) return false;
    static PyObject* attribute = PyUnicode_InternFromString("co_filename");
    nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    nb::object file = nb::steal(PyObject_GetAttr(code.ptr(), attribute));
    nb::object answer = nb::steal(file ? PyObject_GetItem(users_files, file.ptr()) : nullptr);
    if (!answer) PyErr_WriteUnraisable(nullptr);
    return answer.ptr() == Py_True;
}

void* allocate(void* context, std::size_t bytes) {
    void* block = theirs.allocate(context, bytes);
    // The stable ABI cannot say whether this thread holds the GIL, so nanobind is asked.
    if (!block || !NB_CALL(gil_check)() || !users_files || PyErr_Occurred()) return block;
    if (bytes > std::clamp(budget, small_bytes, most_bytes) || !is_users_line()) return block;
    if (bytes > small_bytes) budget -= std::min(budget, bytes);
    std::fill_n(static_cast<std::uint32_t*>(block), bytes / 4, word);
    std::fill_n(static_cast<char*>(block) + bytes / 4 * 4, bytes % 4, char(word));
    return block;
}

void start(nb::capsule numpy_api, std::uint32_t fill, nb::handle files) {
    word = fill;
    nb::handle(std::exchange(users_files, files.inc_ref().ptr())).dec_ref();
    if (ours.allocate) return;
    void** api = static_cast<void**>(numpy_api.data());
    // The reference is kept for good, since arrays may use its context until the process ends.
    nb::handle current = reinterpret_cast<PyObject* (*)()>(api[get_handler])();
    if (!current) throw nb::python_error();
    ours = theirs = *static_cast<Handler*>(nb::borrow<nb::capsule>(current).data());
    ours.version = 1;
    ours.allocate = allocate;
    nb::capsule handler(&ours, "mem_handler");
    if (!nb::steal(reinterpret_cast<PyObject* (*)(PyObject*)>(api[set_handler])(handler.ptr())))
        throw nb::python_error();
}

}  // namespace

NB_MODULE(_fresh_memory, m) {
    nb::set_leak_warnings(false);
    m.def("start", start);
    m.def("stop", [] { Py_CLEAR(users_files); });
}
