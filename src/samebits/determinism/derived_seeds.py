"""Seeds for users' own generators, derived from one seed and some keys."""

import hashlib
import operator
import struct

from samebits.determinism.arguments import checked_seed


def derive_seed(seed: int, *keys: int | str | bytes, bits: int = 63) -> int:
    """A seed below 2**bits that is unrelated to that of any other seed and keys, and the same in every release.

    `seed + rank` would give seed 1 on rank 0 the stream of seed 0 on rank 1. `np.random.seed`, scikit-learn and
    others that take no wider seed need `bits=32`. A narrower seed is the leading bits of a wider one, up to 256.

    >>> derive_seed(0, "dropout", 3)
    5375066687095537254
    >>> derive_seed(0, "dropout", 3, bits=32)
    2502960472
    """
    if seed is None:
        raise TypeError("derive_seed: seed must be an integer, but it is None")
    if isinstance(bits, bool) or not hasattr(bits, "__index__"):
        raise TypeError(f"derive_seed: bits must be an integer, but it is {bits!r}")
    if not 1 <= bits <= 256:
        raise ValueError(f"derive_seed: bits must be from 1 to 256, but it is {bits}")
    parts = (_encoded(key) for key in (checked_seed(seed), *keys))
    # Users' results depend on these bytes: they must not change.
    message = b"samebits.derive_seed" + b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    words = struct.unpack("<4Q", hashlib.sha256(message).digest())
    return int.from_bytes(struct.pack(">4Q", *words), "big") >> (256 - operator.index(bits))


def _encoded(key: object) -> bytes:
    """A key as bytes, whose first tells its type."""
    if isinstance(key, str):
        return b"s" + key.encode(errors="surrogatepass")
    if isinstance(key, bytes):
        return b"b" + key
    try:
        return b"i%x" % operator.index(key)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"derive_seed: a key must be an integer, a string or bytes, but one is {key!r}") from None
