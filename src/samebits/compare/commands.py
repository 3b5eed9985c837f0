"""Carries out `compare`, from its two targets or traces to a result."""

import os
import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from samebits.base.errors import UsageError
from samebits.compare import live
from samebits.compare.result import Comparison
from samebits.compare.runs import Runner
from samebits.compare.traces import compare_traces
from samebits.launch.plans import Options, new_hash_seed, new_plan
from samebits.launch.runs import Launcher
from samebits.launch.target import Target
from samebits.trace.format import Detail
from samebits.trace.reader import Trace

_SQLITE = b"SQLite format 3\0"
# A target, or the path of a saved trace.
Subject = Target | str


def subject_named(text: str) -> Subject:
    """Read A or B. A target is split as a shell would split it, but no shell ever sees it."""
    if _is_trace(text):
        return text
    try:
        words = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot split {text!r} into words: {str(error).lower()}") from None
    return words[0] if len(words) == 1 and _is_trace(words[0]) else Target.parse(words)


def _is_trace(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def compare(
    first: Subject, second: Subject, options: Options, dump: Path | None, progress: Callable[[str], None]
) -> Comparison:
    result = None
    if isinstance(first, Target) and isinstance(second, Target):
        with Runner(options, progress) as runner:
            result = live.compare(runner, first, second, dump, progress)
    if result is None:
        result = _compare_by_traces([first, second], options, progress)
        if dump and result.change:
            result.warnings.append("nothing was dumped: that takes two targets that train with PyTorch")
    a, b = (x.text if isinstance(x, Target) else x for x in (first, second))
    return replace(result, labels=(a, b), folder=result.folder or os.getcwd())


def _compare_by_traces(subjects: list[Subject], options: Options, progress: Callable[[str], None]) -> Comparison:
    with ExitStack() as opened:
        saved = {x: opened.enter_context(closing(Trace(x))) for x in subjects if isinstance(x, str)}
        for trace in saved.values():
            trace.verify()
        if any(trace.detail is Detail.STEPS for trace in saved.values()):
            options = replace(options, detail=Detail.STEPS)
        traces, outputs = [], []
        for label, subject in zip("AB", subjects, strict=True):
            if isinstance(subject, Target):
                launcher = opened.enter_context(Launcher(subject, progress))
                run = launcher.run(
                    label, replace(new_plan(options, 0), sketches=True), options.threads, new_hash_seed()
                )
                traces.append(run.trace)
                outputs += [run.last_output()] if run.trace.about.get("status") else []
            else:
                traces.append(saved[subject])
        result = compare_traces(*traces)
    if result.reason:
        return replace(result, output=result.output or "".join(outputs[:1]))
    for label, subject in zip("AB", subjects, strict=True) if result.change else ():
        if isinstance(subject, Target) and result.change:
            steps = min(filter(None, (result.change.step + 1, options.steps)))
            if why := live.why_it_varies(label, subject, replace(options, steps=steps, detail=Detail.OPS), progress):
                return live.inconclusive(why)
    return result
