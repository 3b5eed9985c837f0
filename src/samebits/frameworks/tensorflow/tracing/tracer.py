"""Fills in `protocols.Tracer` for TensorFlow."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

import numpy as np
import tensorflow as tf

from samebits.base.patches import Patches
from samebits.base.user_line import Line, user_line
from samebits.frameworks import unportable
from samebits.frameworks.protocols import SourceWatcher
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.tracing import eager_ops, pipelines, variables
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained, hash_array
from samebits.trace.marks import ignore, ignoring
from samebits.trace.pins import Pin
from samebits.trace.stream import Stream, current

internals.check_for_tracing()

_Results = TypeVar("_Results")

is_per_thread = True


def install(patches: Patches) -> list[str]:
    internals.wrap_op_gradients(patches, eager_ops.at_forward_line)
    internals.enable_callbacks_on_slow_path(patches)
    variables.install(patches)
    # A graph may run its Python functions on the calling thread or on another, by chance.
    internals.wrap_py_funcs(patches, ignoring)
    internals.redirect_summaries(patches, ignoring)
    internals.wrap_session_run(patches, _run_session)
    return []


def install_for_ops(patches: Patches) -> None:
    """Do nothing, since the hook that sees the ops is needed to see the steps of compiled calls too."""


def tracing_thread(stream: Stream) -> AbstractContextManager[None]:
    return internals.op_callback(eager_ops.on_op)


def is_in_use() -> bool:
    return internals.has_runtime_started()


def sees_calls() -> bool:
    """Say whether the hook is really called, for an op and for a graph."""
    with internals.op_callback(eager_ops.on_op), ignore(), unportable.exempt(), internals.eager_mode():
        negate = tf.function(tf.negative, autograph=False)
        one = tf.constant(1)
        graph = negate.get_concrete_function(one)
        before = eager_ops.calls_seen()
        graph(graph(tf.negative(one)))
    return eager_ops.calls_seen() >= before + 3


def settings() -> dict[str, object]:
    return {"tensorflow": tf.__version__, "tensorflow deterministic": internals.is_op_determinism_enabled()}


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    with suppress(AttributeError):
        patches.wrap(tf.random, "set_seed", functools.partial(watcher.note_seed, "tensorflow"))
        pipelines.install(patches, pinned=watcher.is_pinned(Pin.PIPELINE))


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """Return False, since a tensor's fingerprint will do."""
    return False


def _run_session(run: Callable[..., _Results], /, *args: object, **kwargs: object) -> _Results:
    """Record a session's results as one op, and note that the ops inside it are not seen."""
    results = run(*args, **kwargs)
    if stream := current.stream:
        arrays = (np.asarray(x) for x in tf.nest.flatten(results) if isinstance(x, (np.ndarray, np.generic)))
        stream.recorder.untraced.add("tf.compat.v1.Session")
        if digests := [hash_array(array) for array in arrays if array.dtype.kind not in eager_ops.NOT_NUMBERS]:
            stream.add("tf.Session.run", chained(digests), user_line(), "", OpFlag.UNVERIFIED)
    return results
