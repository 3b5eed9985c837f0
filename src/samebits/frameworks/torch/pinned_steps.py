"""Finds a pinned run's training steps, with hooks alone.

A step is a call of an optimizer's `step`. In a loop that updates its weights by hand, it is whatever has happened to
the leaves of one backward pass by the time of the next.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from samebits.arrays.fingerprints import fingerprint
from samebits.base.patches import Patches
from samebits.frameworks.protocols import StepLog
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.module_names import ModuleNames

# The code of the wrapper that PyTorch puts around every optimizer's `step`.
_STEP_CODE = Optimizer.profile_hook_step(lambda: None).__code__


def install(log: StepLog, patches: Patches) -> None:
    steps = _Steps(log)
    patches.on_undo(register_optimizer_step_pre_hook(steps.before_step).remove)
    patches.on_undo(register_optimizer_step_post_hook(steps.after_step).remove)
    patches.wrap(torch.autograd, "backward", partial(steps.differentiate, "tensors"))
    patches.wrap(torch.autograd, "grad", partial(steps.differentiate, "outputs"))
    patches.on_undo(partial(torch.set_num_threads, torch.get_num_threads()))
    log.on_end.append(steps.finish)


class _Names(ModuleNames):
    def in_order(self, parameters: Sequence[Tensor]) -> list[Tensor]:
        """The parameters in their models' order, and then those that no model holds."""
        self.of_parameters(parameters)
        held = (x for model in self.models_holding(parameters) for x in _parameters_of(model))
        positions = {id(x): at for at, x in enumerate(held)}
        return sorted(parameters, key=lambda x: positions.get(id(x), math.inf))

    def models_holding(self, parameters: Sequence[Tensor]) -> list[torch.nn.Module]:
        """The outermost models that hold any of these parameters, once they have been named."""
        positions = {id(parameter): at for at, parameter in enumerate(parameters)}
        found = []
        for model in (reference() for reference in self._models):
            if model is not None and (held := [positions[id(x)] for x in _parameters_of(model) if id(x) in positions]):
                found.append((min(held), model))
        # The search finds models in the garbage collector's order, which a pin must not depend on.
        return [model for _, model in sorted(found, key=lambda pair: pair[0])]


class _Steps:
    def __init__(self, log: StepLog) -> None:
        self._log, self._names = log, _Names()
        self._models: dict[int, torch.nn.Module] = {}
        # The leaves of the latest backward pass that no optimizer has stepped since, with their fingerprints then.
        self._leaves: dict[int, tuple[Tensor, str]] = {}
        self._passes_running = 0

    def before_step(self, optimizer: Optimizer, *_: object) -> None:
        if _steps_running() == 1:
            self._add(_trained_by(optimizer), fingerprint)

    def after_step(self, optimizer: Optimizer, *_: object) -> None:
        # An optimizer that calls another's `step`, or its parent's, takes one step.
        if _steps_running() == 1 and (parameters := _trained_by(optimizer)):
            # A closure may have given a lazy parameter its first values.
            self._add(parameters, fingerprint)
            for parameter in parameters:
                self._leaves.pop(id(parameter), None)
            self._log.end_step(parameters)

    def differentiate(self, keyword: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Stand in for a function of autograd's whose first argument, `keyword`, is where the pass begins."""
        if not _steps_running():
            # Checkpointing runs passes inside a pass.
            if not self._passes_running:
                self._end_manual_step()
            for leaf in _leaves_under(args[0] if args else kwargs.get(keyword)):
                if id(leaf) not in self._leaves:
                    self._leaves[id(leaf)] = leaf, fingerprint(leaf)
        self._passes_running += 1
        try:
            return original(*args, **kwargs)
        finally:
            self._passes_running -= 1

    def finish(self) -> list[tuple[str, Tensor]]:
        """End the last step, and return the trained models' buffers and the parameters that were not trained."""
        self._end_manual_step()
        # A buffer that is not saved with the model is a cache.
        states = (torch.nn.Module.state_dict(model, keep_vars=True) for model in self._models.values())
        named = (pair for state in states for pair in state.items())
        return [(name, x) for name, x in named if isinstance(x, Tensor) and _has_values(x) and not self._log.knows(x)]

    def _end_manual_step(self) -> None:
        leaves, self._leaves = self._leaves, {}
        if changed := [leaf for leaf, before in leaves.values() if _has_values(leaf) and fingerprint(leaf) != before]:
            if not all(map(self._log.knows, changed)):
                changed = self._names.in_order(changed)
            self._add(changed, lambda leaf: leaves[id(leaf)][1])
            self._log.end_step(changed)

    def _add(self, parameters: list[Tensor], start_of: Callable[[Tensor], str]) -> None:
        if all(map(self._log.knows, parameters)):
            return
        for name, parameter in zip(self._names.of_parameters(parameters), parameters, strict=True):
            if not self._log.knows(parameter):
                self._log.add_parameter(name, parameter, start_of(parameter))
        self._models |= {id(model): model for model in self._names.models_holding(parameters)}


def _steps_running() -> int:
    """How many optimizers' `step` calls are on this thread's stack."""
    count, frame = 0, sys._getframe().f_back
    while frame:
        count += frame.f_code is _STEP_CODE
        frame = frame.f_back
    return count


def _has_values(tensor: Tensor) -> bool:
    return not (torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or internals.is_func_wrapper(tensor))


def _parameters_of(model: torch.nn.Module) -> Iterator[Tensor]:
    return (parameter for _, parameter in torch.nn.Module.named_parameters(model))


def _trained_by(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"] if _has_values(parameter)]


def _leaves_under(roots: object) -> list[Tensor]:
    """The tensors that a backward pass from these roots may reach, roughly in the order in which they were used."""
    tensors: Iterable[object] = roots if isinstance(roots, (list, tuple)) else [roots]
    waiting: list[Any] = [tensor.grad_fn for tensor in tensors if isinstance(tensor, Tensor)]
    seen, leaves = {None}, []
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad" and _has_values(node.variable):
                leaves.append(node.variable)
    return leaves[::-1]
