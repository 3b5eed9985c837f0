"""Finding an index that is out of range, and saying where it is."""

import numpy as np

from samebits.kernels.codes import Buffer


class BadIndex(Exception):
    """An index is out of range, and nothing was written. Callers reword it for their own op."""

    def __init__(self, index: Buffer, position: int, limit: int) -> None:
        self.value = int(index.flat[position])
        self.position = subscript(position, index.shape)
        self.limit = limit


def subscript(position: int, shape: tuple[int, ...]) -> str:
    """A flat position as a user would write it: "[3, 1]", or nothing for a scalar."""
    return str([int(i) for i in np.unravel_index(position, shape)]) if shape else ""


def check_range(index: Buffer, limit: int, wrap: bool) -> None:
    """Raise `BadIndex` for the first index outside `range(limit)`. With `wrap`, -1 is the last."""
    least = -limit if wrap else 0
    if index.size and (int(index.min()) < least or int(index.max()) >= limit):
        wide = index.astype(np.int64)
        raise BadIndex(index, int(np.argmax((wide < least) | (wide >= limit))), limit)
