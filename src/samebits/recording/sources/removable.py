"""Stand-ins that are taken out again before a compiler reads the script.

Dynamo knows some functions by identity, such as those of the global generators, and would compile other code for a
stand-in.
"""

import sys
from types import ModuleType

from samebits.base.patches import Patches, Wrapper
from samebits.base.stand_ins import StandIn

# By `id`, since a stand-in equals its original.
_stand_ins: dict[int, StandIn] = {}


def stand_in(patches: Patches, module: ModuleType, name: str, wrapper: Wrapper) -> None:
    """Do as `patches.stand_in` does, until `remove_all` is called."""
    patches.stand_in(module, name, wrapper)
    replacement = getattr(module, name)
    _stand_ins[id(replacement)] = replacement


def remove_all() -> None:
    """Put back the originals in every module, including those that imported a stand-in by name."""
    if not _stand_ins:
        return
    for module in list(sys.modules.values()):
        if type(module) is ModuleType:
            for name, value in list(vars(module).items()):
                if id(value) in _stand_ins:
                    setattr(module, name, value.__wrapped__)
    _stand_ins.clear()
