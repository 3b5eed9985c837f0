"""Carries out the plan that a process inherits."""

import os
import traceback

from samebits.base.patches import Patches
from samebits.determinism import entropy, switch
from samebits.processes import lineage, plan


def boot() -> None:
    """Seed and record this process, as far as its plan asks. If that fails, end the process with status 2."""
    try:
        if inherited := plan.inherited():
            # These patches last as long as the process.
            patches = Patches()
            lineage.adopt_inherited_name()
            entropy.install(patches)
            switch.start_with(inherited)
            if inherited.trace:
                from samebits.recording import process

                process.record(inherited, inherited.trace, patches)
    except Exception:
        # Python would print one line and carry on, and the run would pass for a deterministic one.
        traceback.print_exc()
        os._exit(2)
