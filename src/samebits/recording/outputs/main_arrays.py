"""Adds the arrays in `__main__` to a saved trace as ops, so that it can be compared with a trace of release 0.1."""

import sys

from samebits.base.source_code import parsed
from samebits.base.user_line import main_file
from samebits.recording.outputs import durations, source_lines
from samebits.recording.outputs.found_arrays import is_numpy, observe_all
from samebits.recording.sources import uninitialized
from samebits.trace.stream import Stream


def observe_main(stream: Stream, numpy_too: bool) -> None:
    """Add the arrays that the script's variables hold to the stream, each at the last line that assigned to it."""
    if "numpy" not in sys.modules:
        return
    from samebits.arrays.nested import ArraySearch

    file, search = main_file() or "", ArraySearch()
    script = parsed(file)
    lines = source_lines.assignment_lines(script)
    ignored, timings = source_lines.ignored_names(script), durations.duration_names(script)
    variables = list(vars(sys.modules["__main__"]).items())
    # A search finds each array once. The ignored variables go first, so that no other name brings their arrays back.
    for name, value in sorted(variables, key=lambda variable: variable[0] not in ignored):
        if name.startswith("__"):
            continue
        found = list(search.arrays(value, f"__main__.{name}"))
        if name in ignored:
            continue
        line = (file, lines[name]) if name in lines else None
        for path, array in found:
            if not is_numpy(array):
                observe_all(stream, [(path, array)], line, is_result=False)
            elif numpy_too and name not in timings:
                observe_all(stream, [(path, uninitialized.without_poison(array))], line, is_result=False)
