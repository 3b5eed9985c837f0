"""Routes TensorFlow's accumulating functions to ours.

Each function has many aliases, and gradients call it too, so its code is replaced and the function object stays. An
override returns `NotImplemented` for a call that it does not take, and TensorFlow's own code then runs.
"""

import importlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import tensorflow as tf

from samebits.base.patches import Patches
from samebits.frameworks.tensorflow.arrays.graph_ops import this_thread
from samebits.frameworks.tensorflow.arrays.kernels import is_on_cpu
from samebits.frameworks.tensorflow.overrides import scatters, segments

# By module of tensorflow.python.ops. A name that ends in "?" came after version 2.8.
_OVERRIDES: dict[str, dict[str, Callable[..., Any]]] = {
    "gen_math_ops": {
        **{f"segment_{how}": partial(segments.by_sorted_ids, how) for how in ("sum", "mean", "prod")},
        **{f"segment_{how}_v2?": partial(segments.by_ids, how) for how in ("sum", "prod")},
        **{f"unsorted_segment_{how}": partial(segments.by_ids, how) for how in ("sum", "prod")},
        **{
            f"sparse_segment_{how}{form}": partial(segments.of_chosen_rows, how)
            for how in ("sum", "mean", "sqrt_n")
            for form in ("", "_with_num_segments")
        },
        "bincount": segments.bincount,
        "dense_bincount": segments.dense_bincount,
    },
    "math_ops": {f"unsorted_segment_{how}": partial(segments.by_ids, how) for how in ("mean", "sqrt_n")},
    "gen_array_ops": {
        "scatter_nd": scatters.into_zeros,
        "tensor_scatter_add": partial(scatters.into_tensor, 1),
        "tensor_scatter_sub": partial(scatters.into_tensor, -1),
    },
    "gen_resource_variable_ops": {
        "resource_scatter_add": partial(scatters.into_rows, 1),
        "resource_scatter_sub": partial(scatters.into_rows, -1),
    },
    "gen_state_ops": {
        "resource_scatter_nd_add": partial(scatters.into_slices, 1),
        "resource_scatter_nd_sub": partial(scatters.into_slices, -1),
    },
}


def install(patches: Patches) -> list[str]:
    """Returns the functions that could not be routed."""
    missed = []
    for module, overrides in _OVERRIDES.items():
        for name, override in overrides.items():
            try:
                for function in _copies(module, name.removesuffix("?")):
                    patches.redirect(function, partial(_call, override, list(inspect.signature(function).parameters)))
            except (ImportError, AttributeError, ValueError):
                missed += [] if name.endswith("?") else [name]
    return missed


def _copies(module: str, name: str) -> Iterator[Any]:
    """`tf.raw_ops` holds a copy of each generated function."""
    found = importlib.import_module(f"tensorflow.python.ops.{module}")
    yield inspect.unwrap(getattr(found, name))
    if module.startswith("gen_"):
        yield inspect.unwrap(getattr(found, name.title().replace("_", "")))


def _call(
    override: Callable[..., Any], names: list[str], stock: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    if this_thread.wants_stock or not is_on_cpu():
        return stock(*args, **kwargs)
    given = dict(zip(names, args, strict=False), **kwargs)
    name = given.pop("name", None)
    try:
        if tf.executing_eagerly():
            result = override(**given)
        else:
            with tf.name_scope(name or stock.__name__) as scope:
                result = override(**given)
                result = tf.identity(result, name=scope) if name and tf.is_tensor(result) else result
    except (TypeError, ValueError, IndexError) as error:
        # A bad call gets TensorFlow's own error. One that would write has not written yet, and must not.
        if "resource" not in stock.__name__:
            stock(*args, **kwargs)
        if tf.executing_eagerly():
            raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
        raise
    return stock(*args, **kwargs) if result is NotImplemented else result
