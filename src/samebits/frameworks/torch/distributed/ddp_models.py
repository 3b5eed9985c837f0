"""Gives each `DistributedDataParallel` model the exact hook at its first forward pass, unless it has a hook."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.torch.dynamo import never_compiled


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
        if model is not None and model._join_config.enable and not model._divide_by_initial_world_size:
            # A rank that has run out of inputs joins in with zeros, outside any backward pass.
            counts = torch._C._current_graph_task_id() != -1
        return average(self._group, bucket.buffer(), counts)


# None for a model that has another hook, or can take none.
_hooks: weakref.WeakKeyDictionary[Any, _Hook | None] = weakref.WeakKeyDictionary()


def install(patches: Patches) -> None:
    kind: Any = torch.nn.parallel.DistributedDataParallel
    pre_forward = kind._pre_forward

    @never_compiled
    def hook_then_forward(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        # This comes first, since it may register a hook for optimizers that run in the backward pass.
        prepared = pre_forward(model, *args, **kwargs)
        _offer_hook(model)
        return prepared

    def hook_then_join(original: Callable[..., None], model: Any) -> None:
        # A rank with no inputs at all has no forward pass.
        _offer_hook(model)
        original(model)

    patches.attribute(kind, "_pre_forward", hook_then_forward)
    patches.wrap(kind, "register_comm_hook", _register_users)
    patches.wrap(kind, "_register_builtin_comm_hook", _register_builtin)
    patches.wrap(kind, "_match_all_reduce_for_bwd_pass", hook_then_join)


def _offer_hook(model: Any) -> None:
    if not model._use_python_reducer and model not in _hooks:
        _hooks[model] = _register(model)


def _register(model: Any) -> _Hook | None:
    backends = {pair.rpartition(":")[2] for pair in dist.get_backend_config(model.process_group).split(",")}
    if hasattr(model, "reducer") and not model._comm_hooks and backends <= {"gloo", "nccl"}:
        # It refuses if one of PyTorch's built-in hooks is registered.
        with suppress(RuntimeError):
            dist._register_comm_hook(model.reducer, hook := _Hook(model), _Hook.run)  # type: ignore[attr-defined]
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
        model._check_comm_hook(hook)
        model._comm_hooks.append((hook, state))
        ours.users = state, hook
