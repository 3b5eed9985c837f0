"""JAX. The other modules here import it, so they are loaded only once the user has."""

from typing import TYPE_CHECKING

from samebits.frameworks.minimums import Minimum
from samebits.frameworks.protocols import Arrays, Determinism, Framework, Switch, Tracer

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter


_ARRAY_TYPES = {"Array", "ArrayImpl", "PRNGKeyArray", "Tracer"}


def _is_array_type(kind: type) -> bool:
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__ if base.__name__ in _ARRAY_TYPES)
    return any(package in ("jax", "jaxlib") for package in packages)


def _load_adapter() -> "Adapter":
    from samebits.frameworks.jax.arrays.adapter import ADAPTER

    return ADAPTER


def _load_determinism() -> Determinism:
    from samebits.frameworks.jax import determinism

    return determinism


def _load_tracer() -> Tracer:
    from samebits.frameworks.jax import tracing

    return tracing


def _older_cpu() -> dict[str, str]:
    from samebits.frameworks.jax import xla_flags

    return xla_flags.for_older_cpu()


JAX = Framework(
    "jax",
    Arrays(_is_array_type, _load_adapter),
    Switch(
        "for JAX, XLA's deterministic flags, and exact CPU kernels. A GPU keeps the framework's deterministic kernels",
        _load_determinism,
    ),
    tracer=_load_tracer,
    older_cpu=_older_cpu,
    minimum=Minimum("jax", "JAX", "0.5"),
)
