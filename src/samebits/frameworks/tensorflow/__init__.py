"""TensorFlow. The other modules here import it, so they are loaded only once the user has."""

from typing import TYPE_CHECKING

from samebits.frameworks.minimums import Minimum
from samebits.frameworks.protocols import Arrays, Determinism, Framework, Generators, Seeding, Switch, Tracer

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter


_ARRAY_TYPES = {"Operand", "Tensor", "Variable", "SparseTensor", "RaggedTensor", "IndexedSlices"}


def is_array_type(kind: type) -> bool:
    """Say whether a type is one of TensorFlow's tensors or variables, or our `Operand`, without importing either."""
    # Keras's variables claim TensorFlow's abstract type, from a package named `types`, but are no tensors.
    packages = (str(base.__module__).split(".") for base in kind.__mro__ if base.__name__ in _ARRAY_TYPES)
    return any(path[0] in ("tensorflow", "samebits") and "types" not in path for path in packages)


def _load_adapter() -> "Adapter":
    from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER

    return ADAPTER


def _load_determinism() -> Determinism:
    from samebits.frameworks.tensorflow import determinism

    return determinism


def _load_generators() -> Generators:
    from samebits.frameworks.tensorflow import generators

    return generators


def _load_tracer() -> Tracer:
    from samebits.frameworks.tensorflow.tracing import tracer

    return tracer


TENSORFLOW = Framework(
    "tensorflow",
    Arrays(is_array_type, _load_adapter),
    Switch(
        "TensorFlow's op determinism, ordered tf.data, and exact CPU kernels. "
        "A GPU keeps the framework's deterministic kernels",
        _load_determinism,
    ),
    Seeding("tf.random.set_seed", 63, _load_generators),
    _load_tracer,
    minimum=Minimum("tensorflow", "TensorFlow", "2.8"),
)
