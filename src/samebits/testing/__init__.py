"""Checks that a function repeats, from a test or a notebook."""

import copy
from collections.abc import Callable, Iterable

__all__ = ["assert_deterministic"]


def assert_deterministic(fn: Callable[..., object], *args: object, runs: int = 5, **kwargs: object) -> None:
    """Call `fn(*args, **kwargs)` several times in this process, and raise AssertionError unless all calls agree.

    Every op, watched value and saved array is compared, and so are the return value and the arrays that it changes in
    its arguments. Each call gets its own deep copy of those. Nothing is seeded or reset between calls, so `fn` must
    seed what it draws from. The calls share one hash seed, so a result that depends on the order of a set of strings
    passes: `samebits check` finds that. To pass on an argument that is named `fn` or `runs`, use `functools.partial`.
    """
    from samebits.testing._repeats import Repeats

    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"assert_deterministic: fn must be a function, but it is a {type(fn).__name__}")
    if not isinstance(runs, int) or runs < 2:
        raise ValueError(f"assert_deterministic: runs must be at least 2, but it is {runs!r}")
    with Repeats(getattr(fn, "__name__", repr(fn))) as repeats:
        for _ in range(runs):
            copies = _copied([*args, *kwargs.values()])
            with repeats.traced():
                repeats.call(fn, copies[: len(args)], dict(zip(kwargs, copies[len(args) :], strict=True)))
            if report := repeats.failure_report():
                raise AssertionError(report)


def _copied(args: Iterable[object]) -> list[object]:
    """Deep copies of the arguments, which share among themselves what the originals share."""
    shared: dict[int, object] = {}
    copies = []
    for arg in args:
        try:
            copies.append(copy.deepcopy(arg, shared))
        except (TypeError, RuntimeError):
            # What cannot be copied, such as a tensor inside an autograd graph or an open file, is passed as it is.
            copies.append(arg)
    return copies
