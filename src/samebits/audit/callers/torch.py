"""Calling a function on PyTorch's tensors, eagerly."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from samebits.audit.callers.caller import Caller, Function, NoSuchDevice, Program
from samebits.base.errors import NondeterministicError
from samebits.frameworks.torch import internals
from samebits.kernels.codes import Buffer


class TorchCaller(Caller):
    name, module = "torch", torch

    def __init__(self, kind: str, number: int) -> None:
        try:
            self._device = torch.device("cuda" if kind == "gpu" else kind, number)
            torch.ones(1, device=self._device).item()
        except (RuntimeError, AssertionError, ImportError):
            raise NoSuchDevice from None

    def threads(self) -> int:
        return torch.get_num_threads()

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        # `use_deterministic_algorithms` would import the compiler, which takes seconds.
        was_on, warns = (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        internals.set_deterministic_switch(True, warn_only=False)
        try:
            yield
        finally:
            internals.set_deterministic_switch(was_on, warn_only=warns)

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, NondeterministicError) or "use_deterministic_algorithms" in str(error)

    def program(
        self,
        function: Function,
        arrays: Mapping[str, Buffer],
        wanted: Sequence[str] = (),
        cotangent: Buffer | None = None,
        constants: Collection[str] = (),
    ) -> Program:
        tensors = {
            name: torch.tensor(x, device=self._device, requires_grad=name in wanted) for name, x in arrays.items()
        }
        seed = torch.tensor(cotangent, device=self._device) if wanted else None

        def run() -> tuple[list[Buffer], list[Buffer]]:
            results, inputs = function(**tensors), [tensors[name] for name in wanted]
            grads = torch.autograd.grad(results[-1], inputs, seed, materialize_grads=True) if wanted else ()
            return [x.numpy(force=True) for x in results], [x.numpy(force=True) for x in grads]

        return run


CALLER = TorchCaller
