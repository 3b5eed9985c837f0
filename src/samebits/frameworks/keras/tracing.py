"""Records the steps of Keras's optimizers. The back end's tracer records its ops."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from samebits.arrays.keras_objects import unwrap_variable
from samebits.arrays.lookup import adapter_of
from samebits.base.patches import Patches
from samebits.base.user_line import Line, caller_outside, user_line
from samebits.frameworks import tensorflow
from samebits.frameworks.keras import internals
from samebits.frameworks.protocols import SourceWatcher
from samebits.trace.marks import end_step, ignore, ignoring
from samebits.trace.stream import Stream, current
from samebits.trace.weights import NamedArray, weights_of

if TYPE_CHECKING:
    from keras import Variable
    from keras.optimizers import Optimizer

_Result = TypeVar("_Result")


class _Thread(threading.local):
    is_in_step = False


_thread = _Thread()


class KerasTracer:
    """Fills in `protocols.Tracer` for `keras` or for `tf_keras`."""

    is_per_thread = False

    def __init__(self, keras: ModuleType) -> None:
        self._keras = keras

    def install(self, patches: Patches) -> list[str]:
        try:
            # A progress bar computes its averages only when enough time has passed.
            for bar_class in internals.progress_bar_classes(self._keras):
                patches.wrap(bar_class, "update", ignoring)
            _hook_optimizers(patches, self._keras)
        except AttributeError:
            return ["the steps of Keras's optimizers, which this version of Keras hides"]
        return []

    def install_for_ops(self, patches: Patches) -> None:
        """Do nothing, since the ops are the back end's."""

    def tracing_thread(self, stream: Stream) -> AbstractContextManager[None]:
        return nullcontext()

    def is_in_use(self) -> bool:
        return False

    def sees_calls(self) -> bool:
        return True

    def settings(self) -> dict[str, object]:
        version = getattr(self._keras, "__version__", None)
        return {"keras": version} if version and self._keras.__name__ == "keras" else {}

    def watch_sources(self, patches: Patches, watcher: SourceWatcher) -> None:
        """Do nothing, since Keras's seeds come from Python's `random`, which is watched already."""

    def observe(self, stream: Stream, what: str, value: object, line: Line | None) -> bool:
        return False


def _hook_optimizers(patches: Patches, keras: ModuleType) -> None:
    """Hook the method by which each optimizer takes a step. It raises AttributeError if this version hides that."""
    if not keras.__version__.startswith("2."):
        if keras.backend.backend() == "jax":
            patches.wrap(keras.optimizers.Optimizer, "stateless_apply", _stateless_apply)
        patches.wrap(keras.optimizers.Optimizer, "apply", _apply)
        return
    if not (classes := internals.keras_2_optimizer_classes(keras)):
        raise AttributeError("no class of optimizers was found")
    for optimizer_class in classes:
        patches.wrap(optimizer_class, "apply_gradients", _apply_gradients)


@contextmanager
def _stepping() -> Iterator[bool]:
    """Mark a block as a step, and say whether it is the outermost. An optimizer that wraps another takes one step."""
    was_in_step, _thread.is_in_step = _thread.is_in_step, True
    try:
        yield not was_in_step
    finally:
        _thread.is_in_step = was_in_step


def _stateless_apply(
    original: Callable[..., tuple[list[object], object]],
    optimizer: Optimizer,
    optimizer_variables: object,
    grads: object,
    trainable_variables: list[object],
) -> tuple[list[object], object]:
    """Record a step of Keras 3 on JAX, which returns the new weights and then the optimizer's state."""
    from samebits.frameworks.jax.tracing import record_step

    update = partial(original, optimizer, optimizer_variables, grads, trainable_variables)
    with _stepping() as is_outermost:
        if not (is_outermost and optimizer.built):
            return update()
        names = [_name_of(weight) for weight in internals.built_weights(optimizer)]
        caller = caller_outside()
        return record_step(
            update,
            list(zip(names, trainable_variables, strict=False)),
            lambda result: list(zip(names, result[0], strict=False)),
            # The state that Keras's own training step returns begins with the weights.
            comes_first=caller is not None and caller.f_globals.get("__name__", "").startswith("keras."),
        )


def _apply(
    original: Callable[..., _Result],
    optimizer: Optimizer,
    grads: object,
    trainable_variables: list[Variable] | None = None,
) -> _Result:
    """Record a step of Keras 3."""
    _before_step(trainable_variables or (internals.built_weights(optimizer) if optimizer.built else []))
    with _stepping() as is_outermost:
        result = original(optimizer, grads, trainable_variables)
    _after_step(optimizer, trainable_variables or internals.built_weights(optimizer), is_outermost)
    return result


def _apply_gradients(
    original: Callable[..., _Result],
    /,
    optimizer: Optimizer,
    grads_and_vars: Iterable[tuple[object, Variable]],
    *args: object,
    **kwargs: object,
) -> _Result:
    """Record a step of Keras 2."""
    pairs = list(grads_and_vars)
    _before_step([weight for _, weight in pairs])
    with _stepping() as is_outermost:
        result = original(optimizer, pairs, *args, **kwargs)
    _after_step(optimizer, [weight for _, weight in pairs], is_outermost)
    return result


def _before_step(weights: Iterable[Variable]) -> None:
    """Keep the weights as they are before the first step."""
    # A caller may give an iterator, which is the optimizer's to use up.
    if not ((stream := current.stream) and stream.wants_start and isinstance(weights, (list, tuple)) and weights):
        return
    with ignore():
        named = _unwrapped(weights)
    if tensorflow.is_array_type(type(named[0][1])):
        from samebits.frameworks.tensorflow.tracing.variables import note_start

        with suppress(AttributeError, ValueError):
            note_start(stream, named)
    elif adapter_of(named[0][1]).is_concrete(named[0][1]):
        stream.note_start(weights_of(_read(named)))


def _after_step(optimizer: Optimizer, weights: Iterable[Variable], is_outermost: bool) -> None:
    """Record an eager step now. One that was only added to a TensorFlow graph is counted each time that runs."""
    stream, counter = current.stream, unwrap_variable(internals.step_counter(optimizer))
    if stream is None or counter is None:
        return
    adapter = adapter_of(counter)
    with ignore():
        named = _unwrapped(weights)
        if not adapter.is_concrete(counter):
            if tensorflow.is_array_type(type(counter)):
                from samebits.frameworks.tensorflow.tracing.variables import count_steps_by

                with suppress(AttributeError, ValueError):
                    count_steps_by(counter, named)
            return
    if is_outermost:
        end_step(stream, _read(named), user_line())


def _name_of(weight: Variable) -> str:
    return str(getattr(weight, "path", None) or getattr(weight, "name", "a weight")).removesuffix(":0")


def _unwrapped(weights: Iterable[Variable]) -> list[tuple[str, Any]]:
    """Each weight's name, and the back end's own array or variable."""
    return [(_name_of(weight), unwrap_variable(weight)) for weight in weights]


def _read(weights: list[tuple[str, Any]]) -> list[NamedArray]:
    with ignore():
        found = [(name, adapter_of(weight).fingerprint_parts(weight, "a weight")) for name, weight in weights]
    return [NamedArray(name, contents[1]) for name, contents in found if isinstance(contents, tuple)]
