"""Calling a function on PyTorch's tensors, eagerly."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from samebits.audit.callers.caller import Caller, Function, Outputs, PreparedCall
from samebits.audit.callers.devices import Device, NoSuchDevice
from samebits.base.errors import NondeterministicError
from samebits.frameworks.torch import internals
from samebits.kernels.codes import Buffer


class TorchCaller(Caller):
    name = "torch"
    module = torch

    def __init__(self, device: Device) -> None:
        try:
            self._device = torch.device("cuda" if device.kind == "gpu" else device.kind, device.number)
            torch.ones(1, device=self._device).item()
        except (RuntimeError, AssertionError, ImportError):
            raise NoSuchDevice from None

    def threads(self) -> int:
        return torch.get_num_threads()

    @contextmanager
    def deterministic_mode(self) -> Iterator[None]:
        # `use_deterministic_algorithms` would import the compiler, which takes seconds.
        was_on = torch.are_deterministic_algorithms_enabled()
        warns = torch.is_deterministic_algorithms_warn_only_enabled()
        internals.set_deterministic_switch(True, warn_only=False)
        try:
            yield
        finally:
            internals.set_deterministic_switch(was_on, warn_only=warns)

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, NondeterministicError) or "use_deterministic_algorithms" in str(error)

    def prepare(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> PreparedCall:
        tensors = {
            name: torch.tensor(x, device=self._device, requires_grad=name in wanted) for name, x in arrays.items()
        }
        placed_cotangent = torch.tensor(cotangent, device=self._device) if wanted else None

        def run() -> Outputs:
            results, inputs = function(**tensors), [tensors[name] for name in wanted]
            grads = torch.autograd.grad(results[-1], inputs, placed_cotangent, materialize_grads=True) if wanted else ()
            return Outputs([x.numpy(force=True) for x in results], [x.numpy(force=True) for x in grads])

        return run
