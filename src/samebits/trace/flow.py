"""The log that `samebits compare` keeps of a run: what flowed into the weights, step by step.

It lasts as long as one command, so it is a stream of pickles and no format that users store. Each process writes its
own: chunks of nodes, and after those of each step, the step.
"""

import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import IO, Any, NamedTuple

from samebits.base.user_line import Line

# The op of a value that no op made, such as a batch from a loader's worker or a tensor from a file.
SOURCE = "data from outside PyTorch's ops"
_SUFFIX, _CHUNK = ".flow", 20_000

# The sums of a value's elements, of their magnitudes and of their squares, in the wider run.
Moments = tuple[float, float, float]


class Sketch(NamedTuple):
    """An array's norm, and as doubles its sums in a few bins. Two sketches differ by about as much as their arrays."""

    norm: float
    sums: bytes


class Phase(IntEnum):
    FORWARD = 0
    BACKWARD = 1
    UPDATE = 2


class Origin(IntEnum):
    """What a value is made from. That of a result is the greatest among its op's inputs."""

    CONSTANTS = 0
    # Or random numbers.
    DATA = 1
    # Or from data, by the model.
    WEIGHTS = 2


class Context(NamedTuple):
    """Where an op ran. A backward op has the module and the calls of its forward op."""

    phase: Phase
    module: str | None
    calls: tuple[Line, ...]


class Input(NamedTuple):
    name: str
    # The nodes that wrote what is read.
    nodes: tuple[int, ...]
    # Its shape, strides and offset.
    view: tuple[tuple[int, ...], tuple[int, ...], int]
    needs_gradient: bool = False


class Draw(NamedTuple):
    """One use of a generator."""

    node: int
    op: str
    shape: tuple[int, ...]
    context: Context
    is_global: bool
    # The hash of the generator's state before it.
    state: int


class Node(NamedTuple):
    """One result of one op."""

    number: int
    op: str
    # Its place among the op's results.
    output: int
    context: Context
    arguments: dict[str, Any]
    inputs: tuple[Input, ...]
    shape: tuple[int, ...]
    bits: int
    moments: Moments
    origin: Origin = Origin.DATA
    # Whether it could not be computed in the wider type.
    is_narrow: bool = False
    draw: Draw | None = None

    @property
    def is_constant(self) -> bool:
        return self.origin is Origin.CONSTANTS

    @property
    def is_learned(self) -> bool:
        return self.origin is Origin.WEIGHTS


class Parameter(NamedTuple):
    """One parameter at one step."""

    name: str
    shape: tuple[int, ...]
    group: int
    # The hashes of its real bits before and after the step, and a sketch of them afterwards.
    before: int
    after: int
    weights: Sketch
    # These are of the wider run. The first is only there if the parameter is new, or was changed between steps.
    start: Sketch | None
    gradient: Sketch | None
    update: Sketch
    state: dict[str, Moments]
    start_nodes: tuple[int, ...]
    gradient_nodes: tuple[int, ...]
    update_nodes: tuple[int, ...]


class Untrained(NamedTuple):
    """A model's buffer, or a parameter that no optimizer has, in the wider run."""

    name: str
    shape: tuple[int, ...]
    moments: Moments


class Step(NamedTuple):
    optimizer: str
    groups: list[dict[str, Any]]
    parameters: list[Parameter]
    context: Context
    untrained: list[Untrained]
    draws: list[Draw]
    # For each generator outside PyTorch that was drawn from since the last step, the hash of its state.
    other_generators: dict[str, int]
    # Whether the ops were followed, which they are only on a process's main thread.
    is_followed: bool
    rank: int
    # The number that the next node gets, and the time.
    end: int
    time: float


@dataclass
class Facts:
    """What a process says about itself as it ends."""

    is_limited: bool = False
    # The frameworks other than PyTorch that it imported.
    frameworks: list[str] = field(default_factory=list)
    compiles: bool = False
    # What keeps its weights from being compared.
    obstacle: str | None = None


class Writer:
    """Appends to this process's log, which is made when there is first something to say."""

    def __init__(self, folder: str, name: str) -> None:
        self._path = os.path.join(folder, f"{name.encode().hex()[-200:]}-{os.getpid()}{_SUFFIX}")
        self._nodes: list[Node] = []

    def add(self, node: Node) -> None:
        self._nodes.append(node)
        if len(self._nodes) >= _CHUNK:
            self.write(None)

    def write(self, record: Step | Facts | None) -> None:
        nodes, self._nodes = self._nodes, []
        with open(self._path, "ab") as file:
            if nodes and not isinstance(record, Facts):
                _write(file, b"n", nodes)
            if record is not None:
                _write(file, b"s" if isinstance(record, Step) else b"f", record)


def _write(file: IO[bytes], kind: bytes, value: object) -> None:
    body = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    file.write(kind + len(body).to_bytes(8, "little") + body)


class Log:
    """One process's log. It keeps only where each step lies, and reads a step when asked."""

    def __init__(self, path: str) -> None:
        self.path, self._read_to = path, 0
        self.facts: Facts | None = None
        # For each step, where its nodes begin and where it does.
        self._places: list[tuple[int, int]] = []
        self._nodes_from = 0

    def __len__(self) -> int:
        return len(self._places)

    def refresh(self) -> None:
        """Take in what has been written whole since the last call."""
        for kind, start, end in self._records(self._read_to, os.path.getsize(self.path)):
            if kind == b"s":
                self._places.append((self._nodes_from, start))
                self._nodes_from = end
            elif kind == b"f":
                self.facts = self._load(start)
            self._read_to = end

    def step(self, number: int) -> Step:
        step: Step = self._load(self._places[number][1])
        return step

    def nodes(self, number: int) -> list[Node]:
        chunks = (start for kind, start, _ in self._records(*self._places[number]) if kind == b"n")
        return [node for start in chunks for node in self._load(start)]

    def _records(self, start: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
        with open(self.path, "rb") as file:
            while start + 9 <= stop:
                file.seek(start)
                head = file.read(9)
                if (end := start + 9 + int.from_bytes(head[1:], "little")) > stop:
                    return
                yield head[:1], start, end
                start = end

    def _load(self, start: int) -> Any:
        with open(self.path, "rb") as file:
            file.seek(start + 9)
            return pickle.load(file)


def paths_in(folder: str) -> list[str]:
    return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(_SUFFIX))


class Wish(NamedTuple):
    """What a rerun is to save: an op's inputs and results, and a parameter after a step. Steps are a process's own."""

    op: str
    op_step: int
    bits: int
    parameter: str
    step: int
    rank: int


# The files that a wish is granted with, in the run's folder.
OP_FILE, RESULT_FILE, PARAMETER_FILE = "op.pt", "result.npy", "parameter.npy"
