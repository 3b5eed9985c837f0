"""Calling a function on JAX's arrays, under `jit`."""

import functools
from collections.abc import Collection, Mapping, Sequence

import jax
import jax.scipy.special
import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.callers.caller import Caller, Function, Outputs, PreparedCall
from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.base.threads import threads_by
from samebits.kernels.codes import Buffer


def _with_gradients(
    function: Function, wanted: tuple[str, ...], given: dict[str, Array], cotangent: Array | None
) -> tuple[Sequence[Array], Sequence[Array]]:
    """Return the function's results, and the last one's gradients for the arrays named in `wanted`."""

    def last(*inputs: Array) -> tuple[Array, Sequence[Array]]:
        results = function(**given | dict(zip(wanted, inputs, strict=True)))
        return results[-1], results

    if not wanted:
        return last()[1], ()
    _, pull, results = jax.vjp(last, *(given[name] for name in wanted), has_aux=True)
    return results, pull(cotangent)


# One function on other values of the same shapes is not compiled again.
_compiled = jax.jit(_with_gradients, static_argnums=(0, 1))


class JaxCaller(Caller):
    name = "jax"
    module = jax

    def __init__(self, device: Device) -> None:
        try:
            self._device = jax.devices(device.kind)[device.number]
        except (RuntimeError, IndexError):
            raise NoSuchDevice from None

    def threads(self) -> int:
        return threads_by("PJRT_NPROC")

    def prepare(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> PreparedCall:
        placed, placed_cotangent = jax.device_put((dict(arrays), cotangent), self._device)
        if constants:
            function = functools.partial(function, **{name: placed.pop(name) for name in constants})

        def run() -> Outputs:
            with jax.default_device(self._device):
                results, grads = _compiled(function, tuple(wanted), placed, placed_cotangent)
            return Outputs([np.asarray(x) for x in results], [np.asarray(x) for x in grads])

        return run
