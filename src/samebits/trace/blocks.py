"""A block of one stream's ops as it is stored: six columns of little-endian 64-bit integers, deflated together."""

import operator
import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple


class Block(NamedTuple):
    """Ops that follow one another in a stream, by column."""

    # Ids in the tables `kinds` and `labels`.
    kinds: Sequence[int]
    shapes: Sequence[int]
    # The hashes of each op's results and of its inputs.
    outputs: Sequence[int]
    inputs: Sequence[int]
    steps: Sequence[int]
    times: Sequence[int]


def pack(block: Block) -> bytes:
    """The stored form of a block, in which each time but the first is the gap since the one before."""
    gaps = [block.times[0], *map(operator.sub, block.times[1:], block.times)]
    column = struct.Struct(f"<{len(gaps)}q")
    return zlib.compress(b"".join([column.pack(*values) for values in block._replace(times=gaps)]), 1)


def unpack(data: bytes, count: int) -> Block:
    """Read a block of `count` ops, or raise ValueError."""
    try:
        block = Block(*struct.iter_unpack(f"<{count}q", zlib.decompress(data)))
    except (zlib.error, struct.error, TypeError):
        raise ValueError("a block of its ops cannot be read") from None
    return block._replace(times=list(accumulate(block.times)))
