"""The rows that a process has yet to write, and how they turn into the rows of the file."""

from collections.abc import Iterable, Iterator

# Bound before a traced run hooks them.
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from samebits.trace import blocks, format, later
from samebits.trace.blocks import Block
from samebits.trace.ids import MASK
from samebits.trace.later import Digest, Later

# The rows that wait to be written, by table. Each is a plain tuple, for speed, in the order of its table's columns.
# Those under "ops" hold a stream, a position and the columns of a `Block`, and are packed as they are written.
Batches = dict[str, list[tuple[Any, ...]]]
# A table comes before those whose rows refer to it.
TABLES = ("labels", "sites", "calls", "kinds", "layouts", "streams", "ops", "steps", "parameters", "readings")

_COLUMNS = 2 + len(Block._fields)
_stream_of = itemgetter(0)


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
    for stream, group in groupby(sorted(ops, key=_stream_of), _stream_of):
        cells = list(chain.from_iterable(group))
        block = Block(*(cells[column::_COLUMNS] for column in range(2, _COLUMNS)))
        data = blocks.pack(block._replace(outputs=_stored(block.outputs), inputs=_stored(block.inputs)))
        yield stream, cells[1], len(block.kinds), data
