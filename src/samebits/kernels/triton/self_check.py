"""A few hard sums and a hash, on a device and on the CPU: a compiler or a card that rounds otherwise shows here."""

import numpy as np
import torch

from samebits.kernels import _native
from samebits.kernels.codes import Buffer, Negative, Start
from samebits.kernels.cpu import rows
from samebits.kernels.triton.hashing import add_hash
from samebits.kernels.triton.rows import on_host, reduce_rows

# float32 bits, which no flush-to-zero mode can touch on the way: 1, 2**-24, 2**-149, 2**60, 2**127 and infinity.
_ONE, _HALF_STEP, _LEAST, _BIG, _HUGE, _INFINITY = 0x3F800000, 0x33800000, 1, 0x5D800000, 0x7F000000, 0x7F800000
_MINUS = 1 << 31
_SUMS = {
    "a tie": [_ONE, _HALF_STEP],
    "a tie broken by a subnormal": [_ONE, _HALF_STEP, _LEAST],
    "subnormals": [_LEAST, _LEAST, _LEAST],
    "terms that cancel": [_HUGE, _BIG, _ONE, _LEAST, _MINUS | _HUGE, _MINUS | _BIG, _MINUS | _ONE],
    "terms that overflow on the way": [_HUGE, _HUGE, _MINUS | _HUGE],
    "negative zeros": [_MINUS, _MINUS],
    "opposite infinities": [_INFINITY, _MINUS | _INFINITY],
    "many terms in one segment": [0x30000000 + i * 0x9E3779B1 % 0x20000000 + i % 2 * _MINUS for i in range(1000)],
}


def find_fault(device: torch.device) -> str | None:
    """Say what differs from the CPU's results on this device, or return None if nothing does."""

    def there(array: Buffer) -> torch.Tensor:
        return torch.from_numpy(array).to(device, copy=True)

    ids = np.concatenate([[segment] * len(terms) for segment, terms in enumerate(_SUMS.values())])
    terms = np.concatenate(list(_SUMS.values())).astype(np.uint32).view(np.float32)
    # 16-bit types are packed into words. Any 16 bits are some float16, so the leading ones will do.
    halves = (terms.view(np.uint32) >> 16).astype(np.uint16).view(np.float16)
    # Narrow rows go by atomics, and wide ones by sorting.
    for column, width in ((terms, 1), (terms, 16), (halves, 16)):
        src = np.repeat(column[:, None], width, 1)
        expected = np.full((len(_SUMS), width), -0.0, src.dtype)
        actual = there(expected)
        reduce_rows(actual, there(ids), there(src), "sum", Start.KEEP, Negative.REFUSE)
        rows.reduce_rows(expected, ids, src, "sum", Start.KEEP, Negative.REFUSE, 1)
        for name, ours, cpus in zip(_SUMS, on_host(actual), expected, strict=True):
            if ours.tobytes() != cpus.tobytes():
                return f"a sum of {name} differs from the CPU's"

    total = torch.zeros(1, dtype=torch.int64, device=device)
    add_hash(total, 0, there(terms))
    if int(total) % 2**64 != _native.hash_memory(_native.address_of(terms), terms.nbytes, 1):
        return "a hash differs from the CPU's"
    return None
