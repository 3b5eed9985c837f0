"""Results that are handed over as they finish. Their order is noted, or with a pin made the order of submission."""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

from samebits.base.patches import Patches
from samebits.base.user_line import caller_outside, is_users, user_line
from samebits.trace.recorder import current, note


def install(patches: Patches, pinned: bool) -> None:
    def as_completed(original: Callable[..., Iterator[Any]], fs: Iterable[Any], timeout: float | None = None) -> Any:
        futures = list(dict.fromkeys(fs))
        numbers, line = {future: i for i, future in enumerate(futures)}, user_line()
        for future in (
            sorted(original(futures, timeout), key=numbers.__getitem__) if pinned else original(futures, timeout)
        ):
            note("order", "as_completed", line, numbers[future])
            yield future

    def wait(
        original: Callable[..., Any], fs: Any, timeout: float | None = None, return_when: str = "ALL_COMPLETED"
    ) -> Any:
        if return_when == "FIRST_COMPLETED":
            note("order", "wait", user_line(), most=1)
        return original(fs, timeout, "ALL_COMPLETED" if pinned else return_when)

    def imap_unordered(original: Callable[..., Any], /, pool: Any, *args: Any, **kwargs: Any) -> Any:
        # The pool does not say which task a result came from.
        note("order", "imap_unordered", user_line(), most=1)
        return pool.imap(*args, **kwargs) if pinned else original(pool, *args, **kwargs)

    def get(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if current.stream:
            current.stream.join_pool()
        if (caller := caller_outside()) and is_users(caller):
            note("queue", "Queue.get", (caller.f_code.co_filename, caller.f_lineno), most=1)
        return original(*args, **kwargs)

    def hook_futures(module: ModuleType) -> None:
        patches.wrap(module, "as_completed", as_completed)
        patches.wrap(module, "wait", wait)

    patches.on_import("concurrent.futures", hook_futures)
    patches.on_import(
        "multiprocessing.pool", lambda module: patches.wrap(module.Pool, "imap_unordered", imap_unordered)
    )
    for name in ("queue", "multiprocessing.queues"):
        patches.on_import(name, lambda module: patches.wrap(module.Queue, "get", get))
    patches.on_import("multiprocessing.queues", lambda module: patches.wrap(module.SimpleQueue, "get", get))
