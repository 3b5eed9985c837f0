"""Reading by position. Every op that may read an element more than once does it here, so its gradient is exact."""

import math

from samebits.arrays.adapter import Adapter, Array


def look_up(
    x: Array, positions: Array, *, adapter: Adapter, start: int, stop: int, batch: int = 0, may_stray: bool = False
) -> Array:
    """Return `x` with its axes from `start` to `stop` replaced by those of `positions`.

    Positions count row-major through those axes. The first `batch` axes of both arrays are shared. With `may_stray`, a
    position in a graph may be -1, which gives zeros.
    """
    # `x` is seen as [members, outer, span, width], and `positions` as [members, count].
    members, span, width = math.prod(x.shape[:batch]), math.prod(x.shape[start:stop]), math.prod(x.shape[stop:])
    outer, count = math.prod(x.shape[batch:start]), math.prod(positions.shape[batch:])
    shape = *x.shape[:start], *positions.shape[batch:], *x.shape[stop:]
    strays = may_stray and adapter.masks_bad_indices and not adapter.is_concrete(positions)

    def quickly(x: Array, positions: Array) -> Array:
        """Read by the framework's own gather, whose gradient is not exact."""
        merged = x.reshape((*x.shape[:start], span, *x.shape[stop:]))
        return adapter.dense.take(merged, positions.reshape((count,)), start).reshape(shape)

    def exactly(x: Array, positions: Array) -> Array:
        """Read by `take_rows`, whose gradient is an exact sum."""
        ids = positions.reshape((members, 1, count))
        if start:
            moved = adapter.arange(members * outer, x).reshape((members, outer, 1)) * span + ids
            ids = adapter.xp.where(ids < 0, -1, moved) if strays else moved
        rows = x.reshape((members * outer * span, width))
        return adapter.take_rows(rows, ids.reshape((members * outer * count,))).reshape(shape)

    if batch or strays:
        return exactly(x, positions)
    return adapter.dense.linear(quickly, exactly, x, positions) if adapter.needs_gradient(x) else quickly(x, positions)
