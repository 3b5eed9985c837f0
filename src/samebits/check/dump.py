"""Carries out `--dump`: replays each of two runs as far as the op where they part, and has that op saved.

A trace holds only hashes, and nobody knows during a run which op will be at fault. A replay's values count as a run's
only if the op has the same hashes of its inputs and of its results.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samebits.base.errors import UsageError
from samebits.check.cause_kinds import CauseKind
from samebits.check.result import Dump, Result
from samebits.kernels.codes import Buffer
from samebits.launch import dump_folder
from samebits.launch.runs import Launcher, Run
from samebits.processes.plan import Plan
from samebits.trace import dumps
from samebits.trace.format import OpFlag
from samebits.trace.pins import Leftovers, Pin
from samebits.trace.reader import Op, Trace

_MOST_REPLAYS = 3
_NO_OP = "nothing was saved, since no op is at fault"


class _Saved(NamedTuple):
    """What one replay saved."""

    op: Op
    file: Path
    results: Path
    # Whether it has the hashes of the run that was replayed.
    is_exact: bool


def dump(launcher: Launcher, result: Result, runs: tuple[Run, Run] | None, folder: Path) -> Dump:
    """Save the op at fault from the two runs that differ. What goes wrong is said in the dump's note."""
    divergence = result.divergence
    if divergence is None or runs is None:
        return Dump(note=_NO_OP)
    ops = [None if op is None or op.flags & OpFlag.OBSERVED else op for op in (divergence.first, divergence.second)]
    if not any(ops):
        return Dump(note=f"{_NO_OP}: the runs first differ in {divergence.op.name}")
    try:
        plans = _replay_plans(*runs, has_leftovers=result.cause.kind is CauseKind.LEFTOVER_FILE)
        a = _best_replay(launcher, runs[0], plans[0], ops[0], None)
        b = _best_replay(launcher, runs[1], plans[1], ops[1], a)
        saved = {name: one for name, one in (("a", a), ("b", b)) if one}
        files = {name + one.file.suffix: one.file for name, one in saved.items()}
        paths = dump_folder.deliver(files, folder) if files else []
    except KeyboardInterrupt:
        return Dump(note="nothing was saved, since the replays were interrupted")
    except (UsageError, OSError) as error:
        return Dump(note=f"nothing was saved: {error}")
    are_alike = a and b and a.op.name == b.op.name
    largest = _largest_difference(a.results, b.results) if a and b and are_alike else None
    notes = [_note(*side) for side in zip("ab", result.labels, ops, (a, b), strict=True)]
    is_exact = bool(saved) and all(one.is_exact for one in saved.values())
    return Dump(tuple(paths), is_exact, largest, "; ".join(filter(None, notes)))


def _replay_plans(first: Run, second: Run, has_leftovers: bool) -> list[Plan]:
    """The plans that repeat each run. The first did not find the files that the runs have left since."""
    return [
        replace(
            run.plan,
            replay=run.trace.path,
            other=other.trace.path,
            pins={Pin.FILES.value: leftovers.value} if has_leftovers else {},
            sketches=False,
            notes_sets=False,
        )
        for run, other, leftovers in ((first, second, Leftovers.ABSENT), (second, first, Leftovers.FROZEN))
    ]


def _note(name: str, label: str, op: Op | None, saved: _Saved | None) -> str | None:
    """What the user must know about one run's file, if anything."""
    if op is None:
        return f"{label} has no op at this place"
    if saved is None:
        return f"{op.name} could not be had from {label}: no replay came to it, or its tracer cannot save it"
    if saved.is_exact:
        return None
    what = "equal inputs and another result" if saved.op.inputs == op.inputs else "other inputs"
    return f"no replay repeated {label}, so {name}{saved.file.suffix} holds the op from a further run, with {what}"


def _best_replay(launcher: Launcher, run: Run, plan: Plan, op: Op | None, other: _Saved | None) -> _Saved | None:
    """Replay a run until its op repeats. Failing that, the best replay is one whose result is not the `other`'s."""
    if op is None:
        return None
    found: list[_Saved] = []
    for _ in range(_MOST_REPLAYS):
        if saved := _replay(launcher, run, plan, op):
            if saved.is_exact:
                return saved
            found.append(saved)
    return max(found, key=lambda one: other is None or one.op.outputs != other.op.outputs, default=None)


def _replay(launcher: Launcher, run: Run, plan: Plan, op: Op) -> _Saved | None:
    # In a pool, the two runs may have the op in different workers.
    key, position = run.trace.place_of(op)
    name = run.trace.streams()[key].name
    deadline = time.monotonic() + 30 + 5 * run.seconds

    def has_gone_far_enough(trace: Trace) -> bool:
        stream = trace.streams().get(key)
        if stream and stream.length > position:
            # The stream goes on only once the files are written, and the last of them appears whole.
            return stream.length > position + 1 or dumps.path_of(trace.path, stream.id, dumps.RESULTS).exists()
        return time.monotonic() > deadline

    plan = replace(plan, dump_at=(name, position))
    trace = launcher.run("saving the op at fault", plan, run.threads, run.hash_seed, has_gone_far_enough).trace
    stream = trace.streams().get(key)
    again = trace.op(stream, position)
    if stream is None or again is None or again.name != op.name:
        return None
    results, *files = (dumps.path_of(trace.path, stream.id, suffix) for suffix in (dumps.RESULTS, *dumps.SUFFIXES))
    if not results.exists():
        return None
    is_exact = (again.inputs, again.outputs) == (op.inputs, op.outputs)
    return _Saved(again, next(filter(Path.exists, files)), results, is_exact)


def _largest_difference(first: Path, second: Path) -> float | None:
    """The largest absolute difference between two ops' results, or None if their shapes differ."""
    with np.load(first) as ours, np.load(second) as theirs:
        if ours.files != theirs.files:
            return None
        found = [_largest_between(ours[name], theirs[name]) for name in ours.files]
    return None if None in found else max(filter(None, found), default=0.0)


def _largest_between(a: Buffer, b: Buffer) -> float | None:
    """Two NaNs count as equal, and a NaN as infinitely far from a number."""
    if a.shape != b.shape:
        return None
    differs = (a != b) & ((a == a) | (b == b))
    wide = np.result_type(a, b, np.float64 if a.dtype.kind in "fc" else np.longdouble)
    with np.errstate(all="ignore"):
        distances = np.abs(a[differs].astype(wide) - b[differs].astype(wide))
    return float(np.where(np.isnan(distances), np.inf, distances).max(initial=0))
