"""Ops that set or bound the length of each slice of a weight."""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL
from samebits.frameworks.torch.overrides.portable.ops.reductions import vector_norm
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _other_axes(x: Tensor, axis: int) -> list[int]:
    return [other for other in range(x.dim()) if other != axis % x.dim()]


def _bounded(x: Tensor, p: float, axis: int, most: float) -> Any:
    norms = vector_norm(x, p, _other_axes(x, axis), True, dtype=core.real_type(x))
    factors = core.map("divide", REAL, most, norms + 1e-7).where(norms > most, 1)
    return core.map("multiply", x.dtype, x, factors)


covers("renorm")(_bounded)


@covers("embedding_renorm_", entry=Entry.CHECKED, alone=True)
def embedding_renorm_(table: Tensor, indices: Tensor, most: float, p: float) -> Any:
    if table.dim() != 2 or indices.dtype not in (torch.int32, torch.int64):
        return None
    if ((indices < -len(table)) | (indices >= len(table))).any():
        return None
    if indices.numel():
        rows = (indices.long() % len(table)).unique()
        table.index_copy_(0, rows, _bounded(table[rows], p, 0, most))
    return table


def _sum_in_slices(a: Tensor, b: Tensor, axis: int) -> Any:
    return (
        core.sum("multiply", REAL, _other_axes(a, axis), True, a, b)
        if a.dim() > 1
        else core.map("multiply", REAL, a, b)
    )


@covers("_weight_norm_interface")
def weight_norm(v: Tensor, g: Tensor, axis: int = 0) -> Any:
    norms = _sum_in_slices(v, v, axis).sqrt_()
    return core.map("multiply", REAL, v, g.reshape(norms.shape) / norms), norms.view(g.shape)


@covers("_weight_norm_interface_backward")
def weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, axis: int) -> Any:
    along = _sum_in_slices(grad, v, axis)
    norms = norms.reshape(along.shape)
    along /= norms
    across = core.map("multiply_add", REAL, v, -along / norms, grad)
    return across.mul_(g.reshape(norms.shape) / norms), along.view(g.shape)
