// The entries of a table whose rounding could not be proved, which are reduced again one by one.
#pragma once

#include <mutex>
#include <vector>

#include "scatter/stream.hpp"

namespace samebits {

// As sum_one_element.
using OneElement = void (*)(const Scatter&, const Index* order, Index begin, Index end, Index column, char* out);

// For a table of `count` slots from `first` on. Entries are numbered row-major from that slot.
class Unsure {
public:
    Unsure(const Scatter& job, const Slots& slots, Index first, Index count)
        : job_(job), slots_(slots), first_(first), count_(count) {}

    char* address(Index entry) const {
        return job_.dst + slots_.segment(first_ + entry / job_.width) * job_.dst_stride +
               entry % job_.width * size_of(job_.type);
    }

    // Notes the entries `base + found[i]`. Threads may do so at once.
    void note(Index base, const int* found, int count);

    // Writes the noted entries that any row is for, from the rows that filled the table.
    void finish(const Stream&, int threads, OneElement);

private:
    const Scatter& job_;
    const Slots& slots_;
    Index first_, count_;
    std::vector<Index> entries_;
    std::mutex lock_;
};

}  // namespace samebits
