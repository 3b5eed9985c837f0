"""Checks of a fallback's arguments. Many kernels raise their alert before they check their own."""

from collections.abc import Sequence

from torch import Tensor


def require(condition: bool, op: str, problem: str) -> None:
    if not condition:
        raise RuntimeError(f"{op}: {problem}")


def require_floating(op: str, x: Tensor) -> None:
    if not x.is_floating_point():
        raise NotImplementedError(f"{op}: not implemented for {x.dtype}")


def require_shape(op: str, name: str, x: Tensor, shape: Sequence[int]) -> None:
    require(list(x.shape) == list(shape), op, f"{name} must have shape {list(shape)}, but it has {list(x.shape)}")


def require_same_type(op: str, name: str, other: Tensor, x: Tensor) -> None:
    require(other.dtype == x.dtype, op, f"{name} must be {x.dtype}, as the input is, but it is {other.dtype}")


def require_planes(op: str, x: Tensor, rank: int) -> None:
    """Check that `x` has an optional batch axis, channels, and `rank` spatial axes."""
    require(
        x.dim() - rank in (1, 2),
        op,
        f"the input must have {rank + 1} or {rank + 2} dimensions, but its shape is {list(x.shape)}",
    )
    require(all(x.shape[-rank:]), op, f"the input's spatial sizes must be positive, but its shape is {list(x.shape)}")


def require_gradient(op: str, grad: Tensor, x: Tensor, sizes: Sequence[int]) -> None:
    """Check that `grad` fits an output that has the planes of `x`, in the given spatial sizes."""
    require_planes(op, x, len(sizes))
    require_shape(op, "grad_output", grad, (*x.shape[: -len(sizes)], *sizes))
    require_same_type(op, "grad_output", grad, x)


def each_axis(op: str, name: str, numbers: Sequence[int], rank: int) -> list[int]:
    """One number for each spatial axis, from an argument that may give one for all."""
    require(len(numbers) in (1, rank), op, f"{name} must hold 1 or {rank} numbers, but it is {list(numbers)}")
    return list(numbers) * (rank // len(numbers))
