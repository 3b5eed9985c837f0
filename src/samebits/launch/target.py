"""What to run: a script, a module or any command."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from samebits.base.errors import UsageError
from samebits.base.threads import variables_for
from samebits.processes import lineage
from samebits.processes.plan import Plan


@dataclass(frozen=True)
class Target:
    argv: tuple[str, ...]
    # As the user wrote it.
    text: str

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Target":
        if not words or list(words) in (["-m"], ["--"]):
            raise UsageError("nothing to run: give a script, -m and a module, or -- and a command")
        if words[0] == "--":
            if not shutil.which(words[1]):
                raise UsageError(f"cannot run {words[1]}: no such command")
            return cls(tuple(words[1:]), shlex.join(words))
        if words[0] == "-m":
            _check_module(words[1])
        elif not os.path.exists(words[0]):
            hint = f"; to run a command, write -- before {words[0]}" if shutil.which(words[0]) else ""
            raise UsageError(f"cannot run {words[0]}: no such file{hint}")
        elif os.path.isdir(words[0]) and not os.path.exists(os.path.join(words[0], "__main__.py")):
            raise UsageError(f"cannot run {words[0]}: it is a folder with no __main__.py")
        return cls((sys.executable, *words), shlex.join(words))


def _check_module(name: str) -> None:
    """Looks without importing, which would run the user's code here."""
    top, path = name.partition(".")[0], [os.getcwd(), *sys.path]
    if not top or not any(finder.find_spec(top, search) for finder in sys.meta_path for search in (None, path)):
        raise UsageError(f"cannot run -m {name}: no such module")


def environment_for(plan: Plan, threads: int | None, hash_seed: int | None = None) -> dict[str, str]:
    """`hash_seed` stands in for the one that Python would draw, and so gives way to the user's and to the plan's."""
    environment = {**os.environ, **plan.variables(os.environ), lineage.NAME_VARIABLE: "main"}
    if threads is not None:
        environment.update(variables_for(threads))
    if hash_seed is not None and environment.get("PYTHONHASHSEED", "") in ("", "random"):
        environment["PYTHONHASHSEED"] = str(hash_seed)
    return environment
