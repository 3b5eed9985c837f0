"""What a script may say about its own trace, and the values that a tracer adds to one on its behalf.

`import samebits` loads this module, so it loads neither the recorder nor NumPy until a traced run needs them.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from samebits.base import shadows
from samebits.base.user_line import Line, user_line

if TYPE_CHECKING:
    from samebits.kernels.codes import Buffer
    from samebits.trace.stream import Current, Stream
    from samebits.trace.weights import NamedArray

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Untraced(threading.local):
    """For a thread that has no stream, how many `ignore` blocks it is in."""

    ignoring = 0


# While one thread alone is traced, the fingerprints of what the others watch.
elsewhere: list[str] | None = None
_untraced = _Untraced()
# It is None in an untraced run, which never loads the recorder.
_current: "Current | None" = None


def follow(current: "Current") -> None:
    """Send each thread's marks to its stream in `current`. `stream` calls this as it is loaded."""
    global _current
    _current = current


def _current_stream() -> "Stream | None":
    return None if _current is None else _current.stream


def watch(name: str, value: object) -> None:
    """Have `samebits check` compare a value at this line, and report it under `name` if it differs.

    The value may be anything that `fingerprint` takes. Outside a traced run this does nothing.
    """
    if not isinstance(name, str):
        raise TypeError(f"watch: name must be a string, but it is a {type(name).__name__}; call watch(name, value)")
    if stream := _current_stream():
        from samebits.arrays.nested import is_symbolic

        if is_symbolic(value):
            stream.recorder.unseen.add(f"watch({name}), which is inside a compiled or transformed function")
        else:
            observe(stream, f"watch({name})", value, user_line())
    elif elsewhere is not None and not _untraced.ignoring:
        from samebits.arrays.fingerprints import fingerprint

        elsewhere.append(fingerprint([name, value]))


# AutoGraph takes this to mean that it must not rewrite the function.
watch.autograph_info__ = None  # type: ignore[attr-defined]


def observe(stream: "Stream", what: str, value: object, line: Line | None, is_result: bool = True) -> None:
    """Add a value's fingerprint to the stream, and note whether it holds no finite number."""
    from samebits.arrays.fingerprints import fingerprint
    from samebits.arrays.nested import describe, is_degenerate

    if stream.ignoring:
        return
    # NumPy imports some of its parts only now.
    with ignore(), shadows.ASIDE:
        digest = int(fingerprint(value)[:16], 16)
        # An array of infinities that is no result may well be a bound.
        degenerate = is_degenerate(value, infinite_too=is_result)
    stream.add(what, digest, line, describe(value))
    # Two arrays of NaN agree whatever led to them.
    if degenerate:
        stream.recorder.not_finite[what] = f"{what} holds no finite number"
    else:
        stream.recorder.not_finite.pop(what, None)


@contextmanager
def ignore() -> Iterator[None]:
    """Have `samebits check` leave out what this thread does in a `with` block, such as logging the time.

    That covers the block's ops, what it prints, the files that it opens, and the variables that it last assigns.
    Outside a traced run this does nothing.
    """
    owner = _current_stream() or _untraced
    owner.ignoring += 1
    try:
        yield
    finally:
        owner.ignoring -= 1


def ignoring(
    function: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
) -> _Result:
    """Call a function under `ignore`. As a patch's wrapper, it leaves every call out of the trace."""
    with ignore():
        return function(*args, **kwargs)


def end_step(
    stream: "Stream", weights: Sequence["NamedArray"], line: Line | None, hashed: Sequence["Buffer"] | None = None
) -> None:
    """Record an optimizer's step, from the weights as NumPy arrays.

    The step's own hash covers the weights, or else the arrays `hashed`.
    """
    from samebits.trace.hashes import chained, chained_later, hash_array, is_finite
    from samebits.trace.weights import sketch, weights_of

    kept = weights_of(weights)
    if hashed is None and not stream.recorder.keeps_ops:
        # No tracer has looked at what the step wrote.
        stream.recorder.note_weights(kept.names, all(is_finite(array) for _, array in weights), line)
    digest = chained_later(kept.hashes) if hashed is None else chained(map(hash_array, hashed))
    stream.end_step(digest, kept, line, sketch([array for _, array in weights]) if stream.is_due_a_sketch else None)
