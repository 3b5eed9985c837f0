"""What an experiment may force to one behaviour. `check` asks for it, and a traced process carries it out."""

from enum import Enum


class Pin(Enum):
    """What a rerun can force to one behaviour. The values are the keys of `Plan.pins`."""

    ADDRESS = "address"
    COMPLETION = "completion"
    PIPELINE = "pipeline"
    KERNELS = "kernels"
    SYSTEM = "system"
