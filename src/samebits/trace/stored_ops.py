"""Reads a trace's ops a few thousand at a time, from the blocks of format 2 or from the rows of format 1."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

from samebits.base.memo import Memo
from samebits.trace import blocks
from samebits.trace.blocks import Block

_OPS_AT_A_TIME = 4096
_BLOCKS_IN_MEMORY = 8
_KIND = "op, site, origin, flags, threads"

# It runs one SQL statement with its arguments, and returns all the rows.
Query = Callable[..., list[Any]]


class Kind(NamedTuple):
    """What an op shares with its repeats in other steps. The name and the sites are ids."""

    op: int
    site: int | None
    origin: int | None
    flags: int
    threads: int


class Row(NamedTuple):
    """One op as it is stored."""

    position: int
    kind: Kind
    shape: int
    outputs: int
    inputs: int
    step: int
    time: int


class StoredOps(ABC):
    """The ops of every stream of a trace. A stream is given by its id."""

    # By the ids in a block.
    kind_of: Mapping[int, Kind]

    @abstractmethod
    def length(self, stream: int) -> int:
        """How many ops a stream has."""

    @abstractmethod
    def kinds(self) -> list[Kind]:
        """Each kind of which there is an op."""

    @abstractmethod
    def _read(self, stream: int, start: int, stop: int) -> Block:
        """At least one op from `start` on, and none from `stop` on."""

    def blocks(self, stream: int, start: int, stop: int) -> Iterator[Block]:
        """Yield the ops from `start` to before `stop`, which must all exist."""
        while start < stop:
            yield (block := self._read(stream, start, stop))
            start += len(block.kinds)

    def rows(self, stream: int, start: int, stop: int) -> Iterator[Row]:
        """Yield the same ops one by one."""
        columns = (row for block in self.blocks(stream, start, stop) for row in zip(*block, strict=True))
        return (Row(at, self.kind_of[kind], *rest) for at, (kind, *rest) in enumerate(columns, start))


class OpRows(StoredOps):
    """Format 1, whose table `ops` has a row for each."""

    def __init__(self, query: Query, damaged: Callable[[object], Exception]) -> None:
        self._query, self._damaged = query, damaged
        self.kind_of: dict[int, Kind] = {}
        self._ids = Memo[tuple[Any, ...], int](self._new_id)

    def length(self, stream: int) -> int:
        return self._query("SELECT max(position) + 1 FROM ops WHERE stream = ?", stream)[0][0] or 0

    def kinds(self) -> list[Kind]:
        return [Kind(*row) for row in self._query(f"SELECT DISTINCT {_KIND} FROM ops")]

    def _read(self, stream: int, start: int, stop: int) -> Block:
        sql = f"SELECT {_KIND}, shape, outputs, inputs, step, time FROM ops WHERE stream = ? AND position >= ?"
        rows = self._query(f"{sql} ORDER BY position LIMIT ?", stream, start, min(stop - start, _OPS_AT_A_TIME))
        if not rows:
            raise self._damaged("some of its ops are missing")
        return Block([self._ids[row[:5]] for row in rows], *zip(*(row[5:] for row in rows), strict=True))

    def _new_id(self, columns: tuple[Any, ...]) -> int:
        self.kind_of[number := len(self.kind_of)] = Kind(*columns)
        return number


class OpBlocks(StoredOps):
    """Format 2, whose table `blocks` has a row for up to a few thousand."""

    def __init__(self, query: Query, damaged: Callable[[object], Exception], table: str = "blocks") -> None:
        self._query, self._damaged, self._table = query, damaged, table
        self.kind_of = Memo[int, Kind](self._read_kind)
        self._block_at = functools.lru_cache(_BLOCKS_IN_MEMORY)(self._unpack)

    def length(self, stream: int) -> int:
        sql = f"SELECT position + count FROM {self._table} WHERE stream = ? ORDER BY position DESC LIMIT 1"
        return next((end for (end,) in self._query(sql, stream)), 0)

    def kinds(self) -> list[Kind]:
        return [Kind(*row) for row in self._query(f"SELECT {_KIND} FROM kinds")]

    def _read(self, stream: int, start: int, stop: int) -> Block:
        sql = f"SELECT max(position) FROM {self._table} WHERE stream = ? AND position <= ?"
        ((first,),) = self._query(sql, stream, start)
        if first is None or start - first >= len((block := self._block_at(stream, first)).kinds):
            raise self._damaged("some of its ops are missing")
        return Block(*(column[start - first : stop - first] for column in block))

    def _unpack(self, stream: int, position: int) -> Block:
        sql = f"SELECT data, count FROM {self._table} WHERE stream = ? AND position = ?"
        try:
            return blocks.unpack(*self._query(sql, stream, position)[0])
        except ValueError as error:
            raise self._damaged(error) from None

    def _read_kind(self, id: int) -> Kind:
        if not (rows := self._query(f"SELECT {_KIND} FROM kinds WHERE id = ?", id)):
            raise self._damaged("some of its kinds are missing")
        return Kind(*rows[0])


class ChosenOps(OpBlocks):
    """The ops of some kinds alone, numbered anew in a temporary table. The trace's file is not changed."""

    def __init__(
        self,
        query: Query,
        damaged: Callable[[object], Exception],
        source: StoredOps,
        is_chosen: Callable[[Kind], bool],
    ) -> None:
        super().__init__(query, damaged, "temp.chosen")
        self.kind_of = source.kind_of
        self._kinds = list(filter(is_chosen, source.kinds()))
        query("CREATE TABLE temp.chosen (stream, position, count, data, PRIMARY KEY (stream, position))")
        chosen_ids = Memo[int, bool](lambda id: is_chosen(source.kind_of[id]))
        for (stream,) in query("SELECT id FROM streams"):
            position = 0
            for block in source.blocks(stream, 0, source.length(stream)):
                if count := sum(mask := [chosen_ids[id] for id in block.kinds]):
                    data = blocks.pack(Block(*(list(compress(column, mask)) for column in block)))
                    query("INSERT INTO temp.chosen VALUES (?, ?, ?, ?)", stream, position, count, data)
                    position += count

    def kinds(self) -> list[Kind]:
        return self._kinds
