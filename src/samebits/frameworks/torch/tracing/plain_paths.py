"""Keeps PyTorch on the paths that it takes in an untraced run.

While any dispatch mode is on, PyTorch treats every tensor as a subclass (`isTensorSubclassLike`), and some ops and
gradients take a path that subclasses can follow. Most such paths only avoid writing in place. Those listed here give
other bits or skip a check, so they run with the tracer hidden, and each counts as one op. A test compares every op of
PyTorch's catalogue with and without the tracer.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.storage_notes import expect_writes_anywhere
from samebits.frameworks.torch.tracing.tensor_hashes import is_plain
from samebits.frameworks.torch.tracing.tracer import Tracer, active_tracer, untraced

_Condition = Callable[..., bool]


def _needs_no_gradient(matrix: Tensor, *_: object) -> bool:
    """With a gradient, PyTorch computes the vectors as well as the values, and so it does for a subclass."""
    return not (matrix.requires_grad and torch.is_grad_enabled())


def _has_batch_of_one(a: Tensor, b: Tensor) -> bool:
    """PyTorch drops a batch of one from an operand that needs a gradient, and from a subclass."""
    return a.ndim == b.ndim == 3 and a.shape[0] != b.shape[0] and 1 in (a.shape[0], b.shape[0])


def _is_autocast_on(first: Tensor, *_: object) -> bool:
    """Autocast reaches the matrix products inside a kernel, but is off in a mode's handler."""
    return torch.is_autocast_enabled(first.device.type)


def _value_needs_gradient(_: Tensor, mask: Tensor, value: Tensor) -> bool:
    return value.requires_grad


def _always(*_: object) -> bool:
    return True


# Ops that give other bits under a mode, each with the calls in which it does.
_RESULTS: dict[str, _Condition] = {
    "linalg_svdvals": _needs_no_gradient,
    "linalg_eigvals": _needs_no_gradient,
    "linalg_eigvalsh": _needs_no_gradient,
    "matmul": _has_batch_of_one,
    "_trilinear": _is_autocast_on,
    "affine_grid_generator": _is_autocast_on,
    "linalg_matrix_exp": _is_autocast_on,
    "linalg_pinv.atol_rtol_tensor": _is_autocast_on,
}
# Ops whose derivatives do.
_DERIVATIVES: dict[str, _Condition] = {
    "prod": _always,
    "prod.dim_int": _always,
    "cumprod": _always,
    "cumprod_": _always,
    "masked_fill.Tensor": _value_needs_gradient,
    "masked_fill_.Tensor": _value_needs_gradient,
    "_linalg_det": _always,
    "_linalg_eigh": _always,
    "linalg_eig": _always,
    "linalg_householder_product": _always,
    "ormqr": _always,
}


class _Hidden(threading.local):
    """The tracers that are hidden while this thread runs a backward node, by the node's number."""

    def __init__(self) -> None:
        self.tracers: dict[int, Tracer] = {}


_hidden = _Hidden()


def install(patches: Patches) -> None:
    internals.wrap_jit_tracing(patches, _trace_for_jit)
    for overload in (*_RESULTS, *_DERIVATIVES):
        internals.wrap_autograd_kernel(patches, overload, partial(_call, overload))


def _trace_for_jit(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Hide the tracer from `torch.jit.trace`, which would record our ops, and whose sizes a mode turns into numbers."""
    modes = internals.dispatch_modes()
    with internals.without_dispatch_modes(), ExitStack() as exits:
        for mode in modes:
            if not isinstance(mode, Tracer):
                internals.push_dispatch_mode(mode)
                exits.callback(internals.pop_dispatch_mode)
        expect_writes_anywhere()
        return original(*args, **kwargs)


def _sole_tracer() -> Tracer | None:
    """The tracer, if it is the only mode that is on."""
    if internals.count_dispatch_modes() != 1 or internals.is_in_func_transform() or is_capturing():
        return None
    return None if internals.is_key_excluded(torch.DispatchKey.Python) else active_tracer()


def _hashable(values: Sequence[object]) -> list[object]:
    """The values without the batched tensors of a vectorized backward pass, which have no memory of their own."""
    return [x for x in values if not (isinstance(x, Tensor) and is_plain(x) and not internals.has_storage(x))]


@internals.never_compiled
def _call(overload: str, stock: Callable[[], Any], args: Sequence[object]) -> Any:
    """Run one of the listed ops, from just above autograd."""
    is_of_result = overload in _RESULTS
    if internals.is_compiler_mode_active() or internals.is_in_func_transform():
        return stock()
    with internals.without_torch_function():
        takes_other_path = (_RESULTS if is_of_result else _DERIVATIVES)[overload](*args)
    if not takes_other_path:
        return stock()
    name = f"aten.{overload.partition('.')[0]}"
    # In forward mode, the derivative is computed along with the op.
    tracer = _sole_tracer() if is_of_result or internals.is_in_forward_mode() else None
    result = _run_hidden(tracer, name, stock, args) if tracer else stock()
    with internals.without_torch_function():
        if not is_of_result and (node := _tensors_in(result)[0].grad_fn):
            number = internals.number_of_node(node)
            node.register_prehook(partial(_before_node, number))
            node.register_hook(partial(_after_node, number, name))
    return result


def _tensors_in(result: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return (result,) if isinstance(result, Tensor) else result


def _run_hidden(tracer: Tracer, name: str, stock: Callable[[], Any], args: Sequence[object]) -> Any:
    with untraced(), torch.no_grad():
        record = tracer.begin()
        record.add_inputs(_hashable(args))
    internals.pop_dispatch_mode()
    try:
        result = stock()
    finally:
        internals.push_dispatch_mode(tracer)
    with untraced(), torch.no_grad():
        # This gives the op's line to the nodes that it has just made.
        tracer.begin()
        record.finish(name, _hashable(_tensors_in(result)))
    return result


@internals.never_compiled
def _before_node(number: int, given: Sequence[Tensor | None]) -> None:
    """Hide the tracer. If the node raises, autograd itself puts the thread's modes back."""
    _hidden.tracers.pop(number, None)
    if tracer := _sole_tracer():
        internals.pop_dispatch_mode()
        _hidden.tracers[number] = tracer


@internals.never_compiled
def _after_node(number: int, name: str, gradients: Sequence[Tensor | None], given: Sequence[Tensor | None]) -> None:
    if tracer := _hidden.tracers.pop(number, None):
        with untraced(), torch.no_grad():
            record = tracer.begin()
            record.add_inputs(_hashable(given))
            record.finish(name, _hashable(gradients))
        internals.push_dispatch_mode(tracer)
