"""The primitives as autograd functions. Their gradients are made of primitives, and so have gradients too.

Traces name a backward pass's steps after these classes, so their names must not change.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor

from samebits.arrays.gradients import SUM, ReduceDerivative, push_product_of_others
from samebits.frameworks.torch import load_adapter
from samebits.frameworks.torch.arrays import operators
from samebits.kernels.reductions import Reduce


def reduce_rows(base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce) -> Tensor:
    apply: Callable[..., Tensor] = (_Reduce if torch.compiler.is_compiling() else _EagerReduce).apply
    return apply(base, ids, src, segments, _Opaque(how))


def take_rows(rows: Tensor, ids: Tensor, some_negative: bool) -> Tensor:
    apply: Callable[..., Tensor] = (_Take if torch.compiler.is_compiling() else _EagerTake).apply
    return apply(rows, ids, some_negative)


def product_of_others(ids: Tensor, src: Tensor, segments: int) -> Tensor:
    apply: Callable[..., Tensor] = (_Others if torch.compiler.is_compiling() else _EagerOthers).apply
    return apply(ids, src, segments)


class _Context(Protocol):
    """Autograd's record of one call, with what our functions keep on it."""

    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    segments: int
    how: Reduce
    has_base: bool
    some_negative: bool

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...

    def save_for_forward(self, *tensors: Tensor | None) -> None: ...


class _Opaque:
    """Hides a tuple from `torch.func`, which would take it apart."""

    def __init__(self, value: Reduce) -> None:
        self.value = value


class _Reduce(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: _Opaque) -> Tensor:
        reduced: Tensor = torch.ops.samebits.reduce_rows(base, ids, src, segments, *how.value)
        return reduced

    @staticmethod
    def setup_context(
        ctx: _Context, inputs: tuple[Tensor | None, Tensor, Tensor, int, _Opaque], output: Tensor
    ) -> None:
        base, ids, src, ctx.segments, how = inputs
        ctx.how, ctx.has_base = how.value, base is not None
        if ctx.how.reduction in ("prod", "min", "max"):
            _save(ctx, ids, base, src, output)
        else:
            _save(ctx, ids)

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        derivative = _derivative(ctx)
        to_base = derivative.pull_to_base(grad) if ctx.has_base and ctx.needs_input_grad[0] else None
        to_src = derivative.pull_to_src(grad) if ctx.needs_input_grad[2] else None
        return to_base, None, to_src, None, None


class _Take(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(rows: Tensor, ids: Tensor, some_negative: bool) -> Tensor:
        if not some_negative:
            return rows.index_select(0, ids)
        # Every negative id takes a row of zeros that is put first.
        return torch.cat([rows.new_zeros(1, rows.shape[1]), rows]).index_select(0, ids.clamp(min=-1) + 1)

    @staticmethod
    def setup_context(ctx: _Context, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
        rows, ids, ctx.some_negative = inputs
        ctx.segments = rows.shape[0]
        _save(ctx, ids)

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        return load_adapter().reduce_rows(None, ctx.saved_tensors[0], grad, ctx.segments, SUM), None, None


class _Others(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(ids: Tensor, src: Tensor, segments: int) -> Tensor:
        products: Tensor = torch.ops.samebits.product_of_others(ids, src)
        return products

    @staticmethod
    def setup_context(ctx: _Context, inputs: tuple[Tensor, Tensor, int], output: Tensor) -> None:
        ids, src, ctx.segments = inputs
        _save(ctx, ids, src)

    @staticmethod
    def backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
        ids, src = ctx.saved_tensors
        return None, push_product_of_others(load_adapter(), ids, src.conj(), ctx.segments, grad), None


# Dynamo refuses a function that has a forward-mode rule, so those are in subclasses that it never meets.
class _EagerReduce(_Reduce):
    @staticmethod
    def jvp(ctx: _Context, base: Tensor | None, _: None, src: Tensor, *rest: None) -> Tensor:
        tangent: Tensor = _derivative(ctx).push(base, src)
        return tangent


class _EagerTake(_Take):
    @staticmethod
    def jvp(ctx: _Context, rows: Tensor, *rest: None) -> Tensor:
        return take_rows(rows, ctx.saved_tensors[0], ctx.some_negative)


class _EagerOthers(_Others):
    @staticmethod
    def jvp(ctx: _Context, _: None, src: Tensor, *rest: None) -> Tensor:
        ids, values = ctx.saved_tensors
        tangent: Tensor = push_product_of_others(load_adapter(), ids, values, ctx.segments, src)
        return tangent


def _save(ctx: _Context, *tensors: Tensor | None) -> None:
    """Keep tensors for the backward pass, and for the forward-mode rule where there is one."""
    ctx.save_for_backward(*tensors)
    if not torch.compiler.is_compiling():
        ctx.save_for_forward(*tensors)


def _derivative(ctx: _Context) -> ReduceDerivative:
    ids, *values = ctx.saved_tensors
    return ReduceDerivative(load_adapter(), ids, ctx.segments, ctx.how, ctx.has_base, *values)


def _setup_operator(ctx: _Context, inputs: tuple[Any, ...], output: Tensor) -> None:
    base, ids, src, segments, *how = inputs
    _Reduce.setup_context(ctx, (base, ids, src, segments, _Opaque(Reduce(*how))), output)


def _operator_backward(ctx: _Context, grad: Tensor) -> tuple[Tensor | None, ...]:
    # The operator takes the fields of `how` one by one, and each needs its None.
    return *_Reduce.backward(ctx, grad)[:-1], *(None for _ in Reduce._fields)


# An exported graph holds the bare operator.
torch.library.register_autograd(operators.REDUCE_ROWS, _operator_backward, setup_context=_setup_operator)
