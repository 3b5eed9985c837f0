#include "runtime/parallel.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstring>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace samebits {
namespace {

// GNU OpenMP's pool does not survive a fork, and a child that uses it hangs.
std::atomic<bool> forked{false};

// This module may first be loaded in the child, after PyTorch used the pool in the parent.
// Linux marks a process that forked and did not exec.
bool born_of_a_fork() {
    constexpr unsigned forked_without_exec = 0x40;
    char line[512] = "";
    if (std::FILE* stat = std::fopen("/proc/self/stat", "r")) {
        line[std::fread(line, 1, sizeof line - 1, stat)] = 0;
        std::fclose(stat);
    }
    const char* after_name = std::strrchr(line, ')');
    unsigned flags = 0;
    if (after_name) std::sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags);
    return flags & forked_without_exec;
}

}  // namespace

std::atomic<Index> work_per_thread{32768};

void watch_for_forks() {
    forked = born_of_a_fork();
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

int usable_threads([[maybe_unused]] int wanted) {
#ifdef _OPENMP
    if (!forked) return wanted > 0 ? wanted : omp_get_max_threads();
#endif
    return 1;
}

}  // namespace samebits
