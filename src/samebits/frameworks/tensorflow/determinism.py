"""Fills in `protocols.Determinism` for TensorFlow: its own switch and our kernels go on and off together."""

import os
import sys
from collections.abc import Mapping

from samebits.base.patches import Patches
from samebits.base.settings import Settings
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.refusal import REFUSAL

_SWITCH = "TF_DETERMINISTIC_OPS"

# TensorFlow's only switches for the exceptions of its GPU kernels, with the ops that each lets through.
_EXCEPTIONS = {
    "SEGMENT_REDUCTION_OP": [
        f"{order}segment_{how}" for order in ("", "unsorted_") for how in ("sum", "mean", "prod", "sqrt_n")
    ],
    "SPARSE_SOFTMAX_XENT_WITH_LOGITS_OP": ["sparse_softmax_cross_entropy_with_logits"],
    "SOFTMAX_XENT_WITH_LOGITS_OP": ["softmax_cross_entropy_with_logits"],
    "DEPTHWISE_CONV": [
        *(f"depthwise_conv2d{form}" for form in ("", "_native", "_backprop_filter", "_native_backprop_filter")),
        *("depthwise_conv1d", "separable_conv1d", "separable_conv2d"),
    ],
}
# The switches above that the present settings have set.
_exception_switches = Patches()


def install(patches: Patches, environment: Mapping[str, str]) -> list[str]:
    version = sys.modules["tensorflow"].__version__
    patches.on_undo(_exception_switches.undo)
    patches.on_undo(lambda: REFUSAL.follow(False))
    unavailable = []
    try:
        internals.restore_op_determinism_on_undo(patches, _is_on_for_the_user(environment))
    except (ImportError, AttributeError):
        unavailable.append("TensorFlow's op determinism cannot be turned off again")
    try:
        from samebits.frameworks.tensorflow.overrides import routing

        missed = ", ".join(routing.install(patches))
    except (ImportError, AttributeError) as error:
        missed = f"any op ({error})"
    if missed:
        unavailable.append(f"TensorFlow {version} keeps its own deterministic kernels for {missed}")
    return unavailable


def _is_on_for_the_user(environment: Mapping[str, str]) -> bool:
    """Say whether TensorFlow's op determinism would be on without us."""
    # TensorFlow reads the variable the first time that it is asked, and must not take ours for the user's.
    asking = Patches()
    asking.variable(_SWITCH, environment.get(_SWITCH, "0"))
    try:
        return internals.is_op_determinism_enabled()
    finally:
        asking.undo()


def apply(settings: Settings) -> None:
    sys.modules["tensorflow"].config.experimental.enable_op_determinism()
    REFUSAL.follow(settings.portable)
    _exception_switches.undo()
    for kind, ops in _EXCEPTIONS.items():
        name = f"TF_DISABLE_{kind}_DETERMINISM_EXCEPTIONS"
        if (settings.on_nondeterministic == "warn" or settings.allows(*ops)) and name not in os.environ:
            _exception_switches.variable(name, "1")


def too_late(new_variables: set[str]) -> list[str]:
    try:
        has_run = internals.has_runtime_started()
    except (ImportError, AttributeError):
        has_run = True
    return ["tf.functions that were traced, and datasets that were started, before this call"] if has_run else []
