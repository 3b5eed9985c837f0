"""`duplicates="error"`: finding an index that an overwrite really repeats."""

import numpy as np

from samebits.base import settings
from samebits.base.errors import NondeterministicError
from samebits.base.user_line import describe_user_line
from samebits.kernels.codes import Buffer


def repeats_refused(op: str) -> bool:
    """Whether the settings refuse repeated indices in this overwrite."""
    now = settings.current
    return now is not None and now.duplicates == "error" and not now.allows(op)


def first_repeat(ids: Buffer) -> tuple[int, int] | None:
    """The flat positions of the first id that was seen before: the earlier, then the later."""
    ids = ids.reshape(-1)
    unique, firsts = np.unique(ids, return_index=True)
    if len(unique) == len(ids):
        return None
    is_first = np.zeros(len(ids), bool)
    is_first[firsts] = True
    later = int(np.argmin(is_first))
    return int(np.argmax(ids == ids[later])), later


def repeat_error(op: str, index: list[int], earlier: str, later: str) -> NondeterministicError:
    """The error for an index that is written from the two positions `earlier` and `later`."""
    return NondeterministicError(
        f"{op} at {describe_user_line()} writes index {index[0] if len(index) == 1 else tuple(index)} twice, "
        f"from positions {earlier} and {later}. "
        "Make the indices unique, accumulate instead, or let the last write win with duplicates='last'."
    )
