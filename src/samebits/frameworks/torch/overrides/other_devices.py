"""A warning on an accelerator that has none of our kernels, such as Apple's MPS or Intel's XPU."""

import warnings
from functools import partial

import torch

from samebits.base.user_line import user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.exact import EXACT
from samebits.frameworks.torch.overrides.override import Override

_warned: set[str] = set()


def notices() -> list[Override]:
    """For each op that would be exact elsewhere, an override that warns and then leaves the call to PyTorch."""
    # This is the one that PyTorch was built for. Asking starts no device.
    device = torch.accelerator.current_accelerator()
    if device is None or device.type == "cuda":
        return []
    keys = (internals.key_of_device(device.type),)
    # The functional form is named, since an in-place one would be given a copy to write.
    ops = {exact.name + "".join(exact.op.partition(".")[1:]): exact.name for exact in EXACT}
    return [Override(op, partial(_warn, name, device.type), keys=keys, takes_backend=False) for op, name in ops.items()]


def _warn(op: str, device: str, /, *args: object, **kwargs: object) -> None:
    if device not in _warned:
        _warned.add(device)
        message = (
            f"samebits has no kernels for {device} tensors, so {op} and the other scatters stay PyTorch's own there. "
            "They may differ from run to run without an error. Use `samebits check` to see whether this run repeats."
        )
        warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))
