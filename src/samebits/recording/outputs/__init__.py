"""What a run is judged by besides its ops: the arrays that it saves or leaves in `__main__`.

NumPy has no hook for its ops, so these are all that a trace shows of a script that uses NumPy alone.
"""

from samebits.recording.outputs.found_arrays import observe_all
from samebits.recording.outputs.leftovers import observe_main
from samebits.recording.outputs.saves import hook_saves

__all__ = ["hook_saves", "observe_all", "observe_main"]
