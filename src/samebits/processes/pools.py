"""Hooks that turn each call given to a pool of threads or processes into a named `Task`."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from samebits.base.patches import Patches
from samebits.processes import lineage
from samebits.processes.lineage import Task

_Result = TypeVar("_Result")


def install(patches: Patches) -> None:
    patches.on_import("multiprocessing.pool", partial(_hook_pool, patches))
    patches.on_import("concurrent.futures.thread", partial(_hook_executor, patches, "ThreadPoolExecutor"))
    patches.on_import("concurrent.futures.process", partial(_hook_executor, patches, "ProcessPoolExecutor"))


def _hook_pool(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.Pool, "apply_async", _apply_async)
    patches.wrap(module.Pool, "_guarded_task_generation", _name_chunks)


def _hook_executor(patches: Patches, class_name: str, module: ModuleType) -> None:
    patches.wrap(getattr(module, class_name), "submit", _submit)


def _as_task(function: Callable[..., _Result]) -> Task[_Result]:
    return Task(lineage.next_name(f"task {lineage.label_of(function)}"), function)


def _submit(
    submit: Callable[..., _Result], pool: object, function: Callable[..., object], /, *args: object, **kwargs: object
) -> _Result:
    return submit(pool, _as_task(function), *args, **kwargs)


def _apply_async(
    apply: Callable[..., _Result], /, pool: object, func: Callable[..., object], *args: object, **kwargs: object
) -> _Result:
    return apply(pool, _as_task(func), *args, **kwargs)


def _name_chunks(chunks: Callable[..., Iterator[tuple[Any, ...]]], *args: object) -> Iterator[tuple[object, ...]]:
    """Make a task of each chunk of `Pool.map` and its like."""
    # The name is taken now, since another thread goes through the chunks.
    name = lineage.next_name("map")
    return ((job, i, Task(f"{name}.{i}", function), *rest) for job, i, function, *rest in chunks(*args))
