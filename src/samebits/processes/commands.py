"""Hooks that pass a name and the plan to each program that `subprocess` or `os.system` runs."""

import os
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_users
from samebits.processes import lineage, plan, ranks, unreached
from samebits.processes.lineage import ChildKind, Identity

_Word = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# How many of `Popen`'s parameters stand between `args` and `env`.
_PARAMETERS_BEFORE_ENV = 9


def install(patches: Patches) -> None:
    patches.stand_in(os, "system", _system)
    patches.on_import("subprocess", lambda module: patches.wrap(module.Popen, "__init__", _popen))


def _system(system: Callable[[str], int], command: str) -> int:
    command = os.fsdecode(command)
    variables = lineage.variables_for(Identity(lineage.next_name("shell")), os.environ, command)
    exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
    _announce(["sh", "-c", command])
    return system(exports + command)


def _popen(
    initialize: Callable[..., None], popen: object, /, args: _Word | Iterable[_Word], *rest: object, **options: Any
) -> None:
    """Add our variables to the child's environment, unless that was given by position."""
    if len(rest) <= _PARAMETERS_BEFORE_ENV:
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        environment = dict(os.environ if options.get("env") is None else options["env"])
        program = os.path.basename(os.fsdecode(args[0])) if isinstance(args, list) and args else "shell"
        child = Identity(_name_program(program, environment.get("RANK")))
        words = list(map(os.fsdecode, args if isinstance(args, list) else [args]))
        options["env"] = environment | lineage.variables_for(child, environment, " ".join(words))
        _announce(["sh", "-c", *words] if options.get("shell") else words)
    initialize(popen, args, *rest, **options)


def _announce(words: list[str]) -> None:
    """Tell `on_start` of a command, and the user of one of theirs that would not be seeded."""
    lineage.announce_start(ChildKind.COMMAND, words)
    if plan.for_children and plan.for_children.seed is not None:
        caller = caller_outside("subprocess", "os")
        if caller and is_users(caller):
            unreached.warn(unreached.in_command(words))


def _name_program(program: str, rank: str | None) -> str:
    name = lineage.next_name("python" if program.startswith("python") else "program")
    if rank in (None, os.environ.get("RANK")):
        return name
    # A launcher's first child is another rank on each machine, and must get other seeds.
    return f"{ranks.name_without_rank(name.rpartition('/')[0])}/rank#{rank}"
