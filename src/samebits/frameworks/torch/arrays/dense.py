"""PyTorch's spelling of the ordinary array functions that `samebits.tfops` is written in."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.arrays.dense import Dense, in_blocks
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends import memory
from samebits.kernels.codes import Buffer

# `by_rows` works on blocks of about this size, which stay in the cache.
_BLOCK_BYTES = 1 << 20


def _is_in_a_transform() -> bool:
    return torch.compiler.is_compiling() or internals.is_in_func_transform()


@internals.outside_graphs
def _on_host(function: Callable[..., Buffer], *arrays: Tensor) -> Tensor:
    # `tolist` sees through the wrappers of `torch.func.grad`.
    return torch.from_numpy(function(*(x.tolist() for x in arrays)))


class TorchDense(Dense):
    xp = torch

    def by_rows(self, function: Callable[..., Tensor], *arrays: Tensor) -> Tensor:
        if (
            _is_in_a_transform()
            or internals.jit_tracing_state()
            or any(x.requires_grad or not x.is_cpu for x in arrays)
        ):
            return function(*arrays)
        result: Tensor = in_blocks(function, arrays, _BLOCK_BYTES, Tensor.new_empty)
        return result

    def static_value(self, x: Tensor) -> Buffer | None:
        return None if _is_in_a_transform() or x.is_meta else memory.values(x)

    def to_list(self, x: Tensor) -> Any:
        return x.tolist()

    def may_be_true(self, mask: Tensor) -> bool:
        # Asking a GPU would wait for it.
        return _is_in_a_transform() or not mask.is_cpu or bool(mask.any())

    def on_host(self, function: Callable[..., Buffer], count: int, *arrays: Tensor) -> Tensor:
        return _on_host(function, *arrays)

    def stop_gradient(self, x: Tensor) -> Tensor:
        return x.detach()

    def copied(self, x: Tensor) -> Tensor:
        return x.clone(memory_format=torch.contiguous_format)

    def permuted(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return x.permute(tuple(order))

    def sliced(self, x: Tensor, key: tuple[slice | int | None, ...]) -> Tensor:
        # PyTorch has no negative steps, so the same elements are taken forwards and then flipped.
        forward: list[slice | int | None] = []
        backward_axes = []
        for part in key:
            if isinstance(part, slice) and (part.step or 1) < 0:
                backward_axes.append(sum(not isinstance(earlier, int) for earlier in forward))
                lowest = 0 if part.stop is None else part.stop + 1
                part = slice(lowest + (part.start - lowest) % -part.step, part.start + 1, -part.step)
            forward.append(part)
        return self.flipped(x[tuple(forward)], backward_axes)

    def flipped(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.flip(tuple(axes)).contiguous() if axes else self.copied(x)

    def padded(self, x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
        return torch.constant_pad_nd(x, [width for pair in reversed(widths) for width in pair])

    def take(self, x: Tensor, ids: Tensor, axis: int) -> Tensor:
        return x.index_select(axis, ids)

    def coordinates(self, mask: Tensor) -> Tensor:
        return mask.bool().argwhere()

    def log_softmax(self, x: Tensor) -> Tensor:
        return x.log_softmax(-1)

    def zeta(self, x: Tensor, q: Tensor) -> Tensor:
        result: Tensor = torch.special.zeta(x.detach(), q)
        return result
