"""Seeds for users' own generators, derived from one seed and some keys."""

import hashlib
import operator

from samebits.determinism.arguments import checked_seed


def derive_seed(seed: int, *keys: int | str | bytes) -> int:
    """A seed from 0 to 2**63 - 1 that is unrelated to that of any other seed and keys, and the same in every release.

    `seed + rank` would give seed 1 on rank 0 the stream of seed 0 on rank 1.

    >>> derive_seed(0, "dropout", 3)
    5375066687095537254
    """
    if seed is None:
        raise TypeError("derive_seed: seed must be an integer, but it is None")
    parts = (_encoded(key) for key in (checked_seed(seed), *keys))
    # Users' results depend on these bytes: they must not change.
    message = b"samebits.derive_seed" + b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    return int.from_bytes(hashlib.sha256(message).digest()[:8], "little") >> 1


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
