"""Reads a command for the ways in which it may start a Python process that no plan reaches."""

import os
import re
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from samebits.processes import plan

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_LONGEST_SCRIPT = 1 << 18
_PYTHON = r"(?:python|pypy)[\d.]*"
# What follows in the same simple command, up to a word that starts Python.
_THEN_PYTHON = rf"[^;&|\n]*?(?<![\w.-])(?:{_PYTHON}|torchrun|accelerate|deepspeed|pytest|[\w.-]+\.py)(?![\w/.-])"
_OPTIONS = r"(?: +-[^\scm]+(?:(?<=-[WX]) +\S+)?)*"
_WAYS = {
    "with -S": rf"{_PYTHON}\"?{_OPTIONS} +-[a-bd-ln-zBEIOPR]*S",
    "by env -i": rf"env(?: +-\S+)*? +(?:-|-v?iv?|--ignore-environment)(?= ){_THEN_PYTHON}",
    "by sudo without -E": rf"sudo(?! +(?:-\S+ +)*(?:-\w*E|--preserve-env))(?= ){_THEN_PYTHON}",
    "by srun --export without ALL": rf"srun [^;&|\n]*?--export[= ](?!\S*(?i:all)){_THEN_PYTHON}",
    "by ssh": rf"ssh(?= ){_THEN_PYTHON}",
    "in a container": rf"(?:docker|podman) +(?:run|exec)(?= ){_THEN_PYTHON}",
}
_WITHOUT_PATH_FILE = {
    "with -I or -E": rf"{_PYTHON}\"?{_OPTIONS} +-[a-bd-ln-zBOPRS]*[IE]",
    "with a PYTHONPATH of its own": r"PYTHONPATH=(?!\S*PYTHONPATH)",
}


def warn(descriptions: Sequence[str]) -> None:
    for description in descriptions:
        print(f"samebits: cannot reach {description}, which therefore runs as it is", file=sys.stderr)


def in_command(words: Sequence[str]) -> list[str]:
    """Describe each such process in a command, or in the shell script that it runs."""
    text = "\n".join(_texts(words))
    if plan.VARIABLE in text:
        # It passes the plan on by hand.
        return []
    ways = _WAYS if _has_path_file() else _WAYS | _WITHOUT_PATH_FILE
    found = (how for how, pattern in ways.items() if re.search(rf"(?<![\w.-]){pattern}", text))
    return [f"a Python process that is started {how}" for how in found]


def _has_path_file() -> bool:
    """Whether this environment has `samebits.pth`. An installation with pip's `--target` does not."""
    folders = [*site.getsitepackages(), site.USER_SITE or os.devnull]
    return any(os.path.exists(os.path.join(folder, "samebits.pth")) for folder in folders)


def _texts(words: Sequence[str]) -> Iterator[str]:
    """The command as one line, without the arguments of a Python script, and then the lines of its shell script."""
    if not words:
        return
    if re.fullmatch(_PYTHON, os.path.basename(words[0])):
        yield re.findall(f"^python{_OPTIONS}", " ".join(["python", *words[1:]]))[0]
        return
    yield " ".join(words)
    is_shell = os.path.basename(words[0]) in _SHELLS
    path = next((word for word in words[is_shell:] if not word.startswith("-")), "")
    # Reading a pipe would take the script away from the shell.
    if (is_shell or os.sep in path) and os.path.isfile(path):
        with suppress(OSError), open(path, errors="replace") as file:
            script = file.read(_LONGEST_SCRIPT)
            if is_shell or re.match(r"#!.*sh\b", script):
                yield re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ")
