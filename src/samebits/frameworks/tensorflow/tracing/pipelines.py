"""Notes the stages of `tf.data` whose results may depend on timing."""

from __future__ import annotations

import inspect
from collections.abc import Callable

import tensorflow as tf

from samebits.base.patches import Patches
from samebits.base.user_line import user_line
from samebits.frameworks.tensorflow import internals
from samebits.trace.format import ReadingKind
from samebits.trace.stream import note


def install(patches: Patches, pinned: bool) -> None:
    """Hook the stages that can run in parallel. If they are `pinned`, they run one element at a time."""

    def stage(original: Callable[..., tf.data.Dataset], /, *args: object, **kwargs: object) -> tf.data.Dataset:
        call = inspect.signature(original).bind(*args, **kwargs)
        if call.arguments.get("num_parallel_calls") is None:
            return original(*args, **kwargs)
        is_unordered = call.arguments.get("deterministic") is False
        if pinned:
            call.arguments.update(num_parallel_calls=None, deterministic=None)
        dataset = original(*call.args, **call.kwargs)
        if is_unordered or internals.has_stateful_function(dataset):
            note(ReadingKind.PIPELINE, f"Dataset.{original.__name__}", user_line(), is_unordered, most=1)
        return dataset

    for name in ("map", "interleave", "batch"):
        patches.wrap(tf.data.Dataset, name, stage)
    patches.wrap(tf.data.Dataset, "with_options", _with_options)


def _with_options(
    original: Callable[..., tf.data.Dataset],
    /,
    dataset: tf.data.Dataset,
    options: tf.data.Options,
    *args: object,
    **kwargs: object,
) -> tf.data.Dataset:
    if getattr(options, "deterministic", None) is False:
        note(ReadingKind.PIPELINE, "Dataset.with_options", user_line(), True, most=1)
    return original(dataset, options, *args, **kwargs)
