"""The pixels that `grid_sample` reads along one axis. They are counted from a border that stands for all outside."""

from samebits.kernels.portable.expressions import Value, at_least, at_most, fma, formula, rarely, where
from samebits.kernels.portable.formulas.rounding import floor, fmod

# PyTorch's numbers for two kinds of padding.
_ZEROS, _REFLECTION = 0, 2


@formula
def bordered_tap(pixel: Value, size: Value, weight: Value, slope: Value) -> tuple[Value, Value, Value]:
    is_inside = (pixel >= 0) & (pixel < size)
    return where(is_inside, pixel + 1, 0), where(is_inside, weight, 0), where(is_inside, slope, 0)


@formula
def linear_taps(coordinate: Value, size: Value, aligns: Value, padding: Value) -> tuple[Value, ...]:
    """The two pixels, their weights, and the derivative of the position by the coordinate."""
    span, edge = size - aligns, (aligns - 1) * 0.5
    position = where(aligns != 0, (coordinate + 1) * 0.5 * span, fma(coordinate + 1, size, -1) * 0.5)
    reflects = (padding == _REFLECTION) & (span != 0)
    within = rarely(reflects, fmod(abs(position - edge), 2 * span), 0)
    is_returning = within >= span
    is_mirrored = reflects & (is_returning ^ (position < edge))
    position = where(reflects, where(is_returning, 2 * span - within, within) + edge, position)
    is_held = (padding != _ZEROS) & ((position <= 0) | (position >= size - 1))
    position = where(padding != _ZEROS, at_most(at_least(position, 0), size - 1), position)
    below = floor(position)
    low, low_weight, _ = bordered_tap(below, size, below + 1 - position, size)
    high, high_weight, _ = bordered_tap(below + 1, size, position - below, size)
    return low, high, low_weight, high_weight, where(is_held, 0, where(is_mirrored, -0.5, 0.5)) * span
