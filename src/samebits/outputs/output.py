"""The records of what one run gave out."""

import hashlib
import io
from dataclasses import dataclass, field
from enum import Enum
from typing import IO, NamedTuple

from samebits.trace.reader import Site

STDOUT = "stdout"
VALUE_PREFIX = "__main__."
_EMPTY = hashlib.sha256().hexdigest()


class Kind(str, Enum):
    """A way out of a run. The values are stored."""

    STDOUT = "stdout"
    FILE = "file"
    VALUE = "value"


class Bookkeeping(Enum):
    """What may differ between two runs that have the same results. Reports show the values."""

    TIME = "elapsed times"
    DATE = "dates"
    PROCESS = "process ids"
    TEMPORARY = "temporary names"
    RUN_ID = "run ids"
    ADDRESS = "addresses"
    MEMORY = "memory use"
    PROGRESS = "progress bars"
    ORDER = "the order of concurrent writers' lines"
    PACKING = "dates and packing"
    EARLIER = "what an earlier run left"
    # A saved trace does not say which kind it was.
    ANY = "bookkeeping"


@dataclass(frozen=True)
class Output:
    """One thing that left a run."""

    kind: Kind
    # "stdout", a path, "__main__.x" or "cell2.output1". A file's path starts from the working folder, if it is inside.
    name: str
    digest: str
    # The user's line that opened the file, or last assigned to the variable.
    site: Site | None = None
    # Its bytes, or the path of a file that holds them from `start` on. None if they were not kept.
    content: bytes | str | None = None
    start: int = 0
    # Whether `content` has been turned into text already.
    is_decoded: bool = False
    # The first line of a file that was appended to, which may name its columns.
    heading: str | None = None
    # Whether the run made the file, and whether several threads or processes wrote to it.
    is_new: bool = False
    is_shared: bool = False
    # False for a file that was only seen to change during the run, which another job may have written.
    is_attributed: bool = True
    # How many arrays a variable holds.
    arrays: int = 0
    # In a saved trace, which keeps no content: digests of the text without its bookkeeping.
    masked: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """Its name in a report."""
        return f"file {self.name}" if self.kind is Kind.FILE else self.name

    @property
    def is_empty_stdout(self) -> bool:
        return self.kind is Kind.STDOUT and self.digest == _EMPTY

    def open(self) -> IO[bytes]:
        assert self.content is not None
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        file = open(self.content, "rb")  # noqa: SIM115
        file.seek(self.start)
        return file


class Printed(NamedTuple):
    """Text that Python code wrote to standard output, up to the end of a line."""

    # The name of the thread, or of the pool's task.
    writer: str
    # Whether the writer takes whatever work comes next, so that its name says nothing of what it prints.
    is_pooled: bool
    site: Site | None
    text: str


@dataclass
class Circumstances:
    """What was particular to one run, by which its bookkeeping is known."""

    # The spans of time that it saw on the wall clock, in seconds. A run may be shown other times than the true ones.
    wall: list[tuple[float, float]] = field(default_factory=list)
    # The same for the clocks that count from no date.
    monotonic: list[tuple[float, float]] = field(default_factory=list)
    # In order, the times between the clock readings that the script may have subtracted.
    durations: list[float] = field(default_factory=list)
    # The ids of its processes and threads.
    pids: set[int] = field(default_factory=set)
    # The random parts of the names that `tempfile` made, and the hex digits of the ids that `uuid` made.
    temporary_names: set[str] = field(default_factory=set)
    uuids: set[str] = field(default_factory=set)


@dataclass
class Outputs:
    """All that left one run."""

    items: list[Output]
    circumstances: Circumstances = field(default_factory=Circumstances)
    printed: list[Printed] = field(default_factory=list)
    # Whether `printed` holds every byte of standard output.
    is_all_printed: bool = False
    # Whether it stops before the run did, as there was too much.
    is_printed_cut: bool = False
    # Whether the run started threads or processes of its own.
    has_workers: bool = False
    # Whether the run was ended early or failed, so that any output may stop short.
    is_partial: bool = False
    # What was left out on purpose, and what could not be seen, each as a phrase for the report.
    set_aside: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    # The outputs that could not be read. Any of them may hide a result.
    unreadable: list[str] = field(default_factory=list)

    @property
    def has_any(self) -> bool:
        """Whether anything left the run. Standard output is among the items even when it is empty."""
        return any(not item.is_empty_stdout for item in self.items)
