"""The rows that a process has yet to write, and how they turn into the rows of the file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

# Bound before a traced run hooks them.
from typing import Any

from samebits.trace import blocks, format, later
from samebits.trace.blocks import Block
from samebits.trace.ids import MASK, digest_of
from samebits.trace.later import Digest, Later

# The rows that wait to be written, by table. Each is a plain tuple, for speed, in the order of its table's columns.
# Those under "ops" hold a stream, a position and the columns of a `Block`, and are packed as they are written.
Batches = dict[str, list[tuple[Any, ...]]]
# A table comes before those whose rows refer to it.
TABLES = ("labels", "sites", "calls", "kinds", "layouts", "streams", "ops", "steps", "parameters", "readings")


def settled(rows: Batches) -> Batches:
    """The same rows as they are stored: each hash as an integer, and the ops in blocks. This waits for any device."""
    later.settle()
    # The hashes are the columns `weights` of a step, and `hashes` of its parameters.
    steps = [(*row[:2], *_stored(row[2:3]), *row[3:]) for row in rows["steps"]]
    pack = format.PARAMETER_HASH.pack
    parameters = [(*row[:3], b"".join(map(pack, _stored(row[3]))), row[4]) for row in rows["parameters"]]
    others = {table: batch for table, batch in rows.items() if table != "ops"}
    return others | {"blocks": list(_blocks_of(rows["ops"])), "steps": steps, "parameters": parameters}


def _stored(digests: Iterable[Digest]) -> list[int]:
    return [(x.value if type(x) is Later else x) & MASK for x in digests]


def _blocks_of(ops: list[tuple[Any, ...]]) -> Iterator[tuple[int, int, int, bytes]]:
    """A row of `blocks` for each stream that has any of these ops."""
    by_stream = defaultdict[int, list[tuple[Any, ...]]](list)
    for op in ops:
        by_stream[op[0]].append(op)
    for stream, own in by_stream.items():
        block = Block(*list(zip(*own, strict=True))[2:])
        inputs = (_digest_of_list(x) if isinstance(x, list) else x for x in block.inputs)
        data = blocks.pack(block._replace(outputs=_stored(block.outputs), inputs=_stored(inputs)))
        yield stream, own[0][1], len(own), data


def _digest_of_list(values: list[object]) -> int:
    return digest_of(repr([x.value if type(x) is Later else x for x in values]))
