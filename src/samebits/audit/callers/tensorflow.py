"""Calling a function on TensorFlow's tensors, eagerly."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from samebits.audit.callers.caller import Caller, Function, NoSuchDevice, Program
from samebits.base.threads import threads_by
from samebits.frameworks.tensorflow import internals
from samebits.kernels.codes import Buffer


class TensorFlowCaller(Caller):
    name, module = "tensorflow", tf

    def __init__(self, kind: str, number: int) -> None:
        devices = tf.config.list_logical_devices(kind.upper())
        if number >= len(devices):
            raise NoSuchDevice
        self._device = devices[number].name

    def threads(self) -> int:
        return threads_by("TF_NUM_INTRAOP_THREADS")

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        was_on = internals.is_op_determinism_enabled()
        tf.config.experimental.enable_op_determinism()
        try:
            yield
        finally:
            if not was_on:
                internals.disable_op_determinism()

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.UnimplementedError) and "determinis" in str(error).lower()

    def is_unsupported(self, error: Exception) -> bool:
        # A LookupError says that an op has no gradient.
        lacks = isinstance(error, (tf.errors.UnimplementedError, tf.errors.NotFoundError)) or type(error) is LookupError
        return lacks or super().is_unsupported(error)

    def program(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> Program:
        with tf.device(self._device):
            tensors = {name: tf.identity(x) for name, x in arrays.items()}
            inputs, seed = [tensors[name] for name in wanted], tf.identity(cotangent) if wanted else None

        def run() -> tuple[list[Buffer], list[Buffer]]:
            with tf.device(self._device):
                if not wanted:
                    return [np.asarray(x) for x in function(**tensors)], []
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    results = function(**tensors)
                grads = tape.gradient(results[-1], inputs, seed, unconnected_gradients="zero")
                return [np.asarray(x) for x in results], [np.asarray(tf.convert_to_tensor(x)) for x in grads]

        return run


CALLER = TensorFlowCaller
