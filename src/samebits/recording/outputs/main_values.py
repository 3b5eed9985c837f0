"""The values that a script leaves in `__main__` when it ends."""

import sys
from collections.abc import Iterator

from samebits.base.source_code import parsed
from samebits.base.user_line import is_users_file, main_file
from samebits.outputs.notes import Note, NoteWriter
from samebits.outputs.output import VALUE_PREFIX
from samebits.outputs.values import ValueWriter
from samebits.recording.outputs import durations, loader_state, source_lines, unordered_loops
from samebits.recording.outputs.found_arrays import ArrayReader
from samebits.trace import loading
from samebits.trace.recorder import Recorder

# A launcher's own variables are no results.
_LAUNCHERS = ("torch.distributed", "accelerate", "deepspeed", "pytest", "unittest", "joblib", "multiprocessing", "pip")


def note_main(recorder: Recorder, notes: NoteWriter) -> None:
    """Write each of the script's variables as text, with the last line that assigned to it."""
    file, main = main_file() or "", sys.modules["__main__"]
    module = getattr(vars(main).get("__spec__"), "name", "")
    if module.startswith(_LAUNCHERS) or (file and not module and not is_users_file(file)):
        return
    script = parsed(file)
    lines, timings = source_lines.assignment_lines(script), durations.duration_names(script)
    ignored = source_lines.ignored_names(script)
    reasons = dict.fromkeys(unordered_loops.temporaries(script, vars(main)), "from a loop that has no fixed order")
    reasons |= dict.fromkeys(source_lines.existence_tests(script), "which says whether a file was there")
    reasons |= dict.fromkeys(loader_state.private_names(script), "which only a dataset reads")
    # Beside a training loop, a NumPy array that is all NaN is a log that was never filled.
    writer = ValueWriter(ArrayReader(recorder, wants_finite=not recorder.trains))
    writer.leave_out(value for name, value in _variables() if name in ignored)
    writer.leave_out(list(loading.copied.values()))
    for name, value in _variables():
        if name in ignored:
            continue
        text = writer.text_of(value, VALUE_PREFIX + name + (" (time)" if name in timings else ""))
        if text and name in reasons:
            notes.add(Note.SET_ASIDE, f"{VALUE_PREFIX}{name}, {reasons[name]}")
        elif text:
            line = (file, lines[name]) if name in lines else None
            notes.add(Note.VALUE, recorder.name, sys.orig_argv, recorder.started, name, line, text)
    recorder.unseen.update(f"{path}, which cannot be read" for path in writer.unreadable[:5])
    if writer.gave_up:
        recorder.unseen.add("some of what __main__ holds, which is too deep or too much to search")


def _variables() -> Iterator[tuple[str, object]]:
    """The script's own variables, without the constants that it imported."""
    imported = source_lines.imported_names(parsed(main_file() or ""))
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if not name.startswith("__") and not (name in imported and _is_librarys(imported[name])):
            yield name, value


def _is_librarys(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not (isinstance(file, str) and is_users_file(file))
