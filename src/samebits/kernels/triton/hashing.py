"""The trace hash of native/hash/hash.hpp, computed where the tensor is."""

import torch
import triton.language as tl
from torch import Tensor

from samebits.kernels.triton import launch
from samebits.kernels.triton.launch import Kernel, blocks, inlined
from samebits.kernels.triton.slots import span


def add_hash(totals: Tensor, at: int, tensor: Tensor) -> None:
    """Add the hash of a contiguous tensor that is not empty to `totals[at]`. The host does not wait."""
    data = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
    size, words = len(data), 4 * launch.TILE
    arguments = {"data": data.clone() if data.data_ptr() % 8 else data, "size": size, "totals": totals, "at": at}
    hash_words(blocks(size // 8 + 2, words), arguments, WORDS=words)


@inlined
def _mixed(x: tl.tensor) -> tl.tensor:
    """Scramble a word by SplitMix64's finalizer."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


@Kernel
def hash_words(data: tl.tensor, size: tl.int64, totals: tl.tensor, at: tl.int64, WORDS: tl.constexpr) -> None:
    """Add each word's mix to `totals[at]`. Programs meet only in an atomic sum of integers, which minds no order."""
    word, length = span(WORDS), tl.cast(size, tl.int64)
    whole, last = length // 8, (length + 7) // 8
    byte = tl.arange(0, 8)
    rest = tl.load(data + 8 * whole + byte, mask=8 * whole + byte < length, other=0).to(tl.int64)
    x = tl.load(data.to(tl.pointer_type(tl.int64)) + word, mask=word < whole, other=0)
    x = tl.where(word == last, length, tl.where(word == whole, tl.sum(rest << (8 * byte)), x))
    mixed = _mixed(x.to(tl.uint64) + (word + 1).to(tl.uint64) * 0x9E3779B97F4A7C15).to(tl.int64)
    tl.atomic_add(totals + at, tl.sum(tl.where(word <= last, mixed, 0)), sem="relaxed")
