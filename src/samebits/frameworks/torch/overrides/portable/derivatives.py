"""Higher derivatives, forward mode and `torch.func` for a layer whose kernels have only a first gradient.

Such a layer is written a second time from ordinary ops, with the same forward bits, and PyTorch differentiates that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals


def needs_composed(*tensors: Tensor | None) -> bool:
    """Whether a transform, a compiler or a subclass has to see ops that it knows."""
    return (
        internals.is_in_func_transform()
        or internals.is_in_forward_mode()
        or internals.is_compiler_mode_active()
        or any(x is not None and internals.has_own_dispatch(x) for x in tensors)
    )


def needs_composed_gradient(*grads: Tensor) -> bool:
    """Likewise in a backward pass, where gradients are on only if this one is to be differentiated in turn."""
    return torch.is_grad_enabled() or needs_composed(*grads)


def composed_gradients(
    composed: Callable[..., Any], inputs: Sequence[Any], wanted: Sequence[bool], grads: Sequence[Tensor]
) -> list[Tensor | None]:
    """The gradients of the wanted inputs, from running `composed` on them again."""
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad(), internals.without_autocast(), internals.outside_func_transforms():
        # A view of its own keeps an input's gradient from those of the others, which may be the same tensor.
        inputs = [x.view_as(x) if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)]
        results = composed(*inputs)
    leaves = [x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    found = iter(torch.autograd.grad(results, leaves, grads, create_graph=is_recorded))
    return [next(found) if is_wanted else None for is_wanted in wanted]
