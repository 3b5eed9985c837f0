"""The ops that ran with a framework's own kernel in portable mode, because the user's settings let them through.

A run that only warns of them ends with one list. The first process that asks for the list prints it, and its children
append their ops to a file for it.
"""

import atexit
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

HOW_TO_LIST = "To list every such op in one run, use on_nondeterministic='warn' or --on-nondeterministic warn."

# Each such op of this process, with the user's line. Records hold this very list, so that they stay up to date.
ops: list[str] = []
# Likewise the ops of a GPU that ran on the CPU. They are portable, and only slow.
on_cpu: list[str] = []

# The file for the children's ops, which the first of them creates, and the id of the process that will read it.
_file: str | None = None
_reader: int | None = None


def note(op: str, line: str) -> None:
    """Remember that `op` was let through at `line`, which is given as "file:number"."""
    if (text := f"{op} at {line}") not in ops:
        ops.append(text)
        if _file and _reader != os.getpid():
            _append(_file, text)


def note_on_cpu(op: str, line: str) -> None:
    if (text := f"{op} at {line}") not in on_cpu:
        on_cpu.append(text)


def report_to(file: str | None) -> None:
    """Send this process's ops to the ancestor that has named this file."""
    global _file
    _file = file


def list_at_exit() -> str:
    """See to it that the run ends with the list, and return the file that children are to report to."""
    global _file, _reader
    if _file is None:
        # `tempfile` would draw from a generator, and `check` knows files with this prefix to be no results.
        folder = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
        _file, _reader = os.path.join(folder, f"samebits-{os.urandom(12).hex()}"), os.getpid()
        atexit.register(_print_list, _file)
    return _file


def summary(texts: Iterable[str]) -> str:
    """Each op with its lines, and how to let just these through."""
    lines: dict[str, set[tuple[str, int]]] = {}
    for text in texts:
        op, _, line = text.partition(" at ")
        file, _, number = line.rpartition(":")
        lines.setdefault(op, set()).add((file, int(number)) if number.isdecimal() else (line, 0))
    names = sorted(lines)
    rows = [
        f"  {op}: {', '.join(f'{file}:{number}' if number else file for file, number in sorted(lines[op]))}"
        for op in names
    ]
    flags = " ".join(f"--allow {op}" for op in names)
    return "\n".join(
        [
            "samebits: these ops were not portable, so another machine may give other bits:",
            *rows,
            f"To let just these through, pass allow={names} or {flags}",
        ]
    )


def _append(file: str, text: str) -> None:
    # A worker may be killed, and runs no exit hooks, so it writes at once. Appending keeps its line whole.
    with suppress(OSError):
        descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with open(descriptor, "w") as stream:
            stream.write(json.dumps(text) + "\n")


def _print_list(file: str) -> None:
    if _reader != os.getpid():
        return
    texts = list(ops)
    with suppress(OSError, ValueError), open(file) as stream:
        os.remove(file)
        texts.extend(map(json.loads, stream))
    if texts and sys.stderr:
        print(summary(texts), file=sys.stderr)
