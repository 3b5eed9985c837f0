"""Calling a function on TensorFlow's tensors, eagerly."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from samebits.audit.callers.caller import Caller, Function, Outputs, PreparedCall
from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.base.threads import threads_by
from samebits.frameworks.tensorflow import internals
from samebits.kernels.codes import Buffer


class TensorFlowCaller(Caller):
    name = "tensorflow"
    module = tf

    def __init__(self, device: Device) -> None:
        devices = tf.config.list_logical_devices(device.kind.upper())
        if device.number >= len(devices):
            raise NoSuchDevice
        self._device = devices[device.number].name

    def threads(self) -> int:
        return threads_by("TF_NUM_INTRAOP_THREADS")

    @contextmanager
    def deterministic_mode(self) -> Iterator[None]:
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

    def prepare(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> PreparedCall:
        with tf.device(self._device):
            tensors = {name: tf.identity(x) for name, x in arrays.items()}
            inputs = [tensors[name] for name in wanted]
            placed_cotangent = tf.identity(cotangent) if wanted else None

        def run() -> Outputs:
            with tf.device(self._device):
                if not wanted:
                    return Outputs([np.asarray(x) for x in function(**tensors)], [])
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    results = function(**tensors)
                grads = tape.gradient(results[-1], inputs, placed_cotangent, unconnected_gradients="zero")
                return Outputs([np.asarray(x) for x in results], [np.asarray(tf.convert_to_tensor(x)) for x in grads])

        return run
