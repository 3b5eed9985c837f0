"""Rounding to the levels of an integer type, and back."""

from samebits.kernels.portable.expressions import Value, at_most, formula, where
from samebits.kernels.portable.formulas.rounding import nearest


@formula
def fake_quantize(x: Value, scale: Value, zero: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """The nearest level's value, and whether that level is in range. As in PyTorch, a NaN takes the lowest."""
    level = nearest(x * (1 / scale)) + zero
    return (where(level >= low, at_most(level, high), low) - zero) * scale, where(
        (level >= low) & (level <= high), 1, 0
    )
