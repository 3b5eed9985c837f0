"""Stages of `tf.data` whose results may depend on timing. They are noted, or with a pin run one element at a time."""

import inspect
from collections.abc import Callable
from typing import Any

from tensorflow.python.data.ops.dataset_ops import DatasetV2

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.trace.recorder import note


def install(patches: Patches, pinned: bool) -> None:
    def stage(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(*args, **kwargs)
        if call.arguments.get("num_parallel_calls") is None:
            return original(*args, **kwargs)
        is_unordered = call.arguments.get("deterministic") is False
        if pinned:
            call.arguments.update(num_parallel_calls=None, deterministic=None)
        dataset = original(*call.args, **call.kwargs)
        if is_unordered or _has_state(dataset):
            note("pipeline", f"Dataset.{original.__name__}", user_line(), is_unordered, most=1)
        return dataset

    def with_options(original: Callable[..., Any], /, dataset: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(options, "deterministic", None) is False:
            note("pipeline", "Dataset.with_options", user_line(), True, most=1)
        return original(dataset, options, *args, **kwargs)

    for name in ("map", "interleave", "batch"):
        patches.wrap(DatasetV2, name, stage)
    patches.wrap(DatasetV2, "with_options", with_options)


def _has_state(dataset: Any) -> bool:
    functions: list[Any] = getattr(dataset, "_functions", list)()
    return any(getattr(op, "_is_stateful", True) for f in functions for op in f.function.graph.get_operations())
