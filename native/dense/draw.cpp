// Uniform numbers. Each depends on its position alone, so any thread may make any of them.
#include <algorithm>

#include "dense/dense.hpp"
#include "runtime/parallel.hpp"

namespace samebits::dense {

void draw(std::uint64_t key, std::uint32_t stream, Index first, Index count, float* to, int threads) {
    parallel(threads, threads, [&](Index part, int) {
        Index at = first + share(count, part, threads), end = first + share(count, part + 1, threads);
        while (at < end) {
            Index groups = at % 64 ? 0 : (end - at) / 64, done = groups ? 64 * groups : smaller(64 - at % 64, end - at);
            float group[64];
            dense_loops().draw(key, stream, at / 64, groups ? groups : 1, groups ? to + (at - first) : group);
            if (!groups) std::copy_n(group + at % 64, done, to + (at - first));
            at += done;
        }
    });
}

}  // namespace samebits::dense
