"""The numbers and texts of a trace, in forms that SQLite can store."""

import os
from collections.abc import Callable

# Bound before a traced run hooks them.
from xxhash import xxh3_64_intdigest

# A stored hash has 63 bits, since SQLite's integers are signed.
MASK = 2**63 - 1


def digest_of(text: str) -> int:
    """The hash of a text, in a form that can be stored."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) & MASK


def new_id(urandom: Callable[[int], bytes] = os.urandom) -> int:
    """An id that no other process of the run will pick. `urandom` is bound before a traced run hooks it."""
    return int.from_bytes(urandom(6), "little") or 1


def storable(text: str) -> str:
    """The text with its lone surrogates escaped, since SQLite refuses them."""
    return text.encode(errors="backslashreplace").decode()
