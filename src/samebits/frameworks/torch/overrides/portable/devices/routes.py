"""Says where a call with a GPU's tensors runs. The first of these that applies is taken:

1. PyTorch's own kernel, if `stock_kernels.py` shows it to be safe.
2. Our kernel with the device's primitives, if its family is listed here.
3. The CPU, if the call is portable there.
4. Nowhere: it is refused.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.nested_tensors import tensors_in
from samebits.frameworks.torch.overrides.portable import safe
from samebits.frameworks.torch.overrides.portable.devices import current, generators, host
from samebits.frameworks.torch.overrides.portable.devices.first_use import primitives_for
from samebits.frameworks.torch.overrides.portable.devices.stock_kernels import Verdict
from samebits.frameworks.torch.overrides.portable.records import Kernel, Record
from samebits.frameworks.torch.overrides.portable.stock import Arguments, Keywords, Stock
from samebits.frameworks.torch.overrides.portable.values import is_ordinary

# The modules of `ops/` whose kernels use nothing but the primitives and other ops, and make no tensor on the CPU.
_FAMILIES = """
    activations arithmetic average_pooling convolution draws folding functions interpolation lengths likelihoods
    loss_scaling losses max_pooling norms optimizers ordering padding products ranges rectifiers reductions softmax
    tangents
"""
# The ops among them that need the CPU's generator, its scan, or a kernel of PyTorch's that is safe only there.
_ON_CPU = "random", "cumsum", "max_pool3d", "max_unpool", "adaptive_max", "fractional_max", "_unique", "unique", "mode"
_CPU = torch.device("cpu")


def has_device_kernel(record: Record) -> bool:
    return record.module.rpartition(".")[2] in _FAMILIES.split() and not record.op.startswith(_ON_CPU)


def device_of(tensors: list[Tensor], kwargs: Keywords) -> torch.device | None:
    """The GPU that a call is for. With the Triton kernels forced, the CPU counts as one."""
    for x in tensors:
        if x.is_cuda:
            return x.device
    if (wanted := kwargs.get("device")) is not None and wanted.type == "cuda":
        return torch.device("cuda", torch.cuda.current_device() if wanted.index is None else wanted.index)
    return _CPU if current.IS_FORCED and all(x.is_cpu for x in tensors) else None


def run_own_op(op: internals.Operator, function: Callable[..., Any], /, *args: Any) -> Any:
    """Call the function behind an operator of our own where its tensors are."""
    device = device_of(tensors_in(args), {})
    primitives = None if device is None else primitives_for(device)
    if device is None or primitives:
        return current.call_with(primitives, function, *args)
    host.note(safe.name_of(op.name()).removeprefix("portable_"))
    return host.run(op, partial(current.call_with, None, function), device, *args)


class Route:
    """The kernel of one overload, in a process that may have a GPU. `kernel` is what it would be without."""

    def __init__(self, stock: Stock, kernel: Kernel, is_covered: bool, is_on_device: bool) -> None:
        self._stock, self._kernel, self._is_covered, self._is_on_device = stock, kernel, is_covered, is_on_device
        self._as_without_gpu = partial(current.call_with, None, kernel)
        self._verdict: Verdict | None = None
        self._is_for_each = stock.name.startswith("_foreach_")
        if is_covered:
            stock.on_host = self._on_host

    @internals.never_compiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with internals.without_torch_function():
            tensors = tensors_in((*args, *kwargs.values()))
            if (device := device_of(tensors, kwargs)) is not None:
                return self._with_cpu_generator(device, tensors, args, kwargs)
        return self._as_without_gpu(*args, **kwargs)

    def _with_cpu_generator(
        self, device: torch.device, tensors: list[Tensor], args: Arguments, kwargs: Keywords
    ) -> Any:
        given = next((x for x in (*args, *kwargs.values()) if isinstance(x, torch.Generator)), None)
        # An op that is let through needs the device's own generator.
        if given is None or given.device.type == "cpu" or not (self._is_covered or self._stock.is_always_safe):
            return self._route(device, tensors, args, kwargs)
        with generators.on_cpu(given) as twin:
            others = {name: twin if x is given else x for name, x in kwargs.items()}
            return self._route(device, tensors, tuple(twin if x is given else x for x in args), others)

    def _route(self, device: torch.device, tensors: list[Tensor], args: Arguments, kwargs: Keywords) -> Any:
        stock, primitives = self._stock, primitives_for(device)
        if self._is_for_each and stock.is_always_safe:
            # The CPU's kernel calls the plain op for each tensor.
            return stock.run_on_cpu(args, kwargs)
        self._verdict = self._verdict or Verdict(stock.op)
        if self._verdict.allows(tensors, args, kwargs, primitives is not None):
            return self._as_without_gpu(*args, **kwargs) if device == _CPU else stock.run(tensors, args, kwargs)
        is_real = all(is_ordinary(x) and not x.is_complex() for x in tensors)
        if self._is_on_device and primitives and is_real and not stock.takes_as_integers(args, kwargs):
            if device != _CPU and any(x.is_cpu and x.numel() > 1 for x in tensors):
                raise RuntimeError(
                    f"{stock.name}: Expected all tensors to be on the same device, but found {device} and cpu"
                )
            return current.call_with(primitives, self._kernel, *args, **kwargs)
        is_collective = "c10d" in stock.op.partition("::")[0]
        if self._is_covered or (stock.is_safe_on_cpu(tensors, args, kwargs) and not is_collective):
            return self._on_host(args, kwargs)
        return self._as_without_gpu(*args, **kwargs)

    def _on_host(self, args: Arguments, kwargs: Keywords) -> Any:
        device = device_of(tensors_in((*args, *kwargs.values())), kwargs)
        assert device is not None
        result = host.run(self._stock.operator, self._as_without_gpu, device, *args, **kwargs)
        host.note(safe.names_to_allow(self._stock.op)[0])
        return result
