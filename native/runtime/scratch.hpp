// Uninitialized working memory, counted so that benchmarks can report its peak.
#pragma once

#include <utility>

#include "runtime/types.hpp"

namespace samebits {

// Faulting in a large fresh buffer 4 KiB at a time costs more than summing into it.
void prefer_huge_pages(void* memory, Index bytes);

// Whole cache lines, so that threads share none. Throws std::bad_alloc.
void* take_scratch(Index bytes);
void return_scratch(void* memory, Index bytes);

// The most bytes in use at once since the last call.
Index take_scratch_peak();

template <class T> class Scratch {
public:
    Scratch() = default;
    explicit Scratch(Index count) : bytes_(count * Index(sizeof(T))), data_(static_cast<T*>(take_scratch(bytes_))) {}
    Scratch(Scratch&& other) noexcept { *this = std::move(other); }
    Scratch& operator=(Scratch&& other) noexcept {
        std::swap(bytes_, other.bytes_);
        std::swap(data_, other.data_);
        return *this;
    }
    ~Scratch() {
        if (data_) return_scratch(data_, bytes_);
    }

    T* data() const { return data_; }
    T& operator[](Index i) const { return data_[i]; }
    explicit operator bool() const { return data_; }

private:
    Index bytes_ = 0;
    T* data_ = nullptr;
};

}  // namespace samebits
