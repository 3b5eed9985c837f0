"""Copies from or to a lazily negated tensor, such as `z.conj().imag`.

PyTorch negates a complex destination afterwards, which gives a zero one sign in a vector and the other in the tail.
Only such copies reach this kernel, so that the others cost nothing.
"""

import warnings
from functools import partial

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals

_LIBRARY = torch.library.Library("aten", "IMPL")


def install(patches: Patches) -> None:
    patches.on_undo(partial(internals.unregister, _LIBRARY))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        internals.register(_LIBRARY, "aten::copy_", "Negative", _copy)


@internals.never_compiled
def _copy(out: Tensor, x: Tensor, non_blocking: bool = False) -> Tensor:
    with internals.without_torch_function():
        values = internals.lazily_negated(x).neg() if x.is_neg() else x
        if out.is_neg():
            internals.lazily_negated(out).copy_(values.to(out.dtype).neg(), non_blocking)
        else:
            out.copy_(values, non_blocking)
    return out
