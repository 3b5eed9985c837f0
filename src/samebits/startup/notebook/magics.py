"""Adapts IPython's magics, so that timings and remarks on installing or overwriting are not taken for results."""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, TextIO

from IPython.core.magics import execution

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.processes import plan
from samebits.recording.sources import timed_loops
from samebits.trace.marks import ignore

# A second run finds installed what the first one had to fetch.
_INSTALLS = re.compile(
    r"""(?x) \s* (sudo\ )? (\S*python\S*\ -m\ | \S*uv\ )? (\S*/)? (pip[\d.]*|conda|(micro)?mamba|apt|apt-get) ['"]?
        (\ +-\S+)* \ + (install|uninstall|update) \b"""
)
_GIVES_COUNT = re.compile(r"\s*(?:-[rpv]\s*\S+\s+|-[tcqo]+\s+)*-[tcqo]*n")


def install(shell: Any) -> None:
    # All that this module of IPython's prints is timings, and how many lines they take follows the clock.
    execution.print = _print_remark  # type: ignore[attr-defined]
    shell.set_hook("show_in_pager", _page)
    _wrap(shell, "line", "timeit", _timeit)
    _wrap(shell, "cell", "timeit", _timeit)
    _wrap(shell, "cell", "writefile", _with_remarks_aside)
    Patches().wrap(execution.ExecutionMagics, "_run_with_profiler", _profile)
    # Jupyter's kernel has these besides IPython's own.
    shell.extension_manager.load_extension("storemagic")
    for name in ("autosave", "clear"):
        shell.register_magic_function(lambda line: None, "line", name)


def run_command(command: str) -> int:
    """Run a `!` line in the user's shell, and return its exit code."""
    sys.stdout.flush()
    only_installs = all(map(_INSTALLS.match, re.split(r"&&|\|\||[;\n]", command.strip())))
    output = _remarks() if only_installs else sys.stdout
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


def _profile(run: Callable[..., object], magics: Any, code: str, *args: object, **kwargs: object) -> object:
    """Compile the code of `%prun` as other magics do, so that its lines are the notebook's."""
    compiler = magics.shell.compile
    return run(magics, compiler(compiler.ast_parse(code), "<string>", "exec"), *args, **kwargs)


def _timeit(magic: Callable[..., object], line: str, *args: object, **kwargs: object) -> object:
    """Time one loop a repeat, unless `-n` is given. IPython would choose the number of loops by the clock."""
    if _GIVES_COUNT.match(line):
        return magic(line, *args, **kwargs)
    if timed_loops.runs_more(user_line()):
        # Only what the further loops leave behind is a difference.
        with ignore(), redirect_stdout(StringIO()):
            magic(f"-n 1 {line}", *args, **kwargs)
    return magic(f"-n 1 {line}", *args, **kwargs)
