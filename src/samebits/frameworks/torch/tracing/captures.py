"""Knowing when a CUDA graph is being captured. Waiting for the device then spoils it, from whichever thread."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from samebits.base.patches import Patches
from samebits.trace import later

_HAS_CUDA = torch.backends.cuda.is_built()
# The graphs that any thread is capturing. One is added only while no hash is being read back.
_graphs: weakref.WeakSet[object] = weakref.WeakSet()


def is_capturing() -> bool:
    """Whether this thread's ops are being recorded into a CUDA graph, and so not run."""
    return _HAS_CUDA and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def is_any_thread_capturing() -> bool:
    return bool(_graphs) or is_capturing()


def install(patches: Patches) -> None:
    for kind in (torch.cuda.CUDAGraph, getattr(getattr(torch, "accelerator", None), "Graph", None)):
        if kind is not None:
            patches.wrap(kind, "capture_begin", _begin)
            patches.wrap(kind, "capture_end", _end)


def _begin(original: Callable[..., None], graph: object, /, *args: Any, **kwargs: Any) -> None:
    with later.alone():
        # The run may end before the capture does. A device that has failed is reported when the trace is written.
        with suppress(RuntimeError):
            later.settle()
        _graphs.add(graph)
    try:
        original(graph, *args, **kwargs)
    except BaseException:
        _graphs.discard(graph)
        raise


def _end(original: Callable[..., None], graph: object, /, *args: Any, **kwargs: Any) -> None:
    try:
        original(graph, *args, **kwargs)
    finally:
        _graphs.discard(graph)


later.blockers.append(is_any_thread_capturing)
os.register_at_fork(after_in_child=_graphs.clear)
