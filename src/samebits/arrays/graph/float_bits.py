"""IEEE arithmetic on floats' bit patterns, in integers, which no compiler's flush-to-zero or fast math can touch."""

from typing import NamedTuple

from samebits.arrays.adapter import Array
from samebits.arrays.graph.graph_ops import Toolkit

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
# Numbers are rounded from this many bits, the last of which says whether anything was lost below it.
WIDTH = 61


class Parts(NamedTuple):
    """A finite number's magnitude, `mantissa * 2**exponent`."""

    mantissa: Array
    exponent: Array


class Format:
    """One floating type. Its patterns are held sign-extended, in int32 if they fit."""

    def __init__(self, kit: Toolkit, name: str) -> None:
        self.kit, self.name = kit, name
        self.size, self.fraction = int(name[-2:]), _FRACTION_BITS[name]
        self.holder = "int64" if self.size == 64 else "int32"
        self.sign = -(1 << self.size - 1)
        self.infinity = ~self.sign >> self.fraction << self.fraction
        self.nan = self.infinity | 1 << self.fraction - 1
        # The exponent of the smallest subnormal.
        self.least = 1 - (self.infinity >> self.fraction + 1) - self.fraction

    def bits(self, floats: Array) -> Array:
        return self.kit.astype(self.kit.bitcast(floats, f"int{self.size}"), self.holder)

    def floats(self, bits: Array) -> Array:
        return self.kit.bitcast(self.kit.astype(bits, f"int{self.size}"), self.name)

    def is_nan(self, bits: Array) -> Array:
        return bits & ~self.sign > self.infinity

    def is_ordinary(self, bits: Array) -> Array:
        """Finite and not zero."""
        magnitude = bits & ~self.sign
        return (magnitude > 0) & (magnitude < self.infinity)

    def ordered(self, bits: Array) -> Array:
        """Integers in the order of the floats, with -0 below +0. It is its own inverse."""
        return self.kit.xp.where(bits < 0, bits ^ ~self.sign, bits)

    def parts(self, bits: Array) -> Parts:
        magnitude = bits & ~self.sign
        scale = self.kit.xp.maximum(magnitude >> self.fraction, 1) - 1
        return Parts(magnitude - (scale << self.fraction), scale + self.least)

    def rounded(self, number: Parts, negative: Array) -> Array:
        """The pattern nearest to a number that is not zero, with ties to even."""
        xp, (mantissa, exponent) = self.kit.xp, normalized(self.kit, number, WIDTH)
        scale = xp.maximum(exponent + (WIDTH - 1 - self.fraction - self.least), 0)
        drop = xp.minimum(scale + self.least - exponent, WIDTH + 1)
        below_half = (xp.ones_like(drop) << drop - 1) - 1
        kept = mantissa + below_half + (mantissa >> drop & 1) >> drop
        # A mantissa that rounds up to a power of two carries into the exponent, as it should.
        magnitude = xp.where(
            scale < (self.infinity >> self.fraction) - 1, (scale << self.fraction) + kept, self.infinity
        )
        magnitude = self.kit.astype(magnitude, self.holder)
        return xp.where(negative, magnitude | self.sign, magnitude)


def bit_length(kit: Toolkit, x: Array) -> Array:
    """Of a positive int64."""
    guess = kit.astype(kit.bitcast(kit.astype(x, "float32"), "int32") >> 23, "int64") - 127
    guess = kit.xp.maximum(guess, 0)
    return guess + kit.astype(x >> guess > 0, "int64")


def normalized(kit: Toolkit, number: Parts, width: int) -> Parts:
    mantissa, exponent = (kit.astype(part, "int64") for part in number)
    shift = width - bit_length(kit, mantissa)
    return Parts(mantissa << shift, exponent - shift)


def divided(form: Format, bits: Array, counts: Array, root: bool) -> Array:
    """The contract's division by counts, or by their square roots."""
    kit, wide = form.kit, form if form.size == 64 else Format(form.kit, "float32")
    divisor = kit.astype(counts, wide.name)
    if root:
        divisor = kit.astype(kit.xp.sqrt(kit.astype(divisor, "float64")), wide.name)
    a, b = normalized(kit, form.parts(bits), 53), normalized(kit, wide.parts(wide.bits(divisor)), 53)
    # The estimate is off by a few dozen at most, so the remainder fits even though its two terms wrap.
    estimate = kit.astype(kit.astype(a.mantissa, "float64") / kit.astype(b.mantissa, "float64") * 2.0**56, "int64")
    rest = (a.mantissa << 56) - estimate * b.mantissa
    more = rest // b.mantissa
    quotient = Parts(estimate + more | kit.astype(rest != more * b.mantissa, "int64"), a.exponent - b.exponent - 56)
    result = wide.rounded(quotient, bits < 0)
    if wide is not form and form.size == 16:
        result = kit.xp.where(wide.is_ordinary(result), form.rounded(wide.parts(result), bits < 0), bits & form.sign)
    return kit.xp.where(form.is_ordinary(bits), result, bits)


def multiplied(form: Format, bits: Array, factor: Array) -> Array:
    """The IEEE product of two patterns."""
    kit, xp = form.kit, form.kit.xp
    a, b = (normalized(kit, form.parts(x), 54) for x in (bits, factor))
    (a1, a0), (b1, b0) = ((x.mantissa >> 27, x.mantissa & 2**27 - 1) for x in (a, b))
    middle = a1 * b0 + a0 * b1 + (a0 * b0 >> 27)
    lost = kit.astype((middle & 2**21 - 1 | a0 * b0 & 2**27 - 1) != 0, "int64")
    product = Parts((a1 * b1 << 6) + (middle >> 21) | lost, a.exponent + b.exponent + 48)
    sign, magnitudes = (bits ^ factor) & form.sign, (bits & ~form.sign, factor & ~form.sign)
    small, large = xp.minimum(*magnitudes), xp.maximum(*magnitudes)
    result = xp.where(small == 0, sign, form.rounded(product, sign < 0))
    result = xp.where(large == form.infinity, xp.where(small == 0, form.nan, sign | form.infinity), result)
    return xp.where(large > form.infinity, form.nan, result)
