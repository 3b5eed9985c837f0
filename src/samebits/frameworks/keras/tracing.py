"""Records the steps of Keras's optimizers. The back end's tracer records its ops."""

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import Line, user_line
from samebits.frameworks.protocols import SourceWatcher
from samebits.trace.marks import end_step, ignore, ignoring
from samebits.trace.recorder import Stream, current

_inside = threading.local()


class KerasTracer:
    """Fills in `protocols.Tracer` for `keras` or for `tf_keras`."""

    is_per_thread = False

    def __init__(self, keras: ModuleType) -> None:
        self._keras = keras

    def install(self, patches: Patches) -> list[str]:
        try:
            _hook_optimizers(patches, self._keras)
        except AttributeError:
            return ["the steps of Keras's optimizers, which this version of Keras hides"]
        return []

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
        """Keras's seeds come from Python's `random`, which is watched already."""

    def observe(self, stream: Stream, what: str, value: object, line: Line | None) -> bool:
        return False


def _hook_optimizers(patches: Patches, keras: ModuleType) -> None:
    def find(modules: tuple[str, ...], name: str) -> set[Any]:
        paths = (f"{keras.__name__}{inner}.{module}" for module in modules for inner in ("", ".src"))
        return {kind for path in paths if (kind := getattr(sys.modules.get(path), name, None))}

    # It computes its averages only when enough time has passed.
    for bar in find(("utils.progbar", "utils.generic_utils"), "Progbar"):
        patches.wrap(bar, "update", ignoring)
    if not keras.__version__.startswith("2."):
        if keras.backend.backend() == "jax":
            patches.wrap(keras.optimizers.Optimizer, "stateless_apply", _step_without_state)
        patches.wrap(keras.optimizers.Optimizer, "apply", _step)
        return
    older = ("optimizers.legacy.optimizer_v2", "optimizers.optimizer_v2.optimizer_v2", "optimizer_v2.optimizer_v2")
    kinds = find(("optimizers.optimizer", "optimizers.optimizer_experimental.optimizer"), "Optimizer")
    if not (kinds := kinds | find(older, "OptimizerV2")):
        raise AttributeError("no class of optimizers was found")
    for kind in kinds:
        patches.wrap(kind, "apply_gradients", _step_of_pairs)


def _outermost(call: Callable[[], Any]) -> tuple[Any, bool]:
    """An optimizer that wraps another still takes one step."""
    depth = getattr(_inside, "depth", 0)
    _inside.depth = depth + 1
    try:
        return call(), depth == 0
    finally:
        _inside.depth = depth


def _step_without_state(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    from samebits.frameworks.jax.tracing import update

    if getattr(_inside, "depth", 0):
        return original(*args, **kwargs)
    return _outermost(lambda: update(original, *args, **kwargs))[0]


def _step(original: Callable[..., Any], optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    result, is_outermost = _outermost(lambda: original(optimizer, grads, trainable_variables))
    _stepped(optimizer, trainable_variables or optimizer._trainable_variables, is_outermost)
    return result


def _step_of_pairs(
    original: Callable[..., Any], /, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
) -> Any:
    pairs = list(grads_and_vars)
    result, is_outermost = _outermost(lambda: original(optimizer, pairs, *args, **kwargs))
    _stepped(optimizer, [weight for _, weight in pairs], is_outermost)
    return result


def _stepped(optimizer: Any, weights: Any, is_outermost: bool) -> None:
    from samebits.arrays.keras_objects import plain
    from samebits.arrays.lookup import adapter_of

    stream, counter = current.stream, plain(getattr(optimizer, "_iterations", None))
    if stream is None or counter is None:
        return
    adapter = adapter_of(counter)
    with ignore():
        tensors = [plain(weight) for weight in weights]
        if not adapter.is_concrete(counter):
            if "tensorflow" in type(adapter).__module__:
                from samebits.frameworks.tensorflow.tracing.variables import count_steps_by

                with suppress(AttributeError, ValueError):
                    count_steps_by(counter, tensors)
            return
        found = [adapter.contents(tensor, "a weight") for tensor in tensors] if is_outermost else []
    if is_outermost:
        end_step(stream, [contents[1] for contents in found if isinstance(contents, tuple)], user_line())
