"""The names of the tracer's notes on a tensor's memory.

A note is an attribute of the storage, in `storage.__dict__`, and so lasts exactly as long as the memory does.
"""

from torch import Tensor, UntypedStorage

# An input up to the first size is hashed each time that it is read. So is one up to the second, unless it is just what
# an op wrote and only traced ops can write it. A larger one of which that is true is known by the hash of what was last
# written to it, whatever its view. Any other is hashed each time, unless it is huge.
TINY_BYTES = 1 << 13
SMALL_BYTES = 1 << 16
HUGE_BYTES = 1 << 24

# It is there once the script has taken the storage's address.
EXPOSED = "_samebits_exposed"
# An `outside_writes.Loan`, from then until an op reads the storage.
LOAN = "_samebits_loan"
# A hash of what traced ops last wrote to it.
HASH = "_samebits_hash"
# What `hash_ordinary` gave for a write of all of it. This holds while its first item is the note `HASH`.
HASHED = "_samebits_hashed"
# It is there from when a collective receives into the storage until an op has read or written all of it.
RECEIVED = "_samebits_received"
# An `uninitialized.Allocation`, while the storage may still hold poison.
UNINITIALIZED = "_samebits_uninitialized"
# The number of the weight that it holds.
WEIGHT = "_samebits_weight"
# A tensor whose storage has none of these is simply hashed.
SPECIAL_NOTES = LOAN, RECEIVED, UNINITIALIZED

# Whether any memory may have been written by code that the tracer does not see.
is_all_exposed = False


def expect_writes_anywhere(expected: bool = True) -> None:
    """From now on, take it that any memory may be written unseen."""
    global is_all_exposed
    is_all_exposed = expected


def is_exposed(storage: UntypedStorage) -> bool:
    """Whether anything but an op may write to a storage. What NumPy or another process shares cannot be resized."""
    # `last_write` in native/bindings/tracing.cpp asks the same.
    return is_all_exposed or EXPOSED in storage.__dict__ or not storage.resizable()


def is_whole(tensor: Tensor) -> bool:
    """Whether a tensor is as large as its storage, so that what holds for it holds for the storage."""
    return tensor.nbytes == tensor.untyped_storage().nbytes()


def forget_hashes(tensors: list[Tensor]) -> None:
    """Drop the hashes of storages that are changed in a way that the tracer does not follow."""
    for tensor in tensors:
        tensor.untyped_storage().__dict__.pop(HASH, None)
