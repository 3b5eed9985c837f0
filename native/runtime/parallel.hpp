// Work shared among OpenMP threads.
#pragma once

#include <atomic>
#include <exception>

#include "runtime/float_mode.hpp"
#include "runtime/scalar.hpp"

namespace samebits {

void watch_for_forks();

// The threads to use when a caller asks for `wanted`, where 0 means OpenMP's own setting.
int usable_threads(int wanted);

// Tests lower this, so that small inputs are shared among threads too.
extern std::atomic<Index> work_per_thread;

// `work` counts elements read or written, roughly.
inline int threads_for(Index work, int threads) {
    return int(larger<Index>(1, smaller<Index>(threads, work / work_per_thread.load(std::memory_order_relaxed))));
}

// Where part `part` of `parts` begins when `count` things are shared evenly.
inline Index share(Index count, Index part, Index parts) { return count / parts * part + smaller(part, count % parts); }

// Calls run(task, worker) once for each task, in IEEE mode. No two running calls share a worker,
// and worker < threads. OpenMP may grant fewer threads than asked, so none waits for another.
template <class Run> void parallel(Index tasks, int threads, Run run) {
    if (threads <= 1 || tasks <= 1) {
        IeeeMode mode;
        for (Index task = 0; task < tasks; ++task) run(task, 0);
        return;
    }
    std::atomic<Index> next_task{0};
    std::atomic<int> next_worker{0};
    std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
    {
        IeeeMode mode;
        int worker = next_worker++;
        try {
            for (Index task; (task = next_task++) < tasks;) run(task, worker);
        } catch (...) {
#pragma omp critical(samebits_failure)
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

// Calls run(begin, end) on ranges that cover [0, count), where each item is `cost` of work.
template <class Run> void parallel_ranges(Index count, Index cost, int threads, Run run) {
    int parts = threads_for(count * cost, threads);
    parallel(parts, parts, [&](Index part, int) { run(share(count, part, parts), share(count, part + 1, parts)); });
}

}  // namespace samebits
