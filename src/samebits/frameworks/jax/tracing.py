"""Records each call of a compiled program, which is also how JAX runs an eager op."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import pjit, source_info_util, xla_bridge
from jax._src.interpreters import pxla

from samebits.base.patches import Patches
from samebits.base.user_line import Line, is_users_file, user_line
from samebits.frameworks.protocols import SourceWatcher
from samebits.kernels.codes import NAMES, Buffer
from samebits.trace.format import OpFlag
from samebits.trace.hashes import FLOAT_CODES, chained, describe, hash_array, is_finite
from samebits.trace.marks import end_step, ignore
from samebits.trace.recorder import Stream, current

# The name of a scope around an optimizer's update. Names reach the compiled program, and change nothing in it.
_STEP = "samebits_step"
_HUGE_SIZE = 1 << 22


class _Program(NamedTuple):
    has_gradient: bool
    has_step: bool


class _Thread(threading.local):
    calls = 0


is_per_thread = False
_thread = _Thread()
_programs: weakref.WeakKeyDictionary[Any, _Program] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> list[str]:
    # Without these, JAX calls a program from C++ after its first call.
    patches.wrap(pjit, "_get_fastpath_data", lambda *args, **kwargs: None)
    patches.wrap(pxla.MeshExecutable, "create_cpp_call", lambda *args, **kwargs: None)
    patches.wrap(pxla.ExecuteReplicated, "__call__", _call)
    patches.on_undo(jax.clear_caches)
    jax.clear_caches()
    for library in ("optax", "equinox"):
        patches.on_import(library, partial(_hook_updates, patches))
    return []


def _hook_updates(patches: Patches, library: Any) -> None:
    if hasattr(library, "apply_updates"):
        patches.wrap(library, "apply_updates", update)


def update(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Around a function that takes an optimizer's step, and returns the new weights."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves((args, kwargs))):
        with jax.named_scope(_STEP):
            return original(*args, **kwargs)
    result = original(*args, **kwargs)
    if stream := current.stream:
        with ignore():
            weights = _arrays(jax.tree_util.tree_leaves(result))
        _check_finite(stream, "the weights", weights, user_line())
        end_step(stream, weights, user_line())
    return result


@contextmanager
def tracing_thread(stream: Stream) -> Iterator[None]:
    yield


def is_in_use() -> bool:
    return bool(xla_bridge._backends)


def sees_calls() -> bool:
    """Whether the hook is really called, and not only the first time."""
    with ignore(), jax.ensure_compile_time_eval(), jax.disable_jit(False), jax.transfer_guard("allow"):
        negate, x, before = jax.jit(jax.lax.neg), jax.device_put(np.int32(1)), _thread.calls
        for _ in range(3):
            x = negate(x)
    return _thread.calls >= before + 3


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    """JAX has no global generator, and nothing that depends on timing."""


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """An array's fingerprint will do."""
    return False


def _call(original: Callable[..., Any], program: Any, *args: Any) -> Any:
    stream = current.stream
    _thread.calls += 1
    if stream is None or stream.ignoring:
        return original(program, *args)
    with ignore():
        # The call may take its inputs' memory, which it cannot while NumPy holds that.
        small = (a for a in args if getattr(a, "size", 0) <= _HUGE_SIZE)
        inputs = chained(map(hash_array, _arrays(small)))
        outputs = original(program, *args)
        changed = [*args, *program.mut.in_mut] if getattr(program, "mut", None) else ()
        results = _arrays([*outputs, *(a for a in changed if hasattr(a, "_refs"))])
    line, flags = _line()
    shape = describe(results[0].dtype, results[0].shape)[0] if results else ""
    name = program.name if "(" in program.name else f"jit({program.name})"
    # A program's constants are inputs that cannot be seen.
    # What a call hands to callbacks is not seen, so its inputs stand in if it has no results.
    stream.add(
        f"jax.{name}",
        chained(map(hash_array, results)) if results else inputs,
        line,
        shape,
        flags | OpFlag.UNVERIFIED,
        inputs,
    )
    stream.recorder.saw("jax")
    if program.has_host_callbacks:
        stream.recorder.unseen.add("what compiled calls hand to callbacks")

    about = _programs.get(program) or _programs.setdefault(program, _read(program))
    stream.recorder.trains |= about.has_gradient or bool(flags)
    floats = [x for x in results if NAMES[x.dtype] in FLOAT_CODES and x.size]
    if about.has_gradient or about.has_step:
        shapes = {getattr(a, "shape", ()) for a in args} - {()}
        weights = [x for x in floats if x.shape in shapes]
        # Which results are weights is a guess, and others may well hold -inf. A NaN soon follows an infinite weight.
        _check_finite(stream, name, [x for x in weights if not is_finite(x) and np.isnan(x).any()], line)
        if about.has_step:
            end_step(stream, weights, line)
    if floats and (first := floats[0].flat[0]) != first and np.isnan(floats[0]).all():
        stream.recorder.not_finite["jax"] = "the last result of JAX holds no finite number"
    elif floats:
        stream.recorder.not_finite.pop("jax", None)
    return outputs


def _arrays(values: Any) -> list[Buffer]:
    """Of a sharded array, the parts that this process holds."""
    found: list[Buffer] = []
    for value in values:
        value = value._refs._buf if hasattr(value, "_refs") else value
        value = getattr(value, "_base_array", value)
        if isinstance(value, jax.Array) and not value.is_deleted():
            parts = [value] if value.is_fully_addressable else [shard.data for shard in value.addressable_shards]
            found += map(_view, parts)
        elif isinstance(value, (np.ndarray, np.generic, int, float, complex)):
            found.append(np.asarray(value))
    return found


def _view(array: Any) -> Buffer:
    """`np.asarray` would leave a host copy on an accelerator's array for as long as that lives."""
    read = getattr(array, "_single_device_array_to_np_array_did_copy", None)
    return np.asarray(read()[0] if read and array.is_fully_replicated else array)


def _line() -> tuple[Line | None, int]:
    """An eager backward op belongs to the line of its forward op."""
    source = source_info_util.current()
    if source.traceback is not None and "transpose(" in str(source.name_stack):
        for frame in source.traceback.frames:
            if is_users_file(frame.file_name):
                return (frame.file_name, frame.line_num), OpFlag.BACKWARD
    return user_line(), 0


def _read(program: Any) -> _Program:
    try:
        text = "".join(module.to_string() for module in program.xla_executable.hlo_modules())
    except (AttributeError, RuntimeError):
        text = ""
    return _Program("transpose(jvp" in text, _STEP in text)


def _check_finite(stream: Stream, what: str, weights: Sequence[Buffer], line: Line | None) -> None:
    if all(map(is_finite, weights)):
        stream.recorder.not_finite.pop(what, None)
    else:
        where = f", first at {line[0]}:{line[1]}" if line else ""
        stream.recorder.not_finite.setdefault(what, f"the weights are not finite{where}")


def settings() -> dict[str, Any]:
    return {"jax": jax.__version__, "jax 64-bit": jax.config.read("jax_enable_x64")}
