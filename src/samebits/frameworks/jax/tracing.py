"""Fills in `protocols.Tracer` for JAX, by recording each call of an executable. Eager ops are such calls too."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import ModuleType
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from samebits.base.patches import Patches
from samebits.base.user_line import Line, is_users_file, user_line
from samebits.frameworks import unportable
from samebits.frameworks.jax import internals, steps
from samebits.frameworks.protocols import SourceWatcher
from samebits.kernels.codes import NAMES, Buffer
from samebits.trace import dumps
from samebits.trace.format import OpFlag
from samebits.trace.hashes import FLOAT_CODES, chained, describe, hash_array, is_finite
from samebits.trace.marks import end_step, ignore
from samebits.trace.stream import Stream, current
from samebits.trace.weights import NamedArray, weights_of

internals.check_for_tracing()

_Result = TypeVar("_Result")
_Leaves = Sequence[tuple[str, object]]

# An input with more elements than this is not hashed.
_HUGE_SIZE = 1 << 22


class _Traits(NamedTuple):
    """What the HLO of an executable tells about it."""

    has_gradient: bool
    step: steps.CompiledStep | None


class _Thread(threading.local):
    calls = 0


is_per_thread = False
_thread = _Thread()
_known_traits: weakref.WeakKeyDictionary[internals.Executable, _Traits] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> list[str]:
    internals.wrap_executable_calls(patches, _call)
    patches.on_undo(jax.clear_caches)
    jax.clear_caches()
    for library in ("optax", "equinox"):
        patches.on_import(library, partial(_hook_updates, patches))
    return []


def install_for_ops(patches: Patches) -> None:
    """Do nothing, since the hook that sees the ops is needed to see the steps of compiled calls too."""


def tracing_thread(stream: Stream) -> AbstractContextManager[None]:
    return nullcontext()


def is_in_use() -> bool:
    return internals.has_started()


def sees_calls() -> bool:
    """Say whether the hook is really called, and not only on an executable's first call."""
    with (
        ignore(),
        unportable.exempt(),
        jax.ensure_compile_time_eval(),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
    ):
        negate, x, before = jax.jit(jax.lax.neg), jax.device_put(np.int32(1)), _thread.calls
        for _ in range(3):
            x = negate(x)
    return _thread.calls >= before + 3


def settings() -> dict[str, object]:
    return {"jax": jax.__version__, "jax 64-bit": jax.config.read("jax_enable_x64")}


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    """Do nothing, since JAX has no global generator, and nothing that depends on timing."""


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """Return False, since an array's fingerprint will do."""
    return False


def _hook_updates(patches: Patches, library: ModuleType) -> None:
    if hasattr(library, "apply_updates"):
        patches.wrap(library, "apply_updates", _apply_updates)


def _apply_updates(original: Callable[..., _Result], /, *args: object, **kwargs: object) -> _Result:
    # Optax calls the weights `params`, and Equinox `model`.
    before = steps.named_leaves(args[0] if args else kwargs.get("params", kwargs.get("model")))
    return record_step(partial(original, *args, **kwargs), before, steps.named_leaves)


def record_step(
    update: partial[_Result], before: _Leaves, weights_in: Callable[[_Result], _Leaves], comes_first: bool = False
) -> _Result:
    """Make a call that takes an optimizer's step from the weights `before`, and record the step.

    Under a transform there are no values yet, so the step is only marked, for `_call` to find.
    """
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves((update.args, update.keywords))):
        with steps.marking(before, comes_first):
            return update()
    if not (stream := current.stream):
        return update()
    if stream.wants_start:
        stream.note_start(weights_of(_named_arrays(before)))
    result = update()
    with ignore():
        hashed = _arrays(jax.tree_util.tree_leaves(result))
    _check_finite(stream, "the weights", hashed, user_line())
    end_step(stream, _named_arrays(weights_in(result)), user_line(), hashed)
    return result


def _call(original: Callable[..., list[jax.Array]], executable: internals.Executable, *args: object) -> list[jax.Array]:
    """Call an executable, and record the call as one op."""
    stream = current.stream
    _thread.calls += 1
    if stream is None or stream.ignoring:
        return original(executable, *args)
    traits = _known_traits.get(executable) or _known_traits.setdefault(executable, _read_traits(executable))
    if traits.step and stream.wants_start:
        # Which inputs are the weights is not known, so all that may be are kept.
        given = [(f"input {at}", arg) for at, arg in enumerate(args) if "float" in steps.shape_of(arg)]
        stream.note_start(weights_of(_named_arrays(given)))
    if stream.recorder.keeps_ops:
        outputs, results = _call_as_op(stream, partial(original, executable, *args), executable, args)
    else:
        with ignore():
            outputs = original(executable, *args)
            # Only a step's results are read, since that waits for them.
            results = _arrays([*outputs, *internals.writable_refs(executable, args)]) if traits.step else []
    stream.recorder.saw("jax")
    if traits.step or stream.recorder.keeps_ops:
        _note_training(stream, traits, executable, args, outputs, results)
    return outputs


def _call_as_op(
    stream: Stream, call: Callable[[], list[jax.Array]], executable: internals.Executable, args: Sequence[object]
) -> tuple[list[jax.Array], list[Buffer]]:
    """Make a call and add it to the stream. Return its outputs, and the values of all that it wrote."""
    with ignore():
        # The call may take its inputs' memory, which it cannot while NumPy holds that.
        small = (a for a in args if getattr(a, "size", 0) <= _HUGE_SIZE)
        inputs = chained(map(hash_array, _arrays(small)))
        copies = list(map(np.array, _arrays(args))) if stream.position == stream.dump_at else None
        outputs = call()
        results = _arrays([*outputs, *internals.writable_refs(executable, args)])
    forward_line = _forward_line()
    # An executable's constants are inputs that cannot be seen.
    flags = OpFlag.UNVERIFIED | OpFlag.BACKWARD if forward_line else OpFlag.UNVERIFIED
    name = internals.jit_name(executable)
    if results:
        digest, shape = chained(map(hash_array, results)), describe(results[0].dtype, results[0].shape)[0]
    else:
        # What a call hands to callbacks is not seen, so its inputs stand in if it has no results.
        digest, shape = inputs, ""
    stream.add(f"jax.{name}", digest, forward_line or user_line(), shape, flags, inputs)
    if copies is not None:
        dumps.save_arrays(stream, f"jax.{name}", dict(enumerate(copies)), results)
    if internals.has_host_callbacks(executable):
        stream.recorder.unseen.add("what compiled calls hand to callbacks")
    stream.recorder.trains |= forward_line is not None
    return outputs, results


def _note_training(
    stream: Stream,
    traits: _Traits,
    executable: internals.Executable,
    args: Sequence[object],
    outputs: list[jax.Array],
    results: list[Buffer],
) -> None:
    """Record the step that a call took, if any, and whether its results are finite."""
    stream.recorder.trains |= traits.has_gradient
    floats = [x for x in results if NAMES[x.dtype] in FLOAT_CODES and x.size]
    if traits.has_gradient or traits.step:
        name, line = internals.jit_name(executable), _forward_line() or user_line()
        shapes = {getattr(a, "shape", ()) for a in args} - {()}
        weights = [x for x in floats if x.shape in shapes]
        # Which results are weights is a guess, and others may well hold -inf. A NaN soon follows an infinite weight.
        _check_finite(stream, name, [x for x in weights if not is_finite(x) and np.isnan(x).any()], line)
        if traits.step:
            values = [*outputs, *internals.writable_refs(executable, args)]
            found = steps.weights_among(values, args, traits.step)
            # The step's own hash covers the wider guess, as it does in stored traces.
            end_step(stream, _named_arrays([(name, values[at]) for at, name in found.items()]), line, weights)
    if floats:
        _check_last_result(stream, floats[0])


def _arrays(values: Iterable[object]) -> list[Buffer]:
    """Read the values that are arrays or numbers. A sharded array gives the parts that this process holds."""
    found: list[Buffer] = []
    for value in map(internals.underlying_array, values):
        if isinstance(value, jax.Array) and not value.is_deleted():
            parts = [value] if value.is_fully_addressable else [shard.data for shard in value.addressable_shards]
            found += map(internals.read_without_caching, parts)
        elif isinstance(value, (np.ndarray, np.generic, int, float, complex)):
            found.append(np.asarray(value))
    return found


def _named_arrays(leaves: _Leaves) -> list[NamedArray]:
    with ignore():
        return [NamedArray(name, array) for name, leaf in leaves for array in _arrays([leaf])]


def _forward_line() -> Line | None:
    """Return the user's line of the forward op, if an eager backward op is running."""
    for line in internals.forward_lines():
        if is_users_file(line[0]):
            return line
    return None


def _read_traits(executable: internals.Executable) -> _Traits:
    text = internals.hlo_text(executable)
    return _Traits(has_gradient="transpose(jvp" in text, step=steps.step_in(text))


def _check_finite(stream: Stream, what: str, weights: Sequence[Buffer], line: Line | None) -> None:
    """Tell the recorder whether the weights that come from `what` are finite now."""
    stream.recorder.note_weights(what, all(map(is_finite, weights)), line)


def _check_last_result(stream: Stream, result: Buffer) -> None:
    """Tell the recorder whether the latest floating result is all NaN."""
    # Only NaN differs from itself. Looking at one element first spares most results a whole pass.
    first = result.flat[0]
    if first != first and np.isnan(result).all():
        stream.recorder.not_finite["jax"] = "the last result of JAX holds no finite number"
    else:
        stream.recorder.not_finite.pop("jax", None)
