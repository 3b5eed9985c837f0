"""Calling a function on JAX's arrays, under `jit`."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import jax.scipy.special
import numpy as np

from samebits.audit.callers.caller import Caller, Function, NoSuchDevice, Program
from samebits.base.threads import threads_by
from samebits.kernels.codes import Buffer


def _with_gradients(function: Function, wanted: tuple[str, ...], given: dict[str, Any], seed: Any) -> Any:
    def last(*inputs: Any) -> Any:
        results = function(**given | dict(zip(wanted, inputs, strict=True)))
        return results[-1], results

    if not wanted:
        return last()[1], ()
    _, pull, results = jax.vjp(last, *(given[name] for name in wanted), has_aux=True)
    return results, pull(seed)


# One function on other values of the same shapes is not compiled again.
_both = jax.jit(_with_gradients, static_argnums=(0, 1))


class JaxCaller(Caller):
    name, module = "jax", jax

    def __init__(self, kind: str, number: int) -> None:
        try:
            self._device = jax.devices(kind)[number]
        except (RuntimeError, IndexError):
            raise NoSuchDevice from None

    def threads(self) -> int:
        return threads_by("PJRT_NPROC")

    def program(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> Program:
        placed, seed = jax.device_put((dict(arrays), cotangent), self._device)
        if constants:
            function = functools.partial(function, **{name: placed.pop(name) for name in constants})

        def run() -> tuple[list[Buffer], list[Buffer]]:
            with jax.default_device(self._device):
                results, grads = _both(function, tuple(wanted), placed, seed)
            return [np.asarray(x) for x in results], [np.asarray(x) for x in grads]

        return run


CALLER = JaxCaller
