// Runs a factorization on each matrix of a batch. The checks only keep its caller's mistakes from corrupting memory.
#include "bindings/factor.hpp"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "dense/factor.hpp"
#include "runtime/parallel.hpp"
#include "simd/loops.hpp"

namespace samebits::factor {

namespace nb = nanobind;

namespace {

// An address, the bytes of an element, a shape and strides.
using Described = std::tuple<std::uintptr_t, Index, std::vector<Index>, std::vector<Index>>;
// About as many multiplications take as long as `threads_for` reckons for one element.
constexpr Index products_per_element = 32;

void require(bool condition, const char* what) {
    if (!condition) throw std::invalid_argument(std::string("a factorization needs ") + what);
}

const Routine& routine_named(std::string_view name) {
    const Routine* routine = routines_baseline;
#ifdef SAMEBITS_X86_LOOPS
    if (&loops() != &loops_baseline) routine = routines_avx2;
#endif
    while (routine->name && name != routine->name) ++routine;
    require(routine->name, "a known name");
    return *routine;
}

// The operands of every call. The first one's leading axes are the batch, to which those of the others broadcast.
class Batch {
public:
    Batch(const Routine& routine, const std::vector<Described>& operands) : operands_(operands.size()) {
        require(operands_ && operands_ <= most_operands, "one to four operands");
        require(operands_ == most_operands || !routine.operands[operands_], "more operands");
        const auto& leading = std::get<2>(operands[0]);
        require(leading.size() >= 2, "matrices");
        shape_.assign(leading.begin(), leading.end() - 2);
        const Index rows = leading.end()[-2];
        std::fill(std::begin(sizes_), std::end(sizes_), -1);
        sizes_[int('1')] = 1, sizes_[int('<')] = smaller(rows, leading.back());
        for (std::size_t i = 0; i < operands_; ++i) add(i, routine.operands[i], operands[i], std::get<1>(operands[0]));
        require(sizes_[int('?')] <= 0 || sizes_[int('?')] == rows, "all of the vectors or none");
    }

    Index count() const {
        Index total = 1;
        for (Index size : shape_) total *= size;
        return total;
    }

    const Operand& leading() const { return first_[0]; }

    void select(Index matrix, Call& call) const {
        std::copy(first_, first_ + operands_, call.operands);
        for (std::size_t axis = shape_.size(); axis-- > 0;) {
            const Index position = axis ? matrix % shape_[axis] : matrix;
            if (axis) matrix /= shape_[axis];
            for (std::size_t i = 0; i < operands_; ++i) call.operands[i].data += position * steps_[i][axis];
        }
    }

private:
    void add(std::size_t i, const char* form, const Described& operand, Index real_bytes) {
        const auto& [address, bytes, shape, strides] = operand;
        require(form, "fewer operands");
        require((bytes == 4 || bytes == 8) && bytes == (form[2] == 'i' ? 4 : real_bytes), "elements of one type");
        const std::size_t own_axes = (form[0] != '1') + (form[1] != '1'), axes = shape.size() - own_axes;
        require(shape.size() >= own_axes && axes <= shape_.size() && strides.size() == shape.size(), "other ranks");
        Operand& x = first_[i] = {reinterpret_cast<char*>(address), 1, 1, 1, 0};
        if (own_axes > 0) x.rows = shape[axes], x.down = x.rows > 1 ? strides[axes] : 1;
        if (own_axes > 1) x.columns = shape.back(), x.across = strides.back();
        require(form[2] == 's' || x.down == 1 || !x.columns || !count(), "matrices that are stored by columns");
        require(has_size(form[0], x.rows) && has_size(form[1], x.columns), "sizes that agree");
        steps_[i].assign(shape_.size(), 0);
        for (std::size_t axis = 0, at = shape_.size() - axes; axis < axes; ++axis, ++at) {
            require(shape[axis] == 1 || shape[axis] == shape_[at], "batches that broadcast");
            if (shape[axis] > 1) steps_[i][at] = strides[axis] * bytes;
        }
    }

    bool has_size(char name, Index size) {
        Index& known = sizes_[int(name)];
        if (known < 0) known = size;
        return known == size;
    }

    std::size_t operands_;
    std::vector<Index> shape_, steps_[most_operands];
    Operand first_[most_operands];
    Index sizes_[128];
};

bool run(std::string_view name, const std::vector<Described>& operands, bool first_option, bool second_option,
         std::uintptr_t codes_address, int wanted_threads) {
    const Routine& routine = routine_named(name);
    const Batch batch(routine, operands);
    const auto kernel = routine.run[std::get<1>(operands[0]) == 8];
    auto* codes = reinterpret_cast<std::int32_t*>(codes_address);
    const Index count = batch.count(), rows = batch.leading().rows, elements = rows * batch.leading().columns;
    const int threads = usable_threads(wanted_threads);
    // Either each thread has matrices of its own, or they all share each matrix.
    const bool shares_matrices = count < threads;
    std::atomic<bool> has_failed{false};
    auto run_range = [&](Index begin, Index end) {
        Call call{{}, {first_option, second_option}, shares_matrices ? threads : 1};
        for (Index matrix = begin; matrix < end; ++matrix) {
            batch.select(matrix, call);
            const int code = elements ? kernel(call) : 0;
            if (codes) codes[matrix] = code;
            if (code) has_failed = true;
        }
    };
    const Index cost = elements * (4 + rows / products_per_element);
    auto run_all = [&] { parallel_ranges(count, cost, shares_matrices ? 1 : threads, run_range); };
    // Taking the GIL back can cost a whole switch interval, which a tiny call should not risk.
    if (count * cost < 1 << 16) {
        run_all();
    } else {
        nb::gil_scoped_release release;
        run_all();
    }
    return has_failed;
}

template <class T> T wide_sum(Type type, const T* terms, Index count) {
    Scatter job{};
    job.type = type, job.start = Start::fresh;
    job.src = reinterpret_cast<const char*>(terms), job.src_stride = sizeof(T);
    T sum;
    sum_one_element(job, nullptr, 0, count, 0, reinterpret_cast<char*>(&sum));
    return sum;
}

}  // namespace

float sum_of_many(const float* terms, Index count) { return wide_sum(Type::f32, terms, count); }
double sum_of_many(const double* terms, Index count) { return wide_sum(Type::f64, terms, count); }

void share_tasks(Index tasks, Index products, int threads, void (*run)(const void*, Index), const void* context) {
    parallel(tasks, threads_for(products / products_per_element, threads),
             [&](Index task, int) { run(context, task); });
}

void bind(nb::module_ module) { module.def("run", run); }

}  // namespace samebits::factor
