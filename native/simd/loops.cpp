#include "simd/loops.hpp"

#include <atomic>

namespace samebits {
namespace {

std::atomic<const Loops*> chosen{nullptr};

}  // namespace

int supported_loops(const Loops* found[3]) {
    int count = 0;
    found[count++] = &loops_baseline;
#ifdef HAS_LOOPS_avx2
    // Every CPU with AVX2 has F16C, which not every compiler can ask about.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found[count++] = &loops_avx2;
#endif
#ifdef HAS_LOOPS_avx512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        found[count++] = &loops_avx512;
#endif
    return count;
}

void use_loops(const Loops& set) { chosen = &set; }

const Loops& loops() {
    if (!chosen) {
        const Loops* found[3];
        chosen = found[supported_loops(found) - 1];
    }
    return *chosen;
}

}  // namespace samebits
