"""Routes TensorFlow's accumulating functions to ours.

Each function has many aliases, and gradients call it too, so its code is replaced and the function object stays. An
override returns `NotImplemented` for a call that it does not take, and TensorFlow's own code then runs.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from samebits.base.patches import Patches
from samebits.frameworks.tensorflow import internals
from samebits.frameworks.tensorflow.arrays.graph_ops import this_thread
from samebits.frameworks.tensorflow.arrays.primitives import is_on_cpu
from samebits.frameworks.tensorflow.internals import OpModule
from samebits.frameworks.tensorflow.overrides import scatters, segments


class _Override(NamedTuple):
    """One of TensorFlow's functions, and ours that takes its arguments by their names."""

    module: OpModule
    name: str
    ours: Callable[..., object]
    # Whether it came after version 2.8, so that it is no loss if it is missing.
    is_recent: bool = False


_OVERRIDES = (
    *(
        _Override(OpModule.GENERATED_MATH, f"segment_{how}", partial(segments.by_sorted_ids, how))
        for how in ("sum", "mean", "prod")
    ),
    *(
        _Override(OpModule.GENERATED_MATH, f"segment_{how}_v2", partial(segments.by_ids, how), is_recent=True)
        for how in ("sum", "prod")
    ),
    *(
        _Override(OpModule.GENERATED_MATH, f"unsorted_segment_{how}", partial(segments.by_ids, how))
        for how in ("sum", "prod")
    ),
    *(
        _Override(OpModule.GENERATED_MATH, f"sparse_segment_{how}{form}", partial(segments.of_chosen_rows, how))
        for how in ("sum", "mean", "sqrt_n")
        for form in ("", "_with_num_segments")
    ),
    _Override(OpModule.GENERATED_MATH, "bincount", segments.bincount),
    _Override(OpModule.GENERATED_MATH, "dense_bincount", segments.dense_bincount),
    _Override(OpModule.MATH, "unsorted_segment_mean", partial(segments.by_ids, "mean")),
    _Override(OpModule.MATH, "unsorted_segment_sqrt_n", partial(segments.by_ids, "sqrt_n")),
    _Override(OpModule.GENERATED_ARRAY, "scatter_nd", scatters.into_zeros),
    _Override(OpModule.GENERATED_ARRAY, "tensor_scatter_add", partial(scatters.into_tensor, 1)),
    _Override(OpModule.GENERATED_ARRAY, "tensor_scatter_sub", partial(scatters.into_tensor, -1)),
    _Override(OpModule.GENERATED_VARIABLE, "resource_scatter_add", partial(scatters.into_rows, 1)),
    _Override(OpModule.GENERATED_VARIABLE, "resource_scatter_sub", partial(scatters.into_rows, -1)),
    _Override(OpModule.GENERATED_STATE, "resource_scatter_nd_add", partial(scatters.into_slices, 1)),
    _Override(OpModule.GENERATED_STATE, "resource_scatter_nd_sub", partial(scatters.into_slices, -1)),
)


def install(patches: Patches) -> list[str]:
    """Route every function, and return the names of those that could not be routed."""
    missed = []
    for override in _OVERRIDES:
        try:
            for function in internals.op_functions(override.module, override.name):
                patches.redirect(function, partial(_call, override.ours, list(inspect.signature(function).parameters)))
        except (ImportError, AttributeError, ValueError):
            if not override.is_recent:
                missed.append(override.name)
    return missed


def _call(
    ours: Callable[..., object], names: list[str], stock: Callable[..., object], /, *args: object, **kwargs: object
) -> object:
    """Give one call to our function if it takes it, and else to TensorFlow's, whose parameters are `names`."""
    if this_thread.wants_stock or not is_on_cpu():
        return stock(*args, **kwargs)
    given = dict(zip(names, args, strict=False), **kwargs)
    name = given.pop("name", None)
    try:
        if tf.executing_eagerly():
            result = ours(**given)
        else:
            with tf.name_scope(name or stock.__name__) as scope:
                result = ours(**given)
                if name and tf.is_tensor(result):
                    result = tf.identity(result, name=scope)
    except (TypeError, ValueError, IndexError) as error:
        # A bad call gets TensorFlow's own error. One that would write has not written yet, and must not.
        if "resource" not in stock.__name__:
            stock(*args, **kwargs)
        if tf.executing_eagerly():
            raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
        raise
    return stock(*args, **kwargs) if result is NotImplemented else result
