"""Hashing a tensor on its own device. The hashes gather there in batches, and each batch is read back at once."""

import itertools

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.kernels.triton.hashing import add_hash
from samebits.trace import later

_BATCH = 4096
# It orders launches and readings, to tell whether a reading already holds a launch's hash.
_clock = itertools.count()


class _Batch:
    """Room on a device for many hashes.

    It takes no lock: a launch may compile a kernel, and anything may happen meanwhile, even a reading.
    """

    def __init__(self, device: torch.device) -> None:
        self.totals = torch.zeros(_BATCH, dtype=torch.int64, device=device)
        self.places = iter(range(_BATCH))
        self._read: list[int] = []
        self._read_at = -1

    def read(self, at: int, launched_at: int) -> int:
        """The hash at one place. The whole batch is read back, unless that was done since the hash was launched."""
        if self._read_at < launched_at:
            later.check_not_blocked()
            now = next(_clock)
            with internals.without_dispatch_modes(), internals.without_torch_function():
                if self.totals.is_cuda:
                    torch.cuda.synchronize(self.totals.device)
                self._read, self._read_at = self.totals.tolist(), now
        return self._read[at]


# A batch serves one stream, on which it is cleared before it is added to.
_open: dict[tuple[torch.device, int], _Batch] = {}


def hash_later(tensor: Tensor) -> later.Later[int]:
    """The hash of the bytes of a contiguous tensor that is not empty, as they are at this point of its stream."""
    later.settle_if_many()
    key = tensor.device, internals.raw_cuda_stream(tensor.get_device()) if tensor.is_cuda else 0
    while not (batch := _open.get(key)) or (at := next(batch.places, None)) is None:
        _open[key] = _Batch(tensor.device)
    add_hash(batch.totals, at, tensor)
    return later.defer(batch.read, at, next(_clock))
