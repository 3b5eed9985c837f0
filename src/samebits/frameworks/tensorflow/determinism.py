"""TensorFlow's own switch, and our kernels, turned on and off together."""

import os
import re
import sys
from collections.abc import Mapping

from samebits.base.patches import Patches
from samebits.base.settings import Settings

_OLDEST = 2, 8
_SWITCH = "TF_DETERMINISTIC_OPS"

# TensorFlow's only switches for the exceptions of its GPU kernels, with the ops that each lets through.
_EXCEPTIONS = {
    "SEGMENT_REDUCTION_OP": [
        f"{order}segment_{how}" for order in ("", "unsorted_") for how in ("sum", "mean", "prod", "sqrt_n")
    ],
    "SPARSE_SOFTMAX_XENT_WITH_LOGITS_OP": ["sparse_softmax_cross_entropy_with_logits"],
    "SOFTMAX_XENT_WITH_LOGITS_OP": ["softmax_cross_entropy_with_logits"],
}
_switches = Patches()


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    """`environment` is the user's own. Returns what this version cannot be given."""
    tf = sys.modules["tensorflow"]
    if tuple(map(int, re.findall(r"\d+", tf.__version__)[:2])) < _OLDEST:
        raise RuntimeError(f"samebits needs TensorFlow 2.8 or later, but this is {tf.__version__}")
    patches.on_undo(_switches.undo)
    try:
        from tensorflow.python.framework import config

        # TensorFlow reads the variable the first time that it is asked, and must not take ours for the user's.
        asking = Patches()
        asking.variable(_SWITCH, environment.get(_SWITCH, "0"))
        was_on = config.is_op_determinism_enabled()
        asking.undo()
        patches.on_undo(config.enable_op_determinism if was_on else config.disable_op_determinism)
        lost = []
    except (ImportError, AttributeError):
        lost = ["TensorFlow's op determinism cannot be turned off again"]
    try:
        from samebits.frameworks.tensorflow.overrides import routing

        missed = ", ".join(routing.install(patches))
    except (ImportError, AttributeError) as error:
        missed = f"any op ({error})"
    return lost + [f"TensorFlow {tf.__version__} keeps its own deterministic kernels for {missed}"] * bool(missed)


def apply(settings: Settings) -> None:
    sys.modules["tensorflow"].config.experimental.enable_op_determinism()
    _switches.undo()
    for kind, ops in _EXCEPTIONS.items():
        name = f"TF_DISABLE_{kind}_DETERMINISM_EXCEPTIONS"
        if (settings.on_nondeterministic == "warn" or settings.allows(*ops)) and name not in os.environ:
            _switches.variable(name, "1")


def too_late(new_variables: set[str]) -> list[str]:
    try:
        from tensorflow.python.eager import context

        has_run = context.context()._initialized
    except (ImportError, AttributeError):
        has_run = True
    return ["tf.functions that were traced, and datasets that were started, before this call"] * has_run
