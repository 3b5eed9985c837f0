"""Lets a GPU's generator draw what a CPU's would from the same seed.

Its state is a seed and an offset. Here the offset is four times the count of words that a CPU generator has given.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Generator

from samebits.frameworks.torch import internals

# PyTorch takes only multiples of this as an offset. The Mersenne Twister makes so many words at a time.
_UNIT, _BLOCK = 4, 624
_MOST_KEPT, _MOST_AT_ONCE = 256, 1 << 20
_draw = internals.cpu_kernel_of("aten::random_")
# The CPU states that recent seeds and counts stand for. Any other is found by drawing again.
_states: dict[tuple[int, int], torch.Tensor] = {}
_lock = threading.RLock()


def _skip(generator: Generator, words: int) -> Generator:
    for first in range(0, words, _MOST_AT_ONCE):
        _draw(internals.empty_on_cpu((min(words - first, _MOST_AT_ONCE),), (1,), torch.int32), generator=generator)
    return generator


def _words_between(start: torch.Tensor, end: torch.Tensor) -> int:
    follower = Generator().set_state(start)
    words = (internals.place_in_twister(end) - internals.place_in_twister(start)) % _BLOCK
    _skip(follower, words)
    while not torch.equal(follower.get_state(), end):
        _skip(follower, _BLOCK)
        words += _BLOCK
    return words


@contextmanager
def on_cpu(generator: Any) -> Iterator[Generator]:
    """The CPU generator that a device's stands for. What it gives in the block is added to the other's offset."""
    with _lock:
        seed, words = generator.initial_seed(), generator.get_offset() // _UNIT
        twin = Generator().manual_seed(seed)
        twin = twin.set_state(_states[seed, words]) if (seed, words) in _states else _skip(twin, words)
        start = twin.get_state()
        yield twin
        words += _words_between(start, end := twin.get_state())
        if len(_states) >= _MOST_KEPT:
            del _states[next(iter(_states))]
        _states[seed, words] = end
        generator.set_offset(words * _UNIT)
