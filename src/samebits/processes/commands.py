"""Hooks that pass a name and the plan to each program that `subprocess` or `os.system` runs."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from samebits.base.patches import Patches
from samebits.processes import lineage
from samebits.processes.lineage import ChildKind, Identity

_Word = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# How many of `Popen`'s parameters stand between `args` and `env`.
_PARAMETERS_BEFORE_ENV = 9


def install(patches: Patches) -> None:
    patches.stand_in(os, "system", _system)
    patches.on_import("subprocess", lambda module: patches.wrap(module.Popen, "__init__", _popen))


def _system(system: Callable[[str], int], command: str) -> int:
    import shlex

    variables = lineage.variables_for(Identity(lineage.next_name("shell")), os.environ)
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
    return system(exports + os.fsdecode(command))


def _popen(
    initialize: Callable[..., None], popen: object, /, args: _Word | Iterable[_Word], *rest: object, **options: Any
) -> None:
    """Add our variables to the child's environment, unless that was given by position."""
    if len(rest) <= _PARAMETERS_BEFORE_ENV:
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        environment = dict(os.environ if options.get("env") is None else options["env"])
        program = os.path.basename(os.fsdecode(args[0])) if isinstance(args, list) and args else "shell"
        child = Identity(_name_program(program, environment.get("RANK")))
        options["env"] = environment | lineage.variables_for(child, environment)
        lineage.announce_start(ChildKind.COMMAND, args)
    initialize(popen, args, *rest, **options)


def _name_program(program: str, rank: str | None) -> str:
    name = lineage.next_name("python" if program.startswith("python") else "program")
    if rank in (None, os.environ.get("RANK")):
        return name
    # A launcher's first child is another rank on each machine, and must get other seeds.
    return f"{name.rpartition('/')[0]}/rank#{rank}"
