"""What a reduction keeps while it runs, such that two of them merge in either order to the same final bits.

A state is `(high, low, slack, scale)`.
- A floating sum is `high + low`, give or take `slack`.
- A floating product is `(high + low) * 2**scale`, and `slack` counts its roundings. Zeros, infinities and NaN ride in
  `high`, where IEEE's rules are the contract's.
- Anything else is the int64 `high`: a wrapped total, or the greatest key.

A state may depend on the order. Its result does not, because `settle` gives one only if the whole of the slack rounds
alike. What it cannot prove is "hard", and goes to hard_sums.py or hard_products.py.
"""

import torch
import triton.language as tl

from samebits.kernels.triton.arguments import Arguments
from samebits.kernels.triton.floats import (
    bits_of,
    double_of,
    is_finite,
    narrow,
    narrow_to_single,
    power_of_two,
    split,
    two_product,
    two_sum,
    widen,
)
from samebits.kernels.triton.launch import inlined
from samebits.kernels.triton.slots import HARD

FRACTIONS = {torch.float16: 10, torch.bfloat16: 7, torch.float32: 23, torch.float64: 52}
# What stands for the fraction bits of an integer type.
_SIGNED, _UNSIGNED = 0, -1


def describe(dtype: torch.dtype, reduction: str) -> Arguments:
    """The constants that tell a kernel its type and reduction. `NEUTRAL` and `START` are an element's bits."""
    bits, fraction = 8 * dtype.itemsize, FRACTIONS.get(dtype, _SIGNED if dtype.is_signed else _UNSIGNED)
    sign = -(1 << (bits - 1))
    if dtype is torch.bool:
        reduction = {"sum": "max", "prod": "min"}.get(reduction, reduction)
        neutral = {"min": 1, "max": 0}
    elif fraction > 0:
        infinity = -sign - (1 << fraction)
        one = (infinity >> (fraction + 1)) << fraction
        neutral = {"sum": sign, "prod": one, "min": infinity, "max": sign + infinity}
    else:
        least, greatest = (sign, ~sign) if dtype.is_signed else (0, -1)
        neutral = {"sum": 0, "prod": 1, "min": greatest, "max": least}
    return {
        "OP": reduction,
        "BITS": bits,
        "FRACTION": fraction,
        "ROUNDS": fraction > 0 and reduction in ("sum", "prod"),
        "NEUTRAL": neutral[reduction],
        "START": 0 if reduction == "sum" else neutral[reduction],
    }


@inlined
def _ordered(bits: tl.tensor, FRACTION: tl.constexpr, BITS: tl.constexpr) -> tl.tensor:
    """Turns an element's sign-extended bits into an integer with its order, and that integer back."""
    if FRACTION > 0:
        bits = tl.where(bits < 0, bits ^ ((1 << (BITS - 1)) - 1), bits)
    elif FRACTION < 0:
        bits = bits ^ -(1 << (BITS - 1))
    return bits


@inlined
def load_or(place: tl.tensor, live: tl.tensor, OTHER: tl.constexpr) -> tl.tensor:
    """Load the live lanes, and give the others `OTHER`.

    Triton 3.6 packs a negative `other` wrongly when one word loads several 8-bit or 16-bit elements.
    """
    return tl.where(live, tl.load(place, mask=live, other=0), tl.full(live.shape, OTHER, place.dtype.element_ty))


@inlined
def lift(
    bits: tl.tensor, OP: tl.constexpr, ROUNDS: tl.constexpr, FRACTION: tl.constexpr, BITS: tl.constexpr
) -> tl.tensor:
    """The state of one element."""
    nothing, scale = tl.zeros(bits.shape, tl.float64), tl.zeros(bits.shape, tl.int64)
    if ROUNDS:
        high = widen(bits, FRACTION)
        if OP == "prod":
            high, scale = split(high)
    else:
        high = bits.to(tl.int64)
        if OP == "min" or OP == "max":
            high = _ordered(high, FRACTION, BITS)
            if OP == "min":
                high = -1 - high
            if FRACTION > 0:
                is_nan = (bits & ((1 << (BITS - 1)) - 1)) > (1 << (BITS - 1)) - (1 << FRACTION)
                high = tl.where(is_nan, (1 << 63) - 1, high)
    return high, nothing, nothing, scale


@inlined
def merge(
    high: tl.tensor,
    low: tl.tensor,
    slack: tl.tensor,
    scale: tl.tensor,
    high2: tl.tensor,
    low2: tl.tensor,
    slack2: tl.tensor,
    scale2: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    IS_ELEMENT: tl.constexpr,
) -> tl.tensor:
    """Merge two states into one. `IS_ELEMENT` says that the second comes straight from `lift`."""
    if ROUNDS and OP == "sum":
        high, lost = two_sum(high, high2)
        low, lost = two_sum(low, lost)
        slack += tl.abs(lost)
        if not IS_ELEMENT:
            low, lost = two_sum(low, low2)
            slack += tl.abs(lost) + slack2
    elif ROUNDS:
        # A product that is exactly a tie has at most 54 bits, so it never counts a rounding, and is never hard.
        is_one, is_one2 = (tl.abs(high) == 1) & (low == 0), (tl.abs(high2) == 1) & (low2 == 0)
        is_exact = ((low == 0) & (low2 == 0)) | is_one | is_one2
        slack += slack2 + tl.where(is_exact, 0, 1).to(tl.float64)
        product, lost = two_product(high, high2)
        near, rest = two_sum(product, lost + (high * low2 + low * high2))
        is_ordinary = is_finite(product) & (product != 0)
        high, shift = split(tl.where(is_ordinary, near, product))
        low = tl.where(is_ordinary, rest * power_of_two(-shift), 0.0)
        scale += scale2 + shift
    elif OP == "sum":
        high += high2
    elif OP == "prod":
        high *= high2
    else:
        high = tl.maximum(high, high2)
    return high, low, slack, scale


@inlined
def _rounded(
    x: tl.tensor, y: tl.tensor, scale: tl.tensor, OP: tl.constexpr, FRACTION: tl.constexpr, BITS: tl.constexpr
) -> tl.tensor:
    """The bits of `(x + y) * 2**scale`, rounded once."""
    near, rest = two_sum(x, y)
    # Adding +0 would lose the sign of a -0.
    near = tl.where(y == 0, x, near)
    if OP == "sum" and FRACTION == 52:
        bits = bits_of(near)
    elif OP == "sum" and FRACTION == 23:
        bits = narrow_to_single(near, rest)
    else:
        bits = narrow(near, rest, scale, FRACTION, BITS)
    return bits


@inlined
def settle(
    high: tl.tensor,
    low: tl.tensor,
    slack: tl.tensor,
    scale: tl.tensor,
    place: tl.tensor,
    live: tl.tensor,
    element: tl.tensor,
    hard: tl.tensor,
    status: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
    FRACTION: tl.constexpr,
    BITS: tl.constexpr,
) -> None:
    """Write each result that is proved to its `place`, and add each other `element` to the list `hard`.

    An atomic counter gives each entry a place of its own. The list's order varies, and nothing depends on it.
    """
    if ROUNDS:
        near, rest = two_sum(high, low)
        is_bare = (low == 0) | ~is_finite(high)
        near, rest = tl.where(is_bare, high, near), tl.where(is_bare, 0.0, rest)
        if OP == "prod":
            slack = tl.where(high == 0, 0.0, slack * 2.0**-101)
        # The second term keeps a small slack from being rounded away.
        margin = tl.where((slack > 0) & is_finite(high), 2 * slack + tl.abs(rest) * 2.0**-50, 0.0)
        bits = _rounded(near, rest - margin, scale, OP, FRACTION, BITS)
        is_proved = bits == _rounded(near, rest + margin, scale, OP, FRACTION, BITS)
        if OP == "sum" and FRACTION == 52:
            # Only doubles can overflow on the way.
            is_proved &= is_finite(near) & is_finite(rest) & is_finite(slack)
        is_hard = live & ~is_proved
        at = tl.atomic_add(status + HARD + tl.zeros_like(bits), 1, mask=is_hard, sem="relaxed")
        tl.store(hard + at, element, mask=is_hard)
        live &= is_proved
    else:
        bits = high
        if OP == "min" or OP == "max":
            if OP == "min":
                bits = -1 - bits
            bits = _ordered(bits, FRACTION, BITS)
            if FRACTION > 0:
                bits = tl.where(high == (1 << 63) - 1, (1 << (BITS - 1)) - (1 << (FRACTION - 1)), bits)
    tl.store(place, bits.to(place.dtype.element_ty), mask=live)


@inlined
def load_state(
    place: tl.tensor,
    plane: tl.int64,
    live: tl.tensor,
    neutral: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
) -> tl.tensor:
    """Load states whose parts lie `plane` words apart. A lane that is not live gets one whose `high` is `neutral`."""
    high = tl.load(place, mask=live, other=bits_of(neutral))
    low, slack = tl.zeros(live.shape, tl.float64), tl.zeros(live.shape, tl.float64)
    scale = tl.zeros(live.shape, tl.int64)
    if ROUNDS:
        high = double_of(high)
        low = double_of(tl.load(place + plane, mask=live, other=0))
        slack = double_of(tl.load(place + plane + plane, mask=live, other=0))
        if OP == "prod":
            scale = tl.load(place + plane + plane + plane, mask=live, other=0)
    return high, low, slack, scale


@inlined
def store_state(
    high: tl.tensor,
    low: tl.tensor,
    slack: tl.tensor,
    scale: tl.tensor,
    place: tl.tensor,
    plane: tl.int64,
    live: tl.tensor,
    OP: tl.constexpr,
    ROUNDS: tl.constexpr,
) -> None:
    """Store states as `load_state` reads them."""
    tl.store(place, bits_of(high), mask=live)
    if ROUNDS:
        tl.store(place + plane, bits_of(low), mask=live)
        tl.store(place + plane + plane, bits_of(slack), mask=live)
        if OP == "prod":
            tl.store(place + plane + plane + plane, scale, mask=live)


def planes(arguments: Arguments) -> int:
    """How many words a stored state takes."""
    if not arguments["ROUNDS"]:
        return 1
    return 4 if arguments["OP"] == "prod" else 3
