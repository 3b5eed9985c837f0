"""Uniform numbers by Philox. A number depends on its key, stream and position, and not on who computes it."""

import triton.language as tl
from torch import Tensor

from samebits.kernels.triton.launch import INTERPRETED, Kernel, blocks

# A line is 16 counters, which give 64 numbers.
_LINES = 512 if INTERPRETED else 16


def fill_uniform(out: Tensor, key: int, stream: int, first: int) -> None:
    """Fill a contiguous float32 tensor with a stream's numbers from `first` on."""
    if count := out.numel():
        lines = blocks(first % 64 + count, 64)
        signed = (key + 2**63) % 2**64 - 2**63
        draw_uniform.run(blocks(lines, _LINES), [out, signed, stream, first, count, _LINES])


@Kernel
def draw_uniform(
    out: tl.tensor, key: tl.int64, stream: tl.int64, first: tl.int64, count: tl.int64, LINES: tl.constexpr
) -> None:
    """Each number is written by the one program that has its line."""
    start = tl.cast(first, tl.int64)
    line = start // 64 + tl.program_id(0).to(tl.int64) * LINES + tl.arange(0, LINES)[:, None]
    lane = tl.arange(0, 16)[None, :]
    counter, at = line * 16 + lane, line * 64 + lane - start
    low, high = counter.to(tl.uint32), (counter >> 32).to(tl.uint32)
    zero = (counter * 0).to(tl.uint32)
    words = tl.philox(tl.cast(key, tl.int64), low, high, zero + tl.cast(stream, tl.uint32), zero, 10)
    for word in tl.static_range(4):
        place = at + 16 * word
        tl.store(out + place, (words[word] >> 8).to(tl.float32) * 2.0**-24, mask=(place >= 0) & (place < count))
