"""Records every eager op that a thread runs, and each call of a graph as one op.

A look inside a graph would change how Grappler rewrites it, and so its bits.
"""

import functools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import backprop, context, execute
from tensorflow.python.framework import config
from tensorflow.python.ops import script_ops, summary_ops_v2

from samebits.base.patches import Patches
from samebits.base.user_line import Line, user_line
from samebits.frameworks.protocols import SourceWatcher
from samebits.frameworks.tensorflow.arrays.memory import thread_count, values
from samebits.frameworks.tensorflow.tracing import variables
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained, describe, hash_array
from samebits.trace.marks import end_step, ignore, ignoring
from samebits.trace.recorder import Stream, current, digest_of, note

_FUNCTION = re.compile(r"__(?:inference|forward|backward)_+(.*?)(?:_\d+)*")
_WRITES = re.compile(r"Assign|Resource(?!Gather|Count)|Rng|Stateful")
_RANDOM = re.compile(r"(?!Stateless).*(Random|Multinomial|TruncatedNormal|Sampler|SampleDistorted|Fractional)")
_OVERWRITES = re.compile(r".*Scatter(Nd)?Update|.*DynamicStitch")
_RACY = re.compile(r"ResourceScatter(Add|Sub|Mul|Div|Update)|.*Bincount")
# Their inputs are kept where they cannot be read back.
_HOLDS_DATA = re.compile(r"Tensor(Slice)?Dataset|LookupTable(Insert|Import).*|InitializeTable(V2)?|SaveV2")
_OPAQUE = (tf.string, tf.resource, tf.variant)
_FORWARD_LINES = 1 << 15


class _Thread(threading.local):
    backward_line: Line | None = None
    calls = 0

    def __init__(self) -> None:
        # By the identity of an op's attributes, which the tape hands back with its gradient.
        self.forward_lines: dict[int, tuple[object, Line | None]] = {}


_thread = _Thread()
is_per_thread = True


def install(patches: Patches) -> list[str]:
    def gradient(name: str, attributes: Any, *rest: Any) -> Any:
        outer, _thread.backward_line = _thread.backward_line, _thread.forward_lines.get(id(attributes), (0, None))[1]
        try:
            return backprop._gradient_function(name, attributes, *rest)
        finally:
            _thread.backward_line = outer

    pywrap_tfe.TFE_Py_RegisterGradientFunction(gradient)
    patches.on_undo(lambda: pywrap_tfe.TFE_Py_RegisterGradientFunction(backprop._gradient_function))
    patches.attribute(execute, "execute", execute.execute_with_callbacks)
    variables.install(patches)
    # A graph may run its Python functions on the calling thread or on another, by chance.
    patches.wrap(script_ops.FuncRegistry, "__call__", ignoring)
    patches.redirect(summary_ops_v2.write, ignoring)
    patches.wrap(tf.compat.v1.Session.__mro__[1], "run", _run_session)
    return []


@contextmanager
def tracing_thread(stream: Stream | None = None) -> Iterator[None]:
    """TensorFlow's public way to remove a callback would switch off those of every thread."""
    here = context.context()
    if _on_op in here.op_callbacks:
        yield
        return
    # What these hold saves an op, in whichever run comes second.
    here.zeros_cache().flush()
    here.ones_rank_cache().flush()
    here.add_op_callback(_on_op)
    try:
        yield
    finally:
        if _on_op in here.op_callbacks:
            here.remove_op_callback(_on_op)


def is_in_use() -> bool:
    return bool(context.context()._initialized)


def sees_calls() -> bool:
    """Whether the hook is really called, for an op and for a graph."""
    with tracing_thread(), ignore(), context.eager_mode():
        graph, before = (
            tf.function(tf.negative, autograph=False).get_concrete_function(one := tf.constant(1)),
            _thread.calls,
        )
        graph(graph(tf.negative(one)))
    return _thread.calls >= before + 3


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    with suppress(ImportError, AttributeError):
        from samebits.frameworks.tensorflow.tracing import pipelines

        patches.wrap(tf.random, "set_seed", functools.partial(watcher.note_seed, "tensorflow"))
        pipelines.install(patches, pinned=watcher.is_pinned("pipeline"))


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """A tensor's fingerprint will do."""
    return False


def _on_op(kind: Any, inputs: Any, attributes: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
    stream, kind = current.stream, kind if isinstance(kind, str) else kind.decode()
    _thread.calls += graph is None
    if stream is None or stream.ignoring:
        return
    if graph is not None:
        if _RACY.fullmatch(kind) and not config.is_op_determinism_enabled():
            note("kernel", kind, user_line(), most=1)
        return
    line = _thread.backward_line or user_line()
    if len(_thread.forward_lines) > _FORWARD_LINES:
        _thread.forward_lines = dict(list(_thread.forward_lines.items())[_FORWARD_LINES // 2 :])
    _thread.forward_lines[id(attributes)] = attributes, line
    _record(
        stream, kind, tf.nest.flatten(list(inputs)) if _has_tensor_list(inputs) else inputs, attributes, outputs, line
    )


def _has_tensor_list(inputs: Sequence[Any]) -> bool:
    return any(type(x) in (list, tuple) and x and isinstance(x[0], tf.Tensor) for x in inputs)


@functools.lru_cache(4096)
def _traits(kind: str) -> tuple[str, int, bool]:
    """An op's name, its flags, and whether it may write the variables that it is given."""
    if function := _FUNCTION.fullmatch(kind):
        # Its constants, and what an iterator feeds it, are inputs that cannot be seen.
        return f"tf.function({function[1]})", OpFlag.UNVERIFIED, True
    flags = OpFlag.RANDOM * bool(_RANDOM.match(kind)) | OpFlag.OVERWRITES * bool(_OVERWRITES.fullmatch(kind))
    is_call = kind.endswith(("Call", "If", "While", "Case", "PyFunc"))
    return f"tf.{kind}", flags | OpFlag.UNVERIFIED * is_call, is_call or bool(_WRITES.match(kind))


def _record(stream: Stream, kind: str, inputs: Sequence[Any], attributes: Any, outputs: Any, line: Line | None) -> None:
    name, flags, writes = _traits(kind)
    given = [_known_of(x) for x in inputs]
    flags |= OpFlag.UNVERIFIED * (None in given or not given) | OpFlag.BACKWARD * (_thread.backward_line is not None)
    shown = [x for x in (inputs if _HOLDS_DATA.fullmatch(kind) else outputs or ()) if _holds_numbers(x)]
    digests, shape, steps = [_hash(x) for x in shown], _label(shown[0]) if shown else "", []
    with ignore():
        for handle in inputs if writes else ():
            if _is_resource(handle) and (value := variables.value_of(handle)) is not None:
                digests.append(variables.written(stream.recorder, handle, value, line))
                shape = shape or describe(value.dtype, value.shape)[0]
                steps += [handle] * variables.new_steps(handle, value)
    if not digests and name.startswith("tf.function"):
        digests = [_hash(x) for x in inputs if _holds_numbers(x)]
    if digests:
        inputs_digest = digest_of(repr([given, None if flags & OpFlag.UNVERIFIED else attributes]))
        stream.add(name, chained(digests), line, shape, flags, inputs_digest, None, _threads())
        stream.recorder.saw("tensorflow")
    # An eager step is counted where the optimizer returns.
    for handle in steps if flags & OpFlag.UNVERIFIED and name.startswith("tf.function") else ():
        with ignore():
            weights = [values(tf.convert_to_tensor(weight)) for weight in handle._samebits_weights]
        end_step(stream, weights, line)


def _is_resource(x: Any) -> bool:
    return isinstance(x, tf.Tensor) and x.dtype == tf.resource


def _holds_numbers(x: Any) -> bool:
    """Strings are left out, since they are mostly paths. Text shows once it is turned into numbers."""
    return isinstance(x, tf.Tensor) and x.dtype not in _OPAQUE


def _label(tensor: Any) -> str:
    return describe(tensor.dtype.name, tuple(tensor.shape))[0]


def _hash(tensor: Any) -> int:
    notes = tensor.__dict__
    if "_samebits_hash" not in notes:
        notes["_samebits_hash"] = hash_array(values(tensor))
    return notes["_samebits_hash"]  # type: ignore[no-any-return]


def _known_of(x: Any) -> object:
    """Something that is equal for equal inputs, or None. The fast path hands over inputs as the user gave them."""
    if isinstance(x, tf.Tensor):
        return _hash(x) if x.dtype not in _OPAQUE else x.__dict__.get("_samebits_hash")
    if isinstance(x, tf.Variable):
        return getattr(x.handle, "_samebits_hash", None)
    try:
        array = np.asarray(x) if isinstance(x, (int, float, complex, list, tuple, np.ndarray, np.generic)) else None
    except (ValueError, TypeError):
        return None
    return None if array is None or array.dtype.kind in "OSUT" else hash_array(array)


def _threads() -> int:
    asked = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    return thread_count() or (int(asked) if asked.isdecimal() else 0) or os.cpu_count() or 1


def _run_session(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    results = run(*args, **kwargs)
    if stream := current.stream:
        arrays = (np.asarray(x) for x in tf.nest.flatten(results) if isinstance(x, (np.ndarray, np.generic)))
        stream.recorder.untraced.add("tf.compat.v1.Session")
        if digests := [hash_array(array) for array in arrays if array.dtype.kind not in "OSUT"]:
            stream.add("tf.Session.run", chained(digests), user_line(), "", OpFlag.UNVERIFIED)
    return results


def settings() -> dict[str, Any]:
    return {"tensorflow": tf.__version__, "tensorflow deterministic": config.is_op_determinism_enabled()}
