"""The names of the tracer's notes on a tensor's memory.

A note is an attribute of the storage, in `storage.__dict__`, and so lasts exactly as long as the memory does.
"""

from torch import Tensor

# An input up to this size is hashed each time that it is read. A larger one that only traced ops can write is known by
# the hash of what was last written to it. Any other is hashed each time, unless it is huge.
SMALL_BYTES = 1 << 16
HUGE_BYTES = 1 << 24

# It is there once the script has taken the storage's address.
EXPOSED = "_samebits_exposed"
# An `outside_writes.Loan`, from then until an op reads the storage.
LOAN = "_samebits_loan"
# A hash of what traced ops last wrote to it.
HASH = "_samebits_hash"
# It is there from when a collective receives into the storage until an op has read or written all of it.
RECEIVED = "_samebits_received"
# An `uninitialized.Allocation`, while the storage may still hold poison.
UNINITIALIZED = "_samebits_uninitialized"
# The number of the weight that it holds.
WEIGHT = "_samebits_weight"


def is_whole(tensor: Tensor) -> bool:
    """Whether a tensor is as large as its storage, so that what holds for it holds for the storage."""
    return tensor.nbytes == tensor.untyped_storage().nbytes()


def forget_hashes(tensors: list[Tensor]) -> None:
    """Drop the hashes of storages that are changed in a way that the tracer does not follow."""
    for tensor in tensors:
        tensor.untyped_storage().__dict__.pop(HASH, None)
