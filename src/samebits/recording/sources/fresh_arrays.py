"""The NumPy arrays that a call in the user's own line leaves partly unwritten, as a ufunc with `where=` does.

Unaided, they hold whatever was freed before, which two runs often share. So each process fills them with its own word.
"""

import os
import sys
from types import ModuleType

from samebits.base.memo import Memo
from samebits.base.patches import Patches, unpatched
from samebits.base.user_line import is_users_file
from samebits.recording.sources import _fresh_memory
from samebits.recording.sources.replay import Replay
from samebits.trace.pins import Pin

# With any 23 bits added, the word is a modest number as a float32, and so are two of it as a float64.
_HALF = 0x3F000000

stop = _fresh_memory.stop


def install(patches: Patches, replay: Replay) -> None:
    def hook_numpy(numpy: ModuleType) -> None:
        core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
        _fresh_memory.start(core._ARRAY_API, _HALF + _fraction(replay), Memo(is_users_file))
        patches.on_undo(stop)

    patches.on_import("numpy", hook_numpy)


def _fraction(replay: Replay) -> int:
    """23 bits that no rerun repeats, unless it pins what memory holds."""
    if (variant := replay.plan.pins.get(Pin.MEMORY.value)) is not None:
        return 0x353535 * variant
    return int.from_bytes(unpatched(os.urandom)(3), "little") >> 1
