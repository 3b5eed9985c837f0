#include "runtime/scratch.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "runtime/scalar.hpp"

namespace samebits {
namespace {

constexpr Index line = 64, huge_page = 2 << 20;

// Training repeats the same calls, so up to 64 MiB of large blocks wait for the next one, already
// faulted in. A spare block is its address plus its size in huge pages. There is no lock for a fork to catch.
constexpr Index least_large = 512 << 10, most_spare_pages = 32;
std::atomic<std::uintptr_t> spares[16];
std::atomic<Index> spare_pages{0}, next_eviction{0}, in_use{0}, peak{0};

Index pages_of(std::uintptr_t spare) { return spare % huge_page; }

void release(std::uintptr_t spare) {
    if (!spare) return;
    spare_pages -= pages_of(spare);
    munmap(reinterpret_cast<void*>(spare - pages_of(spare)), pages_of(spare) * huge_page);
}

void* take_large(Index pages) {
    for (auto& slot : spares) {
        std::uintptr_t spare = slot;
        if (pages_of(spare) != pages || !slot.compare_exchange_strong(spare, 0)) continue;
        spare_pages -= pages;
        return reinterpret_cast<void*>(spare - pages);
    }
    Index bytes = pages * huge_page;
    void* mapped = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    Index lead = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page;
    char* block = static_cast<char*>(mapped) + lead;
    if (lead) munmap(mapped, lead);
    munmap(block + bytes, huge_page - lead);
    prefer_huge_pages(block, bytes);
    return block;
}

void return_large(void* block, Index pages) {
    if (pages > most_spare_pages) {
        munmap(block, pages * huge_page);
        return;
    }
    auto in_turn = []() -> auto& { return spares[next_eviction++ % 16]; };
    spare_pages += pages;
    for (int tries = 0; tries < 16 && spare_pages > most_spare_pages; ++tries) release(in_turn().exchange(0));
    std::uintptr_t spare = reinterpret_cast<std::uintptr_t>(block) + pages;
    for (auto& slot : spares)
        if (std::uintptr_t none = 0; slot.compare_exchange_strong(none, spare)) return;
    release(in_turn().exchange(spare));
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
    auto address = reinterpret_cast<std::uintptr_t>(memory);
    std::uintptr_t first = (address + huge_page - 1) & -huge_page, last = (address + bytes) & -huge_page;
    if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

void* take_scratch(Index bytes) {
    void* memory = bytes < least_large ? std::aligned_alloc(line, (bytes / line + 1) * line)
                                       : take_large(ceil_div(bytes, huge_page));
    if (!memory) throw std::bad_alloc();
    if (Index now = in_use += bytes; now > peak) peak = now;
    return memory;
}

void return_scratch(void* memory, Index bytes) {
    in_use -= bytes;
    if (bytes < least_large) std::free(memory);
    else return_large(memory, ceil_div(bytes, huge_page));
}

Index take_scratch_peak() { return peak.exchange(0); }

}  // namespace samebits
