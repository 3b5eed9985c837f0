"""Keeps the clock, and what is said about installing and overwriting, out of a notebook's results."""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TextIO

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magics import execution

from samebits.base.user_line import user_line
from samebits.processes import plan
from samebits.recording.sources import timed_loops
from samebits.trace.marks import ignore

# A second run finds installed what the first one had to fetch.
_INSTALLS = re.compile(
    r"""\s*(sudo )?(\S*python\S* -m |\S*uv )?\S*(pip[\d.]*|conda|mamba|apt|apt-get)['"]? [^|;>]*\b(un)?install\b"""
)
_GIVES_COUNT = re.compile(r"\s*(?:-[rpv]\s*\S+\s+|-[tcqo]+\s+)*-[tcqo]*n")


def install(shell: InteractiveShell) -> None:
    # All that this module of IPython's prints is timings, and how many lines they take follows the clock.
    execution.print = _print_remark  # type: ignore[attr-defined]
    shell.set_hook("show_in_pager", _page)  # type: ignore[no-untyped-call]
    _wrap(shell, "line", "timeit", _timeit)
    _wrap(shell, "cell", "timeit", _timeit)
    _wrap(shell, "cell", "writefile", _with_remarks_aside)


def run_command(command: str) -> int:
    """Run a `!` line in the user's shell, and return its exit code."""
    sys.stdout.flush()
    output = _remarks() if _INSTALLS.match(command) else sys.stdout
    shell = os.environ.get("SHELL")
    if output in (sys.__stdout__, sys.__stderr__):
        return subprocess.call(command, shell=True, executable=shell, stdout=output)
    # Under `%%capture`, the stream is no file.
    done = subprocess.run(command, shell=True, executable=shell, capture_output=True, text=True, errors="replace")
    output.write(done.stdout)
    sys.stderr.write(done.stderr)
    return done.returncode


def _wrap(shell: Any, kind: str, name: str, wrapper: Callable[..., object]) -> None:
    magic = shell.find_magic(name, kind)
    # IPython reads from a magic's attributes how it is to be called.
    shell.register_magic_function(functools.wraps(magic)(functools.partial(wrapper, magic)), kind, name)


def _remarks() -> TextIO:
    """Where to print what is no result. Where outputs are compared, it is standard error, which is not."""
    inherited = plan.inherited()
    return sys.stderr if inherited and inherited.trace else sys.stdout


def _print_remark(*values: object, **options: Any) -> None:
    print(*values, **{"file": _remarks(), **options})


def _page(shell: object, data: Any, *args: object, **kwargs: object) -> None:
    """Print what Jupyter shows beside the notebook: help, and the profile of `%prun`."""
    _print_remark(data["text/plain"] if isinstance(data, dict) else data)


def _with_remarks_aside(magic: Callable[..., object], *args: object) -> object:
    with redirect_stdout(_remarks()):
        return magic(*args)


def _timeit(magic: Callable[..., object], line: str, *args: object, **kwargs: object) -> object:
    """Time one loop a repeat, unless `-n` is given. IPython would choose the number of loops by the clock."""
    if _GIVES_COUNT.match(line):
        return magic(line, *args, **kwargs)
    if timed_loops.runs_more(user_line()):
        # Only what the further loops leave behind is a difference.
        with ignore():
            magic(f"-n 1 {line}", *args, **kwargs)
    return magic(f"-n 1 {line}", *args, **kwargs)
