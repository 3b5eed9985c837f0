"""The fused optimizers, and Adam in every form. The others are made of ops that are covered one by one."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.own_ops import operator
from samebits.frameworks.torch.overrides.portable.records import DONE, Entry, covers


@lru_cache(16)
def _power(base: float, exponent: int) -> float:
    """By squaring, since `**` goes to the C library, whose last bit varies."""
    result = 1.0
    while exponent > 0:
        result, base, exponent = result * base if exponent & 1 else result, base * base, exponent >> 1
    return result


def _gradients(
    weights: list[Tensor],
    grads: list[Tensor],
    decay: float,
    maximize: bool,
    scale: Tensor | None,
    found_inf: Tensor | None,
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each weight's position, the weight, and the gradient to step by. There are none if the step is to be skipped."""
    if found_inf is not None and found_inf.item() == 1:
        return
    for position, (weight, grad) in enumerate(zip(weights, grads, strict=True)):
        if scale is not None:
            core.map("divide", grad, grad, scale.view(()))
        if maximize:
            grad = core.map("negate", REAL, grad)
        yield position, weight, core.map("add_scaled", REAL, grad, weight, decay) if decay else grad


def _adam(
    decouples: bool,
    weights: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    greatest: list[Tensor],
    steps: list[Tensor],
    *,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> Any:
    lr = float(lr)
    shrink, decay = (1 - lr * weight_decay, 0.0) if decouples else (1.0, weight_decay)
    for at, weight, grad in _gradients(weights, grads, decay, maximize, grad_scale, found_inf):
        step, mean, square = int(steps[at].item()), means[at], squares[at]
        ending = math.sqrt(1 - _power(beta2, step)), eps, -lr / (1 - _power(beta1, step))
        inputs = weight, grad, mean, square, shrink, 1 - beta1, beta2, 1 - beta2, *ending
        core.map("adam", [REAL if amsgrad else weight, mean, square], *inputs)
        if amsgrad:
            core.map("maximum", greatest[at], greatest[at], square)
            core.map("adam_update", weight, weight, mean, greatest[at], shrink, *ending)
    return DONE


covers("_fused_adam_", "_fused_adam_.tensor_lr", entry=Entry.CHECKED, alone=True)(partial(_adam, False))
covers("_fused_adamw_", "_fused_adamw_.tensor_lr", entry=Entry.CHECKED, alone=True)(partial(_adam, True))


@operator(
    "(Tensor(a!)[] weights, Tensor[] grads, Tensor(b!)[] means, Tensor(c!)[] squares, Tensor(d!)[] greatest, "
    "Tensor(e!)[] steps, bool decoupled_weight_decay, float lr, float beta1, float beta2, float weight_decay, "
    "float eps, bool amsgrad, bool maximize) -> ()"
)
def _adam_step(*arguments: Any) -> None:
    for step in arguments[5]:
        core.map("add", step, step, 1)
    _adam(arguments[6], *arguments[:6], **dict(zip(_ADAM_OPTIONS[1:], arguments[7:], strict=True)))


_ADAM_OPTIONS = "decoupled_weight_decay", "lr", "beta1", "beta2", "weight_decay", "eps", "amsgrad", "maximize"


def adam_loop(original: Callable[..., None], /, *lists: list[Tensor], **options: Any) -> None:
    """Adam's plain and `foreach` forms as one op. It takes their very steps, but for a `beta ** step` of its own."""
    tensors = list(itertools.chain(*lists))
    is_plain = len(lists) == 6 and not options.get("differentiable") and not options.get("capturable")
    is_plain &= all(type(options.get(name)) in (float, int, bool) for name in _ADAM_OPTIONS)
    is_plain &= options.get("grad_scale") is None and options.get("found_inf") is None
    if not is_plain or not all(type(x) in (Tensor, torch.nn.Parameter) for x in tensors):
        return original(*lists, **options)
    if options.get("has_complex") and not any(x.is_sparse or x.is_conj() for x in tensors):
        # As in PyTorch, each part is a parameter of its own.
        lists = tuple([torch.view_as_real(x) if x.is_complex() else x for x in own] for own in lists)
        tensors = list(itertools.chain(*lists))
    with internals.without_torch_function():
        is_ours = not core.kinds(tensors) & ~(core.HAS_FLOATS | core.HAS_DOUBLES) and all(map(core.is_wide, tensors))
    if not is_ours or internals.is_in_func_transform():
        return original(*lists, **options)
    _adam_step(*lists, *(options[name] for name in _ADAM_OPTIONS))
    torch.autograd.graph.increment_version(lists[0])
    return None


@covers("_fused_sgd_", "_fused_sgd_.tensor_lr", entry=Entry.CHECKED, alone=True)
def sgd(
    weights: list[Tensor],
    grads: list[Tensor],
    buffers: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: float | Tensor,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> Any:
    for at, weight, grad in _gradients(weights, grads, weight_decay, maximize, grad_scale, found_inf):
        if momentum:
            if is_first_step:
                core.map("copy", buffers[at], grad)
            else:
                core.map("momentum", buffers[at], buffers[at], momentum, grad, 1 - dampening)
            grad = core.map("add_scaled", REAL, grad, buffers[at], momentum) if nesterov else buffers[at]
        core.map("add_scaled", weight, weight, grad, -float(lr))
    return DONE


@covers("_fused_adagrad_", "_fused_adagrad_.tensor_lr", entry=Entry.CHECKED, alone=True)
def adagrad(
    weights: list[Tensor],
    grads: list[Tensor],
    sums: list[Tensor],
    steps: list[Tensor],
    *,
    lr: float | Tensor,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> Any:
    for at, weight, grad in _gradients(weights, grads, weight_decay, maximize, grad_scale, found_inf):
        core.map("addcmul", sums[at], sums[at], grad, grad, 1)
        core.map(
            "adam_update",
            weight,
            weight,
            grad,
            sums[at],
            1,
            1,
            eps,
            -float(lr) / (1 + (steps[at].item() - 1) * lr_decay),
        )
    return DONE
