"""Carries out the plan that a process inherits."""

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from samebits.base import shadows
from samebits.base.patches import Patches
from samebits.determinism import entropy, listings, ray_ranks, switch
from samebits.frameworks import too_old
from samebits.processes import lineage, plan

_HASHES_VARY = "samebits: Python ignores PYTHONHASHSEED under -I and -E, so the order of a set of strings may vary"

_has_booted = False


def boot() -> None:
    """Seed and record this process, as far as its plan asks. If that fails, end the process with status 2.

    Only the first call counts. Each installation of samebits on the path makes one.
    """
    global _has_booted
    if _has_booted:
        return
    _has_booted = True
    try:
        with shadows.ASIDE:
            if inherited := plan.inherited():
                _carry_out(inherited)
        shadows.look_in(_script_folders())
    except Exception:
        # Python would print one line and carry on, and the run would pass for a deterministic one.
        with shadows.ASIDE:
            traceback.print_exc()
        os._exit(2)


def _carry_out(inherited: plan.Plan) -> None:
    # These patches last as long as the process.
    patches = Patches()
    lineage.adopt_inherited_name()
    # A command ends with the one sentence. A pool would take a worker's exit for a crash, and start another.
    too_old.install(patches, SystemExit if lineage.process_name() == "main" else RuntimeError)
    entropy.install(patches)
    switch.start_with(inherited)
    patches.on_import("multiprocessing.spawn", lambda module: patches.wrap(module, "prepare", _prepare_spawned))
    if inherited.seed is not None:
        ray_ranks.install(patches)
        if sys.flags.ignore_environment and lineage.process_name() == "main":
            print(_HASHES_VARY, file=sys.stderr)
    if inherited.trace:
        from samebits.recording import process

        folder = os.path.basename(os.path.dirname(inherited.trace))
        listings.hidden.update((folder, os.fsencode(folder)))
        process.record(inherited, inherited.trace, patches)
    if inherited.flow:
        from samebits.recording import flow

        flow.Recording(inherited, inherited.flow).install(patches)


def _script_folders() -> list[str]:
    """What Python will put first on its path, once it has finished starting."""
    script = sys.argv[0] if sys.argv else ""
    if script not in ("", "-", "-c", "-m") and os.path.isdir(script):
        return [script]
    if sys.flags.isolated or getattr(sys.flags, "safe_path", False):
        return []
    return [os.curdir if script in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(script))]


def _prepare_spawned(prepare: Callable[[dict[str, Any]], None], data: dict[str, Any]) -> None:
    """A spawned child learns its parent's path only here, just before it imports the script."""
    shadows.look_in(data.get("sys_path", ()))
    prepare(data)
