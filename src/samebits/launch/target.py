"""Reads from the command line what to run: a script, a notebook, a module or any command."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from samebits.base import cells, notebooks
from samebits.base.errors import UsageError

_NOTEBOOK_RUNNER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup", "notebook")


@dataclass(frozen=True)
class Target:
    """The user's program, with its arguments."""

    argv: tuple[str, ...]
    # As the user wrote it.
    text: str

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Target":
        """Read the words that follow our own options, and raise UsageError if they name nothing that can run."""
        if not words or list(words) in (["-m"], ["--"]):
            raise UsageError("nothing to run: give a script, a notebook, -m and a module, or -- and a command")
        if words[0] == "--":
            if not shutil.which(words[1]):
                why = "it is not executable" if os.sep in words[1] and os.path.exists(words[1]) else "no such command"
                raise UsageError(f"cannot run {words[1]}: {why}")
            return cls(tuple(words[1:]), shlex.join(words))
        if words[0] == "-m":
            _check_module(words[1])
        elif not os.path.exists(words[0]):
            hint = f"; to run a command, write -- before {words[0]}" if shutil.which(words[0]) else ""
            raise UsageError(f"cannot run {words[0]}: no such file{hint}")
        elif os.path.isdir(words[0]) and not os.path.exists(os.path.join(words[0], "__main__.py")):
            raise UsageError(f"cannot run {words[0]}: it is a folder with no __main__.py")
        elif cells.is_notebook(words[0]):
            _check_notebook(*words)
            return cls((sys.executable, _NOTEBOOK_RUNNER, words[0]), shlex.join(words))
        return cls((sys.executable, *words), shlex.join(words))


def _check_notebook(path: str, *arguments: str) -> None:
    """Raise UsageError unless this is a Python notebook that can be read."""
    if arguments:
        raise UsageError(f"a notebook takes no arguments, but {arguments[0]} follows {path}; put options before it")
    try:
        notebooks.read(os.path.abspath(path))
    except UsageError as error:
        raise UsageError(f"cannot run {path}: {error}") from None


def _check_module(name: str) -> None:
    """Raise UsageError if there is no such module. It is not imported, which would run the user's code here."""
    top, path = name.partition(".")[0], [os.getcwd(), *sys.path]
    if not top or not any(finder.find_spec(top, search) for finder in sys.meta_path for search in (None, path)):
        raise UsageError(f"cannot run -m {name}: no such module")
