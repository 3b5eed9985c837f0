"""Logs each optimizer's step: for each parameter its bits, and its gradient, state and update in the wider run."""

import random
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer

from samebits.frameworks.torch.backends.memory import view
from samebits.frameworks.torch.flow import wishes
from samebits.frameworks.torch.flow.call import plain_value
from samebits.frameworks.torch.flow.follower import Follower
from samebits.frameworks.torch.flow.shadows import bits_of, has_memory, moments_of
from samebits.frameworks.torch.flow.untrained import UntrainedValues
from samebits.frameworks.torch.internals import sparse_values
from samebits.frameworks.torch.tracing.steps import is_inner_step
from samebits.frameworks.torch.tracing.tensor_hashes import packed
from samebits.frameworks.torch.tracing.tracer import untraced
from samebits.trace.flow import Facts, Moments, Parameter, Sketch, Step

# A prime, so that a column of a weight does not fall into one bin.
_BINS = 61
# They choose among kernels for one rule.
_NO_MATHEMATICS = {"foreach", "fused", "capturable", "differentiable"}


class _Before(NamedTuple):
    """A parameter as its optimizer begins to change it."""

    tensor: Tensor
    name: str
    group: int
    bits: int
    values: Tensor
    gradient: Sketch | None
    nodes: tuple[int, ...]
    gradient_nodes: tuple[int, ...]
    state: dict[str, Moments]
    kept: dict[str, Any] | None


def _sketch(x: Tensor) -> Sketch:
    x = x.to_dense() if x.layout is not torch.strided else x
    x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    flat = view(packed(x if x.itemsize > 2 else x.float())).reshape(-1)
    whole = len(flat) - len(flat) % _BINS
    with np.errstate(all="ignore"):
        sums = flat[:whole].reshape(-1, _BINS).sum(0, dtype=np.float64)
        sums[: len(flat) - whole] += flat[whole:]
        return Sketch(float(np.einsum("i,i", flat, flat, dtype=np.float64)) ** 0.5, sums.tobytes())


def _other_generators() -> dict[str, int]:
    state = np.random.get_state(legacy=False)["state"]
    return {
        "Python's `random`": hash(random.getstate()[1]),
        "NumPy's global generator": hash(tuple(np.hstack([*state.values()]))),
    }


class Steps:
    def __init__(self, follower: Follower, facts: Facts, follows_ops: bool, after_step: Callable[[], None]) -> None:
        self._follower, self._facts, self._follows_ops, self._after_step = follower, facts, follows_ops, after_step
        self._before: list[_Before] = []
        self._groups: list[dict[str, Any]] = []
        # The bits that each parameter was left with, by its identity.
        self._left: dict[int, tuple[weakref.ref[Tensor], int]] = {}
        self._generators, self._untrained = _other_generators(), UntrainedValues(follower)

    def begin(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_inner_step(sys._getframe()):
            return None
        self._look(optimizer)
        if not callable(closure := args[1] if len(args) > 1 else kwargs.get("closure")):
            return None
        is_first = True

        def look_afterwards() -> Any:
            """As under Lightning, the gradients come only now. L-BFGS comes back with weights that it has moved."""
            nonlocal is_first
            self._follower.contexts.is_updating = False
            loss = closure()
            if is_first:
                self._look(optimizer)
            is_first, self._follower.contexts.is_updating = False, True
            return loss

        if len(args) > 1:
            return (args[0], look_afterwards, *args[2:]), kwargs
        return args, {**kwargs, "closure": look_afterwards}

    def _look(self, optimizer: Optimizer) -> None:
        self._follower.contexts.is_updating = True
        with untraced(), torch.no_grad():
            held = [(x, at) for at, group in enumerate(optimizer.param_groups) for x in group["params"]]
            held = [(x, at) for x, at in held if not torch.nn.parameter.is_lazy(x) and x.numel()]
            if not all(has_memory(x) for x, _ in held):
                self._facts.obstacle = "its parameters are sharded, or are no ordinary tensors"
                held = []
            names = self._follower.contexts.names.of_parameters(x for x, _ in held)
            self._before = [
                self._parameter_before(optimizer, *pair, name) for pair, name in zip(held, names, strict=True)
            ]
            keys = optimizer.defaults.keys() - _NO_MATHEMATICS
            self._groups = [
                {key: plain_value(x) for key, x in group.items() if key in keys} for group in optimizer.param_groups
            ]

    def _wide(self, x: Tensor) -> Tensor:
        if not (has_memory(x) or x.is_sparse):
            return x
        # This finds the shadow of what was loaded, and drops that of what was changed unseen.
        self._nodes_of(x)
        return self._follower.shadows.value(x)

    def _nodes_of(self, x: Tensor | None) -> tuple[int, ...]:
        x = sparse_values(x) if x is not None and x.is_sparse else x
        if x is None or not has_memory(x) or not self._follows_ops:
            return ()
        context = self._follower.contexts.current(sys._getframe())
        return tuple(node for node, _ in self._follower.writes_or_source(x, context))

    def _parameter_before(self, optimizer: Optimizer, x: Tensor, group: int, name: str) -> _Before:
        state, grad, kept = dict(optimizer.state.get(x, {})), x.grad, None
        if self._follower.wishes.wants_parameter(name):
            given = {"parameter": x, "gradient": grad, **state}
            kept = {
                key: value.detach().clone() if isinstance(value, Tensor) else plain_value(value)
                for key, value in given.items()
            }
        moments = {
            str(key): moments_of(self._wide(value)) if isinstance(value, Tensor) else (value, abs(value), value * value)
            for key, value in state.items()
            if isinstance(value, int | float) or (isinstance(value, Tensor) and has_memory(value))
        }
        gradient = None if grad is None else _sketch(self._wide(grad))
        return _Before(
            x,
            name,
            group,
            bits_of(x),
            self._wide(x).clone(),
            gradient,
            self._nodes_of(x),
            self._nodes_of(grad),
            moments,
            kept,
        )

    def end(self, optimizer: Optimizer, *_: object) -> None:
        if is_inner_step(sys._getframe()):
            return
        follower = self._follower
        with untraced(), torch.no_grad():
            parameters = list(map(self._parameter, self._before))
            untrained = self._untrained.now(self._left) if self._follows_ops else []
        generators = _other_generators()
        step = Step(
            *(type(optimizer).__name__, self._groups, parameters, follower.contexts.current(sys._getframe())),
            untrained=untrained,
            draws=follower.draws,
            other_generators={name: state for name, state in generators.items() if state != self._generators[name]},
            is_followed=self._follows_ops and threading.current_thread() is threading.main_thread(),
            rank=wishes.rank(),
            end=follower.count,
            time=time.time(),
        )
        follower.writer.write(step)
        self._before, self._generators, follower.draws, follower.contexts.is_updating = [], generators, [], False
        follower.wishes.step += 1
        self._after_step()

    def _parameter(self, before: _Before) -> Parameter:
        x, (reference, left) = before.tensor, self._left.get(id(before.tensor), (lambda: None, None))
        start = None if reference() is x and left == before.bits else _sketch(before.values)
        self._left[id(x)] = weakref.ref(x), (after := bits_of(x))
        if before.kept is not None:
            self._follower.wishes.save_parameter(x, before.kept)
        update = _sketch(torch.sub(self._wide(x), before.values, out=before.values))
        nodes = before.nodes, before.gradient_nodes, self._nodes_of(x)
        real = before.name, tuple(x.shape), before.group, before.bits, after, _sketch(x.detach())
        return Parameter(*real, start, before.gradient, update, before.state, *nodes)
