"""Finding the arrays that objects of Keras, TensorFlow and JAX hold, without importing any of them."""

from collections.abc import Iterable, Mapping
from typing import Any

_PACKAGES = ("keras", "tf_keras", "tensorflow")
_MODULES = {"Layer", "Module"}
_TRAINING_STATE = {"Optimizer", "OptimizerV2", "Metric"}
_GENERATORS = {"Generator", "SeedGenerator"}


def _class_names(value: object) -> set[str]:
    """Return the names of the classes of Keras and TensorFlow that the value is an instance of."""
    return {kind.__name__ for kind in type(value).__mro__ if str(kind.__module__).partition(".")[0] in _PACKAGES}


def unwrap_variable(value: Any) -> Any:
    """Return the back end's own array or variable inside a Keras 3 variable or a JAX `Ref`, or else the value."""
    # This is written so that `torch.compile` can follow it.
    name = type(value).__name__
    if name == "Ref" and type(value).__module__.partition(".")[0] == "jax":
        return value[...]
    return value.value if name in ("Variable", "KerasVariable") and hasattr(value, "path") else value


def weights_of(value: Any) -> list[object] | None:
    """Return the variables of a layer, model, optimizer, metric, generator or `tf.Module`, and None for anything else.

    Their names are left out, since those count up.
    """
    classes = _class_names(value)
    if classes & _TRAINING_STATE:
        return list(value.variables() if callable(value.variables) else value.variables)
    if classes & _MODULES:
        found: dict[int, object] = {}
        _collect_weights(value, found, set())
        return list(found.values())
    return [value.state] if classes & _GENERATORS else None


def _collect_weights(value: Any, found: dict[int, object], seen: set[int]) -> None:
    """Add to `found` each weight that the value holds, at any depth.

    Keras 3 and `tf.Module` each list only their own kind of variable, though either may hold the other's.
    """
    classes = _class_names(value)
    if id(value) in seen or classes & _TRAINING_STATE:
        return
    seen.add(id(value))
    children: Iterable[object] = ()
    if classes & _MODULES:
        for weight in value.weights if "Layer" in classes else value.variables:
            found.setdefault(id(unwrap_variable(weight)), weight)
        # Keras 2's layers are modules too, and list both kinds.
        if not _MODULES.issubset(classes):
            children = [child for _, child in sorted(vars(value).items())]
    elif "Variable" in classes:
        # Keras's own variables that are no weights are the states of generators.
        if unwrap_variable(value) is value:
            found.setdefault(id(value), value)
    elif isinstance(value, Mapping):
        children = list(value.values())
    elif isinstance(value, (list, tuple)):
        children = list(value)
    for child in children:
        _collect_weights(child, found, seen)
