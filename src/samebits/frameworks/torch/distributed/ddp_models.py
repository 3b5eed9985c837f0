"""Gives each `DistributedDataParallel` model the exact hook at its first forward pass, unless it has a hook."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled

# It takes a state of its own choice, and a bucket.
_CommHook = Callable[[Any, "internals.GradBucket"], Future[Tensor]]


class _UsersHook(NamedTuple):
    state: object
    function: _CommHook


class _Hook:
    """Our hook on one model.

    A model takes one hook, for good. So this gives way to the user's, and to PyTorch's when determinism is off.
    """

    def __init__(self, model: DistributedDataParallel) -> None:
        self._model = weakref.ref(model)
        self._group: dist.ProcessGroup = model.process_group
        self.users: _UsersHook | None = None

    @never_compiled
    def run(self, bucket: "internals.GradBucket") -> Future[Tensor]:
        from samebits.frameworks.torch.distributed.ddp_hook import average

        if self.users:
            return self.users.function(self.users.state, bucket)
        if (model := self._model()) is not None:
            self._group = model.process_group
            # PyTorch's hook would divide by all the ranks, so it cannot serve here even when determinism is off.
            if internals.ddp_divides_by_active_ranks(model):
                # A rank that has run out of inputs joins in with zeros, outside any backward pass.
                return average(self._group, bucket.buffer(), is_active=internals.is_in_backward_pass())
        if settings.current is None:
            return _stock_hook("allreduce")(self._group, bucket)
        return average(self._group, bucket.buffer())


# Each model that has been offered our hook, with None if it has another hook, or can take none.
_hooks: weakref.WeakKeyDictionary[DistributedDataParallel, _Hook | None] = weakref.WeakKeyDictionary()

# A model keeps our hook when determinism is turned off, so what lets the user's hook in is never undone.
_for_good: Patches | None = None


def install(patches: Patches) -> None:
    """Offer the exact hook to each model that runs, until `patches` is undone."""
    before_forward = getattr(DistributedDataParallel, internals.DDP_BEFORE_FORWARD)

    # This is set directly, since Dynamo would try to compile the wrapper that `patches.wrap` puts around it.
    @never_compiled
    def forward_then_hook(model: DistributedDataParallel, /, *args: object, **kwargs: object) -> object:
        # This comes first, since it may register a hook for optimizers that run in the backward pass.
        prepared = before_forward(model, *args, **kwargs)
        _offer_hook(model)
        return prepared

    def hook_then_join(original: Callable[..., None], model: DistributedDataParallel) -> None:
        # A rank with no inputs at all has no forward pass.
        _offer_hook(model)
        original(model)

    patches.attribute(DistributedDataParallel, internals.DDP_BEFORE_FORWARD, forward_then_hook)
    patches.wrap(DistributedDataParallel, internals.DDP_JOIN_BACKWARD, hook_then_join)


def _make_way_for_users_hooks() -> None:
    """Let hooks be registered on the models that have ours, from now until the process ends."""
    global _for_good
    if _for_good is None:
        _for_good = Patches()
        _for_good.wrap(DistributedDataParallel, "register_comm_hook", _register_users)
        _for_good.wrap(DistributedDataParallel, internals.DDP_REGISTER_BUILTIN_HOOK, _register_builtin)


def _offer_hook(model: DistributedDataParallel) -> None:
    if settings.current is not None and not internals.ddp_has_python_reducer(model) and model not in _hooks:
        _hooks[model] = _register(model)


def _register(model: DistributedDataParallel) -> _Hook | None:
    """Give a model our hook and return it, or return None if the model cannot take it."""
    backends = {pair.rpartition(":")[2] for pair in dist.get_backend_config(model.process_group).split(",")}
    if hasattr(model, "reducer") and not internals.ddp_has_users_hook(model) and backends <= {"gloo", "nccl"}:
        # It refuses if one of PyTorch's built-in hooks is registered.
        with suppress(RuntimeError):
            hook = _Hook(model)
            internals.ddp_hook_reducer(model, hook, _Hook.run)
            _make_way_for_users_hooks()
            return hook
    return None


def _stock_hook(name: str) -> _CommHook:
    """One of PyTorch's own Python hooks, such as "allreduce"."""
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    hook: _CommHook = getattr(default_hooks, f"{name}_hook")
    return hook


def _register_builtin(original: Callable[..., None], /, model: DistributedDataParallel, comm_hook_type: Enum) -> None:
    """Register one of PyTorch's C++ hooks. On a model that has ours, its twin in Python runs in its place."""
    if _hooks.get(model) is None:
        original(model, comm_hook_type)
    else:
        model.register_comm_hook(model.process_group, _stock_hook(comm_hook_type.name.lower()))


def _register_users(
    original: Callable[..., None], /, model: DistributedDataParallel, state: object, hook: _CommHook
) -> None:
    """Register the user's hook. On a model that has ours, ours calls it. A second one is refused by PyTorch."""
    ours = _hooks.get(model)
    if ours is None or ours.users:
        original(model, state, hook)
    else:
        internals.ddp_record_hook(model, state, hook)
        ours.users = _UsersHook(state, hook)
