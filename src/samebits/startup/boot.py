"""Carries out the plan that a process inherits."""

import os
import traceback

from samebits.base.patches import Patches
from samebits.determinism import entropy, switch
from samebits.processes import lineage, plan


def boot() -> None:
    try:
        if inherited := plan.inherited():
            for_good = Patches()
            lineage.adopt_inherited_name()
            entropy.install(for_good)
            switch.start_with(inherited)
            if inherited.trace:
                from samebits.recording.process import Recording

                Recording(inherited, inherited.trace, for_good)
    except Exception:
        # Python would print one line and carry on, and the run would pass for a deterministic one.
        traceback.print_exc()
        os._exit(2)
