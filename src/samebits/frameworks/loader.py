"""The frameworks that samebits knows. Importing this module imports none of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from samebits.base.memo import Memo
from samebits.frameworks import jax, keras, tensorflow, torch
from samebits.frameworks.protocols import Framework

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter

_Part = TypeVar("_Part")


def _checking_version(framework: Framework) -> Framework:
    """The same record, whose parts raise `TooOldError` in place of loading for a version that is too old."""
    if (minimum := framework.minimum) is None:
        return framework

    def checked(load: Callable[[], _Part]) -> Callable[[], _Part]:
        def check_and_load() -> _Part:
            minimum.require()
            return load()

        return check_and_load

    arrays, switch, seeding = framework.arrays, framework.switch, framework.seeding
    return framework._replace(
        arrays=arrays._replace(load=checked(arrays.load)) if arrays else None,
        switch=switch._replace(load=checked(switch.load)) if switch else None,
        seeding=seeding._replace(load=checked(seeding.load)) if seeding else None,
        tracer=checked(framework.tracer) if framework.tracer else None,
        flow=checked(framework.flow) if framework.flow else None,
        steps=checked(framework.steps) if framework.steps else None,
    )


# Generators are seeded in this order. Keras comes after the frameworks that it runs on.
FRAMEWORKS: tuple[Framework, ...] = tuple(
    map(_checking_version, (torch.TORCH, tensorflow.TENSORFLOW, jax.JAX, keras.KERAS, keras.TF_KERAS))
)


def _adapter_for_type(kind: type) -> "Adapter | None":
    return next((f.arrays.load() for f in FRAMEWORKS if f.arrays and f.arrays.owns_type(kind)), None)


_ADAPTERS = Memo(_adapter_for_type)


def adapter_for(value: object) -> "Adapter | None":
    """The adapter of a framework's array, loaded when the first such array is met. None for any other value."""
    # `torch.compile` follows this call, and could not follow the cache.
    if torch.is_tensor(value):
        return torch.load_adapter()
    return _ADAPTERS[type(value)]
