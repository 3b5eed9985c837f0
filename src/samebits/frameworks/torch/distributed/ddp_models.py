"""Gives each `DistributedDataParallel` model the exact hook at its first forward pass, unless it has a hook."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled


class _Hook:
    """A model takes one hook, for good. So this gives way to the user's, and to PyTorch's when determinism is off."""

    def __init__(self, model: Any) -> None:
        self._model = weakref.ref(model)
        self._group = model.process_group
        self.users: tuple[object, Callable[..., Future[Tensor]]] | None = None

    @never_compiled
    def run(self, bucket: Any) -> Future[Tensor]:
        from samebits.frameworks.torch.distributed.ddp_hook import average

        if self.users:
            return self.users[1](self.users[0], bucket)
        model, counts = self._model(), None
        if model is not None:
            self._group = model.process_group
        if settings.current is None:
            return _stock_hook("allreduce")(self._group, bucket)
        if model is not None and internals.ddp_divides_by_active_ranks(model):
            # A rank that has run out of inputs joins in with zeros, outside any backward pass.
            counts = internals.is_in_backward_pass()
        return average(self._group, bucket.buffer(), counts)


# None for a model that has another hook, or can take none.
_hooks: weakref.WeakKeyDictionary[Any, _Hook | None] = weakref.WeakKeyDictionary()


# A model keeps our hook when determinism is turned off, so what lets the user's hook in is never undone.
_for_good: Patches | None = None


def install(patches: Patches) -> None:
    """Offer the exact hook to each model that runs, until `patches` is undone."""
    before_forward = getattr(DistributedDataParallel, internals.DDP_BEFORE_FORWARD)

    # This is set directly, since Dynamo would try to compile the wrapper that `patches.wrap` puts around it.
    @never_compiled
    def forward_then_hook(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        # This comes first, since it may register a hook for optimizers that run in the backward pass.
        prepared = before_forward(model, *args, **kwargs)
        _offer_hook(model)
        return prepared

    def hook_then_join(original: Callable[..., None], model: Any) -> None:
        # A rank with no inputs at all has no forward pass.
        _offer_hook(model)
        original(model)

    patches.attribute(DistributedDataParallel, internals.DDP_BEFORE_FORWARD, forward_then_hook)
    patches.wrap(DistributedDataParallel, internals.DDP_JOIN_BACKWARD, hook_then_join)


def _make_way_for_users_hooks() -> None:
    global _for_good
    if _for_good is None:
        _for_good = Patches()
        _for_good.wrap(DistributedDataParallel, "register_comm_hook", _register_users)
        _for_good.wrap(DistributedDataParallel, internals.DDP_REGISTER_BUILTIN_HOOK, _register_builtin)


def _offer_hook(model: Any) -> None:
    if settings.current is not None and not internals.ddp_has_python_reducer(model) and model not in _hooks:
        _hooks[model] = _register(model)


def _register(model: Any) -> _Hook | None:
    backends = {pair.rpartition(":")[2] for pair in dist.get_backend_config(model.process_group).split(",")}
    if hasattr(model, "reducer") and not internals.ddp_has_users_hook(model) and backends <= {"gloo", "nccl"}:
        # It refuses if one of PyTorch's built-in hooks is registered.
        with suppress(RuntimeError):
            internals.ddp_hook_reducer(model, hook := _Hook(model), _Hook.run)
            _make_way_for_users_hooks()
            return hook
    return None


def _stock_hook(name: str) -> Callable[..., Future[Tensor]]:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    hook: Callable[..., Future[Tensor]] = getattr(default_hooks, f"{name}_hook")
    return hook


def _register_builtin(original: Callable[..., None], /, model: Any, comm_hook_type: Any) -> None:
    if _hooks.get(model) is None:
        original(model, comm_hook_type)
    else:
        model.register_comm_hook(model.process_group, _stock_hook(comm_hook_type.name.lower()))


def _register_users(original: Callable[..., None], /, model: Any, state: object, hook: Callable[..., Any]) -> None:
    ours = _hooks.get(model)
    if ours is None or ours.users:
        original(model, state, hook)
    else:
        internals.ddp_record_hook(model, state, hook)
        ours.users = state, hook
