"""One small adapter a framework. An adapter is loaded only once its framework's arrays are met."""

import importlib
import sys

from samebits.arrays.adapter import Adapter
from samebits.arrays.numpy.adapter import NUMPY
from samebits.kernels.codes import Memo

_PACKAGES = {"tensorflow": "tensorflow", "jax": "jax", "jaxlib": "jax", "samebits": "tensorflow"}
_ARRAYS = {
    "Array",
    "ArrayImpl",
    "PRNGKeyArray",
    "Tracer",
    "Operand",
    "Tensor",
    "Variable",
    "SparseTensor",
    "RaggedTensor",
    "IndexedSlices",
}


def _adapter_for(kind: type) -> Adapter:
    for base in kind.__mro__:
        module = str(base.__module__)
        framework = _PACKAGES.get(module.partition(".")[0])
        # Keras's variables claim TensorFlow's abstract type, but are no tensors.
        if framework and base.__name__ in _ARRAYS and not module.startswith("tensorflow.python.types"):
            adapter: Adapter = getattr(
                importlib.import_module(f"samebits.frameworks.{framework}.arrays.adapter"), framework.upper()
            )
            return adapter
    return NUMPY


_BY_TYPE = Memo(_adapter_for)


def adapter_of(*values: object) -> Adapter:
    """The adapter of the first value that is a framework's array, or else NumPy's."""
    torch = sys.modules.get("torch")
    for value in values:
        if torch is not None and isinstance(value, torch.Tensor):
            from samebits.frameworks.torch.arrays.adapter import TORCH

            return TORCH
        if not isinstance(value, (int, float, list, tuple, type(None))) and _BY_TYPE[type(value)] is not NUMPY:
            return _BY_TYPE[type(value)]
    return NUMPY
