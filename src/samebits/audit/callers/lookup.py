"""Finding the caller for a framework. Importing this module imports no framework."""

from collections.abc import Callable

from samebits.audit.callers.caller import Caller
from samebits.audit.callers.devices import CPU, Device
from samebits.audit.callers.numpy import NumPyCaller


def _torch(device: Device) -> Caller:
    from samebits.audit.callers.torch import TorchCaller

    return TorchCaller(device)


def _tensorflow(device: Device) -> Caller:
    from samebits.audit.callers.tensorflow import TensorFlowCaller

    return TensorFlowCaller(device)


def _jax(device: Device) -> Caller:
    from samebits.audit.callers.jax import JaxCaller

    return JaxCaller(device)


_CALLERS: dict[str, Callable[[Device], Caller]] = {
    "torch": _torch,
    "tensorflow": _tensorflow,
    "jax": _jax,
    "numpy": NumPyCaller,
}
# They are audited in this order.
FRAMEWORKS = tuple(_CALLERS)


def caller_for(framework: str, device: Device = CPU) -> Caller:
    """Import the framework, and return its caller. It raises `NoSuchDevice` if the framework lacks the device."""
    return _CALLERS[framework](device)
