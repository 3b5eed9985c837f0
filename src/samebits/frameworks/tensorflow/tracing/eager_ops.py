"""Records every eager op that a thread runs, and each call of a graph as one op.

A look inside a graph would change how Grappler rewrites it, and so its bits.
"""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from samebits.base.user_line import Line, user_line
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.memory import thread_count, values
from samebits.frameworks.tensorflow.tracing import variables
from samebits.frameworks.tensorflow.tracing.variables import OPAQUE_TYPES
from samebits.trace import dumps
from samebits.trace.format import OpFlag, ReadingKind
from samebits.trace.hashes import chained, describe, hash_array
from samebits.trace.ids import digest_of
from samebits.trace.marks import end_step, ignore
from samebits.trace.stream import Stream, current, note

_Gradients = TypeVar("_Gradients")

# NumPy's kinds of arrays of objects and of text.
NOT_NUMBERS = "OSUT"

# Each of these is matched against an op's type.
_FUNCTION = re.compile(r"__(?:inference|forward|backward)_+(.*?)(?:_\d+)*")
_WRITES = re.compile(r"Assign|Resource(?!Gather|Count)|Rng|Stateful")
_RANDOM = re.compile(r"(?!Stateless).*(Random|Multinomial|TruncatedNormal|Sampler|SampleDistorted|Fractional)")
_OVERWRITES = re.compile(r".*Scatter(Nd)?Update|.*DynamicStitch")
_RACY = re.compile(r"ResourceScatter(Add|Sub|Mul|Div|Update)|.*Bincount")
# These keep their inputs where they cannot be read back.
_HOLDS_DATA = re.compile(r"Tensor(Slice)?Dataset|LookupTable(Insert|Import).*|InitializeTable(V2)?|SaveV2")

_MOST_FORWARD_LINES = 1 << 15


class _Thread(threading.local):
    # While an op's gradient is computed, the line of that op.
    backward_line: Line | None = None
    calls = 0

    def __init__(self) -> None:
        # Each op's attributes and line, by the identity of the attributes, which the tape hands back with its gradient.
        self.forward_lines: dict[int, tuple[object, Line | None]] = {}


_thread = _Thread()


class _Traits(NamedTuple):
    """What the type of an op tells about it."""

    # Its name in a trace.
    name: str
    flags: OpFlag
    # Whether it is the call of a `tf.function`.
    is_function: bool
    # Whether it runs a graph or Python code, which has inputs that cannot be seen: constants, and what iterators give.
    has_hidden_inputs: bool
    # Whether it may write the variables that it is given.
    writes: bool
    # Whether its inputs are hashed in place of its outputs.
    holds_data: bool


@functools.lru_cache(4096)
def _traits(op_type: str) -> _Traits:
    if function := _FUNCTION.fullmatch(op_type):
        name = f"tf.function({function[1]})"
        return _Traits(name, OpFlag.UNVERIFIED, is_function=True, has_hidden_inputs=True, writes=True, holds_data=False)
    is_call = op_type.endswith(("Call", "If", "While", "Case", "PyFunc"))
    flags = OpFlag.UNVERIFIED if is_call else OpFlag.NONE
    if _RANDOM.match(op_type):
        flags |= OpFlag.RANDOM
    if _OVERWRITES.fullmatch(op_type):
        flags |= OpFlag.OVERWRITES
    return _Traits(
        f"tf.{op_type}",
        flags,
        is_function=False,
        has_hidden_inputs=is_call,
        writes=is_call or bool(_WRITES.match(op_type)),
        holds_data=bool(_HOLDS_DATA.fullmatch(op_type)),
    )


def calls_seen() -> int:
    """Return how many eager ops of the calling thread have reached `on_op`, recorded or not."""
    return _thread.calls


def at_forward_line(gradient: Callable[..., _Gradients], name: str, attributes: object, *rest: object) -> _Gradients:
    """Compute an op's gradient, and give the ops of that the line of the op itself."""
    outer, forward = _thread.backward_line, _thread.forward_lines.get(id(attributes))
    _thread.backward_line = None if forward is None else forward[1]
    try:
        return gradient(name, attributes, *rest)
    finally:
        _thread.backward_line = outer


def on_op(
    op_type: str | bytes,
    inputs: Sequence[object],
    attributes: object,
    outputs: Sequence[tf.Tensor] | None,
    op_name: str | None = None,
    graph: tf.Graph | None = None,
) -> None:
    """Record an op that has just run, or note a racy one that has just been added to `graph`."""
    stream = current.stream
    if graph is None:
        _thread.calls += 1
    if stream is None or stream.ignoring:
        return
    if not isinstance(op_type, str):
        op_type = op_type.decode()
    if graph is not None:
        if _RACY.fullmatch(op_type) and not internals.is_op_determinism_enabled():
            note(ReadingKind.KERNEL, op_type, user_line(), most=1)
        return
    if not stream.recorder.keeps_ops:
        # An eager step raises its counter too, which a later graph must not be taken to have done.
        if (op := _traits(op_type)).writes:
            _record_steps_alone(stream, op, inputs)
        return
    line = _thread.backward_line or user_line()
    if len(_thread.forward_lines) > _MOST_FORWARD_LINES:
        _thread.forward_lines = dict(list(_thread.forward_lines.items())[_MOST_FORWARD_LINES // 2 :])
    _thread.forward_lines[id(attributes)] = attributes, line
    if _has_tensor_list(inputs):
        inputs = tf.nest.flatten(list(inputs))
    _record(stream, _traits(op_type), inputs, attributes, outputs or (), line)


def _has_tensor_list(inputs: Sequence[tf.Tensor | list[object]]) -> bool:
    return any(type(x) in (list, tuple) and x and isinstance(x[0], tf.Tensor) for x in inputs)


def _record(
    stream: Stream,
    op: _Traits,
    inputs: Sequence[object],
    attributes: object,
    outputs: Sequence[tf.Tensor],
    line: Line | None,
) -> None:
    """Add an op to the stream, with the variables that it wrote, and then the optimizer steps that it took."""
    input_hashes = [_input_hash(x) for x in inputs]
    shown = [x for x in (inputs if op.holds_data else outputs) if _holds_numbers(x)]
    digests = [_hash(x) for x in shown]
    shape = _label(shown[0]) if shown else ""
    # An optimizer's counter, once for each step that it has counted.
    counters: list[tf.Tensor] = []
    if op.writes:
        with ignore():
            for handle in inputs:
                if _is_resource(handle) and (value := variables.value_of(handle)) is not None:
                    digests.append(variables.note_write(stream.recorder, handle, value, line))
                    shape = shape or describe(value.dtype, value.shape)[0]
                    counters += [handle] * variables.new_steps(handle, value)
    if not digests and op.is_function:
        digests = [_hash(x) for x in inputs if _holds_numbers(x)]
    if digests:
        flags = op.flags
        is_unverified = op.has_hidden_inputs or not input_hashes or None in input_hashes
        if is_unverified:
            flags |= OpFlag.UNVERIFIED
        if _thread.backward_line is not None:
            flags |= OpFlag.BACKWARD
        inputs_digest = digest_of(repr([input_hashes, None if is_unverified else attributes]))
        stream.add(op.name, chained(digests), line, shape, flags, inputs_digest, None, _threads())
        if stream.position - 1 == stream.dump_at:
            _save(stream, op, inputs, outputs)
        stream.recorder.saw("tensorflow")
    # An eager step is counted where the optimizer returns.
    if op.is_function:
        _end_steps(stream, counters, line)


def _record_steps_alone(stream: Stream, op: _Traits, inputs: Sequence[object]) -> None:
    """Add the optimizer steps that a call of a graph took, and read no other variable."""
    counters: list[tf.Tensor] = []
    with ignore():
        for handle in tf.nest.flatten(list(inputs)) if _has_tensor_list(inputs) else inputs:
            is_counter = _is_resource(handle) and variables.is_counter(handle)
            if is_counter and (value := variables.value_of(handle)) is not None:
                counters += [handle] * variables.new_steps(handle, value)
    stream.recorder.saw("tensorflow")
    if op.is_function and counters:
        _end_steps(stream, counters, user_line())


def _end_steps(stream: Stream, counters: list[tf.Tensor], line: Line | None) -> None:
    for counter in counters:
        with ignore():
            weights = variables.weights_counted_by(counter)
        end_step(stream, weights, line)


def _save(stream: Stream, op: _Traits, inputs: Sequence[object], outputs: Sequence[tf.Tensor]) -> None:
    """Save an op for `--dump`. It has run already, so the variables that it may have written count as its outputs."""
    with ignore():
        written = [variables.value_of(handle) for handle in inputs if op.writes and _is_resource(handle)]
        given = {i: values(x) for i, x in enumerate(inputs) if _holds_numbers(x)}
        numbers = (i for i, x in enumerate(inputs) if not isinstance(x, (tf.Tensor, tf.Variable)) and _input_hash(x))
        given |= {i: np.asarray(inputs[i]) for i in numbers}
        results = [values(x) for x in outputs if _holds_numbers(x)] + [x for x in written if x is not None]
        dumps.save_arrays(stream, op.name, given, results)


def _is_resource(x: object) -> bool:
    return isinstance(x, tf.Tensor) and x.dtype == tf.resource


def _holds_numbers(x: object) -> bool:
    """Say whether a value is a tensor to hash.

    Strings are left out, since they are mostly paths. Text shows once it is turned into numbers.
    """
    return isinstance(x, tf.Tensor) and x.dtype not in OPAQUE_TYPES


def _label(tensor: tf.Tensor) -> str:
    return describe(tensor.dtype.name, tuple(tensor.shape))[0]


def _hash(tensor: tf.Tensor) -> int:
    """Hash a tensor once, and keep the hash on it."""
    notes: dict[str, int] = tensor.__dict__
    if "_samebits_hash" not in notes:
        notes["_samebits_hash"] = hash_array(values(tensor))
    return notes["_samebits_hash"]


def _input_hash(x: object) -> int | None:
    """Return a hash of an op's input, or None if it has none. The fast path hands over inputs as the user gave them."""
    if isinstance(x, tf.Tensor):
        return _hash(x) if x.dtype not in OPAQUE_TYPES else x.__dict__.get("_samebits_hash")
    if isinstance(x, tf.Variable):
        return getattr(x.handle, "_samebits_hash", None)
    if not isinstance(x, (int, float, complex, list, tuple, np.ndarray, np.generic)):
        return None
    try:
        array = np.asarray(x)
    except (ValueError, TypeError):
        return None
    return None if array.dtype.kind in NOT_NUMBERS else hash_array(array)


def _threads() -> int:
    """Return the number of threads that one op may use."""
    asked = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    return thread_count() or (int(asked) if asked.isdecimal() else 0) or os.cpu_count() or 1
