"""Hooks that turn each call given to a pool of threads or processes into a named `Task`."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from samebits.base.patches import Patches, Wrapper
from samebits.processes import lineage, plan
from samebits.processes.lineage import Task, Turn

_Result = TypeVar("_Result")

# What joblib gives to a pool. It forms these batches by the clock, so only the calls inside them are tasks.
_JOBLIBS_BATCHES = ("BatchedCalls", "_TracebackCapturingWrapper", "SafeFunction")
# Its backends that share out work on this machine. Another's workers may be where they could not load a task of ours.
_JOBLIBS_POOLS = ("LokyBackend", "MultiprocessingBackend", "ThreadingBackend")


def install(patches: Patches) -> None:
    patches.on_import("multiprocessing.pool", partial(_hook_pool, patches))
    patches.on_import("concurrent.futures.thread", partial(_hook_executor, patches, "ThreadPoolExecutor"))
    for name in ("concurrent.futures.process", "loky.process_executor", "joblib.externals.loky.process_executor"):
        patches.on_import(name, partial(_hook_executor, patches, "ProcessPoolExecutor"))
    # It is a copy of `multiprocessing`, which `datasets` and `pathos` use.
    patches.on_import("multiprocess.pool", partial(_hook_pool, patches))
    patches.on_import("joblib.parallel", partial(_hook_joblib, patches))


def _hook_pool(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.Pool, "apply_async", _for_pools_of(module, _apply_async))
    patches.wrap(module.Pool, "_guarded_task_generation", _for_pools_of(module, _name_chunks))


def _hook_executor(patches: Patches, class_name: str, module: ModuleType) -> None:
    patches.wrap(getattr(module, class_name), "submit", _for_pools_of(module, _submit))


def _for_pools_of(module: ModuleType, wrapper: Wrapper) -> Wrapper:
    """The wrapper, which outside the standard library leaves a pool of one worker alone.

    Such a pool's draws repeat with no tasks, and users' results depend on them.
    """

    def if_shared(method: Callable[..., _Result], pool: object, /, *args: object, **kwargs: object) -> Any:
        return wrapper(method, pool, *args, **kwargs) if _workers_of(pool) > 1 else method(pool, *args, **kwargs)

    return wrapper if module.__name__.partition(".")[0] in sys.stdlib_module_names else if_shared


def _hook_joblib(patches: Patches, module: ModuleType) -> None:
    with suppress(AttributeError):
        patches.wrap(module.Parallel, "_dispatch", _name_batched_calls)
        patches.wrap(module.Parallel, "__call__", _name_parallel_call)
        patches.wrap(module.LokyBackend, "_prepare_worker_env", _with_seed_of_workers)


def _workers_of(pool: Any) -> int:
    # An executor has the first attribute, and a `Pool` the second. A subclass may have set neither.
    return int(getattr(pool, "_max_workers", None) or getattr(pool, "_processes", None) or 1)


def _next_turn(pool: Any) -> Turn:
    """Count a task that is given to a pool, and say where it stands among the others."""
    workers = _workers_of(pool)
    if workers == 1:
        return Turn.ONLY_WORKER
    before = next(vars(pool).setdefault("_samebits_tasks", itertools.count()))
    return Turn.FIRST_ROUND if before < workers or getattr(pool, "_maxtasksperchild", None) == 1 else Turn.ANY


def _as_task(pool: object, function: Callable[..., _Result]) -> Callable[..., _Result]:
    if type(function).__name__ in _JOBLIBS_BATCHES:
        return function
    return Task(lineage.next_name(f"task {lineage.label_of(function)}"), function, _next_turn(pool))


def _submit(submit: Callable[..., _Result], pool: object, /, *args: Any, **kwargs: Any) -> _Result:
    if args:
        return submit(pool, _as_task(pool, args[0]), *args[1:], **kwargs)
    # Only loky takes the function by keyword. The others raise their own error.
    return submit(pool, **{name: _as_task(pool, value) if name == "fn" else value for name, value in kwargs.items()})


def _apply_async(
    apply: Callable[..., _Result], /, pool: object, func: Callable[..., object], *args: object, **kwargs: object
) -> _Result:
    return apply(pool, _as_task(pool, func), *args, **kwargs)


def _name_chunks(
    chunks: Callable[..., Iterator[tuple[Any, ...]]], pool: object, *args: object
) -> Iterator[tuple[object, ...]]:
    """Make a task of each chunk of `Pool.map` and its like."""
    # The name and the turns are taken now, since another thread goes through the chunks.
    name = lineage.next_name("map")
    turns = [_next_turn(pool) for _ in range(_workers_of(pool))]
    later = _next_turn(pool)
    return (
        (job, i, Task(f"{name}.{i}", function, turns[i] if i < len(turns) else later), *rest)
        for job, i, function, *rest in chunks(pool, *args)
    )


def _with_seed_of_workers(prepare: Callable[..., dict[str, str]], /, *args: object, **kwargs: object) -> dict[str, str]:
    """Add the seed to the variables of joblib's workers. It keeps them between calls until those change."""
    variables, inherited = prepare(*args, **kwargs), plan.for_children
    if inherited is None or inherited.seed is None:
        return variables
    return {**variables, "SAMEBITS_SEED_OF_WORKERS": str(inherited.seed)}


def _name_parallel_call(call: Callable[..., _Result], parallel: Any, /, *args: object, **kwargs: object) -> _Result:
    # The name is taken now, since most batches are sent by whichever thread has just had a result.
    parallel._samebits_name = lineage.next_name("parallel")
    return call(parallel, *args, **kwargs)


def _name_batched_calls(dispatch: Callable[..., _Result], parallel: Any, batch: Any) -> _Result:
    """Make a task of each call in a batch of joblib's, named by its place among all the calls."""
    if type(parallel._backend).__name__ in _JOBLIBS_POOLS and hasattr(parallel, "_samebits_name"):
        batch.items = [
            (Task(f"{parallel._samebits_name}.{i}", function), *rest)
            for i, (function, *rest) in enumerate(batch.items, parallel.n_dispatched_tasks)
        ]
    return dispatch(parallel, batch)
