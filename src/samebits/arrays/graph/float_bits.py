"""IEEE arithmetic on floats' bit patterns, in integers, which no compiler's flush-to-zero or fast math can touch."""

from typing import NamedTuple

from samebits.arrays.adapter import Array
from samebits.arrays.graph.graph_ops import GraphOps

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
# Numbers are rounded from this many bits, the last of which says whether anything was lost below it.
WIDTH = 61


class Parts(NamedTuple):
    """The magnitude of a finite number, which is `mantissa * 2**exponent`."""

    mantissa: Array
    exponent: Array


class FloatFormat:
    """The layout of one floating type, and the ops on its bit patterns.

    Patterns are held sign-extended, in int32 if they fit.
    """

    def __init__(self, ops: GraphOps, name: str) -> None:
        self.ops, self.name = ops, name
        # The numbers of bits in the whole type and in its fraction.
        self.size, self.fraction = int(name[-2:]), _FRACTION_BITS[name]
        # The integer type that holds a pattern.
        self.holder = "int64" if self.size == 64 else "int32"
        # The patterns of -0, of +inf and of the one NaN that results have.
        self.sign = -(1 << self.size - 1)
        self.infinity = ~self.sign >> self.fraction << self.fraction
        self.nan = self.infinity | 1 << self.fraction - 1
        # The exponent of the smallest subnormal.
        self.least = 1 - (self.infinity >> self.fraction + 1) - self.fraction

    def bits(self, floats: Array) -> Array:
        """Return the patterns of floats."""
        return self.ops.astype(self.ops.bitcast(floats, f"int{self.size}"), self.holder)

    def floats(self, bits: Array) -> Array:
        """Return the floats that have these patterns."""
        return self.ops.bitcast(self.ops.astype(bits, f"int{self.size}"), self.name)

    def is_nan(self, bits: Array) -> Array:
        return bits & ~self.sign > self.infinity

    def is_ordinary(self, bits: Array) -> Array:
        """Say which patterns are finite and not zero."""
        magnitude = bits & ~self.sign
        return (magnitude > 0) & (magnitude < self.infinity)

    def ordered(self, bits: Array) -> Array:
        """Map patterns to integers in the order of the floats, with -0 below +0. The map is its own inverse."""
        return self.ops.xp.where(bits < 0, bits ^ ~self.sign, bits)

    def parts(self, bits: Array) -> Parts:
        """Split finite patterns into mantissa and exponent."""
        magnitude = bits & ~self.sign
        scale = self.ops.xp.maximum(magnitude >> self.fraction, 1) - 1
        return Parts(magnitude - (scale << self.fraction), scale + self.least)

    def rounded(self, number: Parts, negative: Array) -> Array:
        """Return the pattern nearest to a number that is not zero, with ties to even."""
        xp, (mantissa, exponent) = self.ops.xp, normalized(self.ops, number, WIDTH)
        scale = xp.maximum(exponent + (WIDTH - 1 - self.fraction - self.least), 0)
        drop = xp.minimum(scale + self.least - exponent, WIDTH + 1)
        below_half = (xp.ones_like(drop) << drop - 1) - 1
        kept = mantissa + below_half + (mantissa >> drop & 1) >> drop
        # A mantissa that rounds up to a power of two carries into the exponent, as it should.
        magnitude = xp.where(
            scale < (self.infinity >> self.fraction) - 1, (scale << self.fraction) + kept, self.infinity
        )
        magnitude = self.ops.astype(magnitude, self.holder)
        return xp.where(negative, magnitude | self.sign, magnitude)


def bit_length(ops: GraphOps, x: Array) -> Array:
    """Count the bits of each positive int64, up to the highest that is set."""
    guess = ops.astype(ops.bitcast(ops.astype(x, "float32"), "int32") >> 23, "int64") - 127
    guess = ops.xp.maximum(guess, 0)
    return guess + ops.astype(x >> guess > 0, "int64")


def normalized(ops: GraphOps, number: Parts, width: int) -> Parts:
    """Return the same number with a mantissa of exactly `width` bits."""
    mantissa, exponent = (ops.astype(part, "int64") for part in number)
    shift = width - bit_length(ops, mantissa)
    return Parts(mantissa << shift, exponent - shift)


def divided(fmt: FloatFormat, bits: Array, counts: Array, root: bool) -> Array:
    """Divide patterns by counts, or by their square roots, and round as our kernels do."""
    ops = fmt.ops
    wide = fmt if fmt.size == 64 else FloatFormat(ops, "float32")
    divisor = ops.astype(counts, wide.name)
    if root:
        divisor = ops.astype(ops.xp.sqrt(ops.astype(divisor, "float64")), wide.name)
    a, b = normalized(ops, fmt.parts(bits), 53), normalized(ops, wide.parts(wide.bits(divisor)), 53)
    # The estimate is off by a few dozen at most, so the remainder fits even though its two terms wrap.
    estimate = ops.astype(ops.astype(a.mantissa, "float64") / ops.astype(b.mantissa, "float64") * 2.0**56, "int64")
    rest = (a.mantissa << 56) - estimate * b.mantissa
    more = rest // b.mantissa
    quotient = Parts(estimate + more | ops.astype(rest != more * b.mantissa, "int64"), a.exponent - b.exponent - 56)
    result = wide.rounded(quotient, bits < 0)
    if wide is not fmt and fmt.size == 16:
        result = ops.xp.where(wide.is_ordinary(result), fmt.rounded(wide.parts(result), bits < 0), bits & fmt.sign)
    return ops.xp.where(fmt.is_ordinary(bits), result, bits)


def multiplied(fmt: FloatFormat, bits: Array, factor: Array) -> Array:
    """Return the IEEE product of two patterns."""
    ops, xp = fmt.ops, fmt.ops.xp
    a, b = (normalized(ops, fmt.parts(x), 54) for x in (bits, factor))
    (a1, a0), (b1, b0) = ((x.mantissa >> 27, x.mantissa & 2**27 - 1) for x in (a, b))
    middle = a1 * b0 + a0 * b1 + (a0 * b0 >> 27)
    lost = ops.astype((middle & 2**21 - 1 | a0 * b0 & 2**27 - 1) != 0, "int64")
    product = Parts((a1 * b1 << 6) + (middle >> 21) | lost, a.exponent + b.exponent + 48)
    sign, magnitudes = (bits ^ factor) & fmt.sign, (bits & ~fmt.sign, factor & ~fmt.sign)
    small, large = xp.minimum(*magnitudes), xp.maximum(*magnitudes)
    result = xp.where(small == 0, sign, fmt.rounded(product, sign < 0))
    result = xp.where(large == fmt.infinity, xp.where(small == 0, fmt.nan, sign | fmt.infinity), result)
    return xp.where(large > fmt.infinity, fmt.nan, result)
