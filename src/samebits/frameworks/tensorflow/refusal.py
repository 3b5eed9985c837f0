"""Refuses TensorFlow's ops in portable mode, but for those that a PyTorch script needs to write its logs."""

import re
from collections.abc import Callable

from samebits.base.patches import Patches
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.unportable import Refusal

# These write summaries, or hold and move values. They do no arithmetic that could reach a result.
_HARMLESS = re.compile(
    r"\w*Summary\w*|NoOp|Identity|Cast|Reshape|Shape|Pack|ExpandDims|Squeeze|Assert|Logical(And|Or|Not)"
    r"|VarHandleOp|(Read|Assign)VariableOp|DestroyResourceOp|Delete\w+"
)


def _hook(patches: Patches) -> None:
    internals.before_each_eager_op(patches, _meet_op)
    internals.wrap_session_run(patches, _run_session)


def _meet_op(op_type: str) -> None:
    if not _HARMLESS.fullmatch(op_type):
        REFUSAL.meet("a tf.function" if op_type.startswith("__") else op_type)


def _run_session(run: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    REFUSAL.meet("a session")
    return run(*args, **kwargs)


REFUSAL = Refusal("tensorflow", "TensorFlow", _hook)
