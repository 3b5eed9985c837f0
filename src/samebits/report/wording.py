"""The sentences that every view of a result shares."""

import os
from typing import NamedTuple

from samebits.check.result import Divergence, Result
from samebits.trace.format import OpFlag
from samebits.trace.reader import Op, Site

_RUN = "`samebits run` or samebits.enable_determinism(seed)."
_ADVICE = {
    "unseeded-rng": f"Give the generator a fixed seed before its first use. Or use {_RUN}",
    "hash-order": "Sort the set, and use hashlib in place of hash(). Or use `samebits run`, which fixes the hash seed.",
    "file-order": f"Sort the listing. Or use {_RUN}",
    "address-order": "Keep the objects in a list or a dict, not a set.",
    "completion-order": "Take results in the order of submission, as DataLoader(in_order=True) and Executor.map do.",
    "thread-race": "Give each thread its own generator and its own data, and combine their results in a fixed order.",
    "clock-or-pid": "Use a fixed seed or a count of steps. If the value is only logged, use samebits.ignore().",
    "uninitialized-memory": "Initialize the memory, with zeros or an nn.init function.",
    "racy-kernel": f"Use {_RUN}",
    "duplicate-indices": f"Make the indices unique, or accumulate. To let the last write win, use {_RUN}",
    "thread-count": "Use one thread count everywhere, with `samebits run --threads N` or torch.set_num_threads(N).",
    "unknown": "Call samebits.watch(name, value) on what leads to this line, and check again.",
}
# For causes that `--fix` usually cures, when it has not.
_ADVICE_WHEN_FIXED = {
    "unseeded-rng": "Give the generator a fixed seed. samebits leaves os.urandom, secrets and uuid4 random.",
    "racy-kernel": "samebits has no exact kernel for this op. Try --threads 1, or replace the op.",
    "duplicate-indices": "Make the indices unique, or accumulate.",
}
_VARIED = {"threads": "another thread count", "file-order": "another order of directory listings"}


class Row(NamedTuple):
    """One run at the first difference."""

    label: str
    op: str
    shape: str
    inputs: str
    result: str
    threads: str
    line: str


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def short_path(result: Result, file: str) -> str:
    """Relative to the folder that the target ran in, if it is inside."""
    return (
        file.removeprefix(result.folder.rstrip(os.sep) + os.sep).removeprefix(f".{os.sep}") if result.folder else file
    )


def place(result: Result, site: Site) -> str:
    return f"{short_path(result, site.file)}:{site.line}"


def headline(result: Result) -> str:
    if result.divergence is None:
        steps = f" and {count(result.steps_compared, 'step')}" if result.steps_compared else ""
        varied = (
            f", also with {' and with '.join(_VARIED[factor] for factor in result.varied)}" if result.varied else ""
        )
        return result.reason or f"{result.runs} runs agree on {count(result.ops_compared, 'op')}{steps}{varied}"
    divergence = result.divergence
    where = f" on rank {divergence.rank}" if divergence.rank is not None else ""
    where = f" in what rank {divergence.rank} received" if where and divergence.was_received else where
    where = where or (f" in {divergence.stream.removeprefix('main/')}" if divergence.stream != "main" else "")
    return f"at step {divergence.op.step}{where}, after {count(result.ops_compared, 'equal op')}"


def what_differs(divergence: Divergence) -> str:
    a, b = divergence.first, divergence.second
    if a is None or b is None:
        return f"only one run goes on to {divergence.op.name}"
    if a.name != b.name:
        return "the runs take different paths"
    return f"{a.name}, in the backward pass of this line" if a.flags & OpFlag.BACKWARD else a.name


def variation(result: Result) -> str | None:
    if result.differs_with is None:
        return None
    return f"This is not a rerun difference: reruns agree, and only a run with {_VARIED[result.differs_with]} does not."


def advice(result: Result) -> str:
    name = result.cause.name
    if result.divergence and result.divergence.was_received:
        return "Put each run's traces from all machines in a folder, and diff the two folders."
    if "Dataset." in result.cause.evidence:
        return f"Use stateless random ops in parallel stages, and keep their order. Or use {_RUN}"
    return (_ADVICE_WHEN_FIXED.get(name) if result.fixed else None) or _ADVICE[name]


def aligned_rows(result: Result, divergence: Divergence) -> list[Row]:
    def row(label: str, op: Op | None) -> Row:
        if op is None:
            return Row(label, "(ended)", "", "", "", "", "")
        inputs, threads = ("", "") if op.flags & OpFlag.OBSERVED else (f"{op.inputs:016x}"[-8:], str(op.threads or ""))
        line = place(result, op.site) if op.site else ""
        return Row(label, op.name, op.shape, inputs, f"{op.outputs:016x}"[-8:], threads, line)

    return [row(result.labels[0], divergence.first), row(result.labels[1], divergence.second)]


def shown_columns(rows: list[Row]) -> list[str]:
    """Fields that are equal in both runs are left out, but for the few that say what the op was given and gave."""
    always = ("label", "shape", "inputs", "result")
    values = {name: {getattr(row, name) for row in rows} for name in Row._fields}
    return [name for name, seen in values.items() if any(seen) and (name in always or len(seen) > 1)]


def weights(result: Result) -> str | None:
    if not result.weights:
        return None
    last, parted = result.weights[-1], next((point for point in result.weights if point.differs), None)
    if parted is None:
        return f"equal after every step, to step {last.step}"
    if not last.differs:
        return f"differ after step {parted.step}, but are equal again after step {last.step}"
    by = f" by about {last.distance:.1e} of their norm" if last.distance else ""
    return (
        f"differ from step {parted.step} on, and after step {last.step}{by}"
        if by
        else f"differ from step {parted.step} on"
    )
