// Element types, and the description of one scatter.
#pragma once

#include <cstdint>

namespace samebits {

using Index = std::int64_t;

struct Half {
    std::uint16_t bits;
};
struct BFloat {
    std::uint16_t bits;
};

// The floating types come first: they index the tables of vector loops.
enum class Type { f16, bf16, f32, f64, c64, c128, boolean, i8, i16, i32, i64, u8, u16, u32, u64 };

enum class Reduction { sum, prod, min, max, overwrite };

enum class Start {
    fresh,  // the destination is uninitialized and contiguous: every row is written
    keep,   // the old value is a contribution
    reset,  // rows that are hit start from the identity, and the others keep their bits
};

enum class Negative { refuse, drop, wrap };

// Every strategy gives the same bits. Only tests and benchmarks name one.
enum class Strategy { automatic, table, buckets, groups };

struct Ids {
    const void* data;
    int bytes;  // 2, 4 or 8, signed
};

// Row r of `src` goes to row ids[r] of `dst`. A row is `width` adjacent elements; strides are in bytes.
struct Scatter {
    Type type;
    char* dst;
    Index segments, dst_stride;
    const char* src;
    Index rows, src_stride;
    Index width;
    Ids ids;
    Negative negative;
    Start start;
    int threads;
};

// Thrown before anything is written.
struct BadIndex {
    Index position;
};

}  // namespace samebits
