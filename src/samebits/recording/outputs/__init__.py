"""What a process tells of the things that leave it: what it prints, opens for writing, saves, and leaves in `__main__`.

The launcher reads standard output and the files itself. From here it learns which line and thread they came from.
"""

from samebits.recording.outputs.found_arrays import observe_all
from samebits.recording.outputs.saves import hook_saves

__all__ = ["hook_saves", "observe_all"]
