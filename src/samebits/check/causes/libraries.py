"""The causes inside a library that has no op trace: `native-order`, `library-call`, and its threads and its memory."""

import ast
import re

from samebits.base.source_code import parsed
from samebits.base.user_line import source_of
from samebits.check.cause_kinds import CauseKind
from samebits.check.experiments import Experiments
from samebits.check.first_line import FirstLine
from samebits.check.result import Cause
from samebits.trace.pins import THREAD_ARGUMENTS, Pin
from samebits.trace.reader import Site

_ASKS_FOR_THREADS = re.compile(rf"""\b({"|".join(THREAD_ARGUMENTS)}|parallel)\b['"]?\s*[=:]""")
_ORDER_ADVICE = {
    "polars": "Pass maintain_order=True, or sort what the call returns.",
    "pyarrow": "Pass use_threads=False, or sort what the call returns.",
    "duckdb": "Add an ORDER BY to the query.",
}


def native_order(experiments: Experiments) -> Cause | None:
    """A library's call had equal inputs, and gave the same items in another order."""
    if not (call := _call_at_fault(experiments)) or not call.is_reordered:
        return None
    sentence = f"With equal inputs, {call.library} gave the same items in another order."
    return Cause(CauseKind.NATIVE_ORDER, call.site, sentence, _ORDER_ADVICE.get(call.library or ""))


def threads_inside(experiments: Experiments) -> Cause | None:
    """A library's call had equal inputs, and repeats only when every pool has one thread."""
    if not (call := _call_at_fault(experiments)) or not experiments.is_cured_by(Pin.SERIAL):
        return None
    sentence = f"The threads of {call.library} combine their results as they finish: on one thread, the call repeats."
    advice = "Make this call on one thread, as n_jobs=1 does, or use the library's deterministic mode if it has one."
    return Cause(CauseKind.THREAD_RACE, _line_asking_for_threads(call.site), sentence, advice)


def uninitialized_result(experiments: Experiments) -> Cause | None:
    """A library's call had equal inputs, and its result follows what fresh memory is filled with."""
    if not (call := _call_at_fault(experiments)):
        return None
    filled = experiments.rerun(pin=Pin.MEMORY).far
    if experiments.rerun(pin=Pin.MEMORY).far != filled or experiments.rerun(pin=Pin.MEMORY, variant=1).far == filled:
        return None
    advice = "Pass out= an array of zeros along with where=." if "where=" in call.site.text else None
    sentence = f"The result of this call to {call.library} holds memory that was never written."
    return Cause(CauseKind.UNINITIALIZED_MEMORY, call.site, sentence, advice)


def library_call(experiments: Experiments) -> Cause | None:
    """A library's call had equal inputs, and no earlier rule has said why its results differ."""
    if not (call := _call_at_fault(experiments)):
        return None
    return Cause(CauseKind.LIBRARY_CALL, call.site, f"With equal inputs, {call.library} gave different results.")


def _call_at_fault(experiments: Experiments) -> FirstLine | None:
    """The first line that differs, if the difference must have begun inside the library that it calls."""
    line = experiments.first_line()
    # In a worker, another may have changed the inputs during the call.
    is_in_worker = line is not None and experiments.is_in_pool_or_thread(line.writer)
    return line if line and line.library and line.has_equal_inputs and not is_in_worker else None


def _line_asking_for_threads(call: Site) -> Site:
    """The nearest line at or above a call that sets a number of threads, or else the call's own."""
    with_code = {getattr(node, "lineno", call.line) for node in ast.walk(parsed(call.file))}
    for number in sorted((number for number in with_code if number <= call.line), reverse=True):
        if _ASKS_FOR_THREADS.search(text := source_of(call.file, number).partition("#")[0]):
            return Site(call.file, number, text.strip()[:500])
    return call
