"""Calling a function on NumPy's arrays, which have no gradients."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from samebits.audit.callers.caller import Caller, Function, Outputs, PreparedCall
from samebits.audit.callers.devices import CPU, Device, NoSuchDevice
from samebits.base.threads import threads_by
from samebits.kernels.codes import Buffer


class NumPyCaller(Caller):
    name = "numpy"
    module = np

    def __init__(self, device: Device) -> None:
        if device != CPU:
            raise NoSuchDevice

    def threads(self) -> int:
        return threads_by("OMP_NUM_THREADS")

    def prepare(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> PreparedCall:
        return lambda: Outputs([np.asarray(x) for x in function(**arrays)], [])
