"""Comparing sizes and shapes, some of which may be symbolic: known only when a compiled program runs.

This layer cannot import the classes of symbolic sizes, so it knows them by name: PyTorch's `SymInt`, JAX's `_DimExpr`,
and our own `Size` for TensorFlow. Asking `!=`, `<` or `>` of a `Size` gives False, and leaves a check in the graph.
"""

from collections.abc import Sequence

_GRAPH_SIZE = "Size"
_WITH_NO_VALUE = _GRAPH_SIZE, "_DimExpr"
_SYMBOLIC = "SymInt", *_WITH_NO_VALUE


def is_symbolic_size(size: object) -> bool:
    return type(size).__name__ in _SYMBOLIC


def has_no_value(size: object) -> bool:
    """Whether a size cannot be read as an integer now. PyTorch's can, by specializing its program."""
    return type(size).__name__ in _WITH_NO_VALUE


def shapes_differ(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes are known to differ. Sizes that only a running graph knows are checked then."""
    return a != b and (len(a) != len(b) or any(x != y for x, y in zip(a, b, strict=True)))


def cannot_broadcast(size: int, to: int) -> bool:
    """Whether an axis is known not to broadcast to the size `to`. A running graph tells that by itself."""
    return _GRAPH_SIZE not in (type(size).__name__, type(to).__name__) and size not in (1, to)


def shapes_clash(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes are known not to broadcast together."""
    return any(cannot_broadcast(x, y) and cannot_broadcast(y, x) for x, y in zip(a[::-1], b[::-1], strict=False))
