"""Works out what `hash()` gives in a process with any PYTHONHASHSEED, without starting one."""

from functools import lru_cache
from typing import Any

# The rounds for each word and at the end, by the name in `sys.hash_info`.
ALGORITHMS = {"siphash13": (1, 3), "siphash24": (2, 4)}
_MASK = 2**64 - 1


class _Hashed:
    """Stands in a tuple for an item whose hash is known."""

    def __init__(self, value: int) -> None:
        self._value = value

    def __hash__(self) -> int:
        return self._value


def hash_of(item: Any, seed: int, algorithm: str) -> int:
    """The hash of a string. A list stands for a tuple, and a number for an item that always has that hash."""
    if isinstance(item, list):
        return hash(tuple(_Hashed(hash_of(part, seed, algorithm)) for part in item))
    if isinstance(item, int):
        return item
    if not item:
        return 0
    # Python hashes a string as it stores it, with each character as wide as the widest.
    widest = ord(max(item))
    encoding = "latin-1" if widest < 2**8 else "utf-16-le" if widest < 2**16 else "utf-32-le"
    value = _siphash(item.encode(encoding, "surrogatepass"), *_key(seed), *ALGORITHMS[algorithm])
    return value - 2**64 if value >= 2**63 else value


@lru_cache(2)
def _key(seed: int) -> tuple[int, int]:
    """The key that Python draws from a seed, with a linear congruential generator."""
    key = bytearray()
    for _ in range(16):
        seed = (seed * 214013 + 2531011) % 2**32
        key.append(seed >> 16 & 0xFF)
    return int.from_bytes(key[:8], "little"), int.from_bytes(key[8:], "little")


def _siphash(data: bytes, k0: int, k1: int, word_rounds: int, final_rounds: int) -> int:
    a, b, c, d = k0 ^ 0x736F6D6570736575, k1 ^ 0x646F72616E646F6D, k0 ^ 0x6C7967656E657261, k1 ^ 0x7465646279746573
    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for start in range(0, len(padded), 8):
        word = int.from_bytes(padded[start : start + 8], "little")
        a, b, c, d = _mix(a, b, c, d ^ word, word_rounds)
        a ^= word
    a, b, c, d = _mix(a, b, c ^ 0xFF, d, final_rounds)
    return a ^ b ^ c ^ d


def _mix(a: int, b: int, c: int, d: int, rounds: int) -> tuple[int, int, int, int]:
    for _ in range(rounds):
        a, c = (a + b) & _MASK, (c + d) & _MASK
        b, d = (b << 13 & _MASK | b >> 51) ^ a, (d << 16 & _MASK | d >> 48) ^ c
        a, c = ((a << 32 | a >> 32) + d) & _MASK, (c + b) & _MASK
        b, d = (b << 17 & _MASK | b >> 47) ^ c, (d << 21 & _MASK | d >> 43) ^ a
        c = c << 32 & _MASK | c >> 32
    return a, b, c, d
