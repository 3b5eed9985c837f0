"""The weights of bicubic interpolation."""

from torch import Tensor

# The kernel's parameter, where PyTorch does not antialias.
_A = -0.75


def cubic_weight(distance: Tensor, near: bool, a: float) -> Tensor:
    """Keys' cubic convolution kernel, at distances up to 1 if `near`, or else from 1 to 2."""
    if near:
        return (distance * (a + 2) - (a + 3)) * distance * distance + 1
    return (distance - 1) * (distance - 2) * (distance - 2) * a


def cubic_weights(offset: Tensor) -> list[Tensor]:
    """The weights of the four pixels around a position that lies `offset` past the second."""
    distances = (offset + 1, offset, 1 - offset, 2 - offset)
    return [cubic_weight(distance, tap in (1, 2), _A) for tap, distance in enumerate(distances)]


def cubic_slopes(offset: Tensor) -> list[Tensor]:
    """The derivatives of `cubic_weights`."""

    def near(distance: Tensor) -> Tensor:
        return (distance * (3 * (_A + 2)) - 2 * (_A + 3)) * distance

    def far(distance: Tensor) -> Tensor:
        return (distance * 3 - 4) * (distance - 2) * _A

    return [far(offset + 1), near(offset), -near(1 - offset), -far(2 - offset)]
