"""Fills in `protocols.Tracer` for PyTorch. A dispatch mode sees the ops, and hooks see what never reaches it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch

from samebits.base.patches import Patches
from samebits.base.user_line import Line, user_line
from samebits.frameworks.protocols import SourceWatcher
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing import (
    captures,
    collectives,
    compiled_calls,
    outside_writes,
    plain_paths,
    setup,
    steps,
)
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, plain_parts
from samebits.frameworks.torch.tracing.tracer import Tracer, active_tracer, untraced
from samebits.frameworks.torch.tracing.uninitialized import initialized_part
from samebits.trace.format import ReadingKind
from samebits.trace.hashes import chained_later, describe
from samebits.trace.pins import Pin
from samebits.trace.stream import Stream, lenders, note

is_per_thread = True
settings = setup.settings


def install(patches: Patches) -> list[str]:
    captures.install(patches)
    steps.install(patches)
    return []


def install_for_ops(patches: Patches) -> None:
    collectives.leave_objects_out(patches)
    patches.append(lenders, _callers_stream)
    compiled_calls.install(patches)
    outside_writes.install(patches)
    plain_paths.install(patches)


def tracing_thread(stream: Stream) -> AbstractContextManager[object]:
    return Tracer(stream) if stream.recorder.keeps_ops else nullcontext()


def _callers_stream() -> Stream | None:
    """The stream that a backward thread works for. PyTorch hands such a thread its caller's dispatch modes."""
    tracer = active_tracer()
    return tracer.stream if tracer else None


def is_in_use() -> bool:
    # A dispatch mode is public API, so there is no need to test that it is called.
    return False


def sees_calls() -> bool:
    return True


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    """Note the global generator's seeds, and each loader that hands over its batches as they finish."""

    def make_loader(original: Callable[..., None], loader: object, /, *args: object, **kwargs: object) -> None:
        if not kwargs.get("in_order", True):
            note(ReadingKind.ORDER, "DataLoader(in_order=False)", user_line(), most=1)
            kwargs["in_order"] = watcher.is_pinned(Pin.COMPLETION)
        original(loader, *args, **kwargs)

    patches.wrap(torch.random, "manual_seed", partial(watcher.note_seed, "torch"))
    patches.attribute(torch, "manual_seed", torch.random.manual_seed)
    patches.wrap(torch.utils.data.DataLoader, "__init__", make_loader)
    internals.before_each_compile(patches, watcher.stop_watching_draws)
    if watcher.workers:
        from samebits.frameworks.torch.tracing import loaders

        loaders.install(patches, watcher.workers, watcher.follows_loading)


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """Add a saved or leftover tensor to the stream, or return False for any other value.

    It is hashed anew, since NumPy may have made or changed it behind the dispatcher's back.
    """
    if not isinstance(value, torch.Tensor):
        return False
    with untraced(), torch.no_grad():
        parts = [] if torch.nn.parameter.is_lazy(value) else plain_parts(value)
        digest = chained_later(hash_plain(initialized_part(part), torch.get_num_threads()) for part in parts)
        if parts:
            stream.add(what, digest, line, describe(parts[0].dtype, parts[0].shape).label)
    return True
