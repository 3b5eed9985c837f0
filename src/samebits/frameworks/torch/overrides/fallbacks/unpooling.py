"""`max_unpool`, where the last of the values sent to one place wins."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from samebits.base.errors import NondeterministicError
from samebits.frameworks.torch.overrides.exact.writes import refuses_duplicates
from samebits.frameworks.torch.overrides.fallbacks.arguments import require, require_planes, require_shape
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import layout_of, reduce_rows
from samebits.frameworks.torch.overrides.fallbacks.pooling import flat_ids
from samebits.kernels.repeats import repeat_error


def max_unpool2d(x: Tensor, indices: Tensor, output_size: Sequence[int]) -> Tensor:
    # `max_unpool1d` arrives here too.
    refuse = refuses_duplicates("max_unpool2d") and refuses_duplicates("max_unpool1d")
    result = _unpool("max_unpool2d", 2, x, indices, output_size, refuse)
    # Only the CPU's kernel passes its input's layout on.
    return result.contiguous(memory_format=layout_of(x, 2)) if x.is_cpu else result


def max_unpool3d(
    x: Tensor, indices: Tensor, output_size: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    op = "max_unpool3d"
    require(len(stride) == 3 and min(stride) > 0, op, f"stride must hold 3 positive numbers, but it is {list(stride)}")
    require(len(padding) == 3, op, f"padding must hold 3 numbers, but it is {list(padding)}")
    return _unpool(op, 3, x, indices, output_size, refuses_duplicates(op))


def _unpool(op: str, rank: int, x: Tensor, indices: Tensor, sizes: Sequence[int], refuse_repeats: bool) -> Tensor:
    if x.is_floating_point() and x.itemsize == 1:
        raise NotImplementedError(f"{op}: not implemented for {x.dtype}")
    require(indices.dtype == torch.int64, op, f"indices must be torch.int64, but they are {indices.dtype}")
    require(
        len(sizes) == rank and min(sizes) >= 0,
        op,
        f"output_size must hold {rank} sizes, none negative, but it is {list(sizes)}",
    )
    require_planes(op, x, rank)
    require(all(x.shape[1:]), op, f"only the input's first dimension may be empty, but its shape is {list(x.shape)}")
    require_shape(op, "indices", indices, x.shape)
    size, shape = math.prod(sizes), (*x.shape[:-rank], *sizes)
    if (bad := (indices < 0) | (indices >= size)).any():
        at = bad.nonzero()[0].tolist()
        raise RuntimeError(
            f"{op}: found an invalid max index: indices{at} is {int(indices[tuple(at)])}, "
            f"but an output of size {list(sizes)} has {size} places"
        )
    ids = flat_ids(indices, rank, size)
    if refuse_repeats:
        _refuse_repeats(op, ids, indices, math.prod(shape))
    return reduce_rows(ids, x.reshape(-1, 1), math.prod(shape), "overwrite").view(shape)


def _refuse_repeats(op: str, ids: Tensor, indices: Tensor, places: int) -> None:
    positions = torch.arange(len(ids), device=ids.device)
    firsts = reduce_rows(ids, positions[:, None], places, "min")[ids, 0]
    if (repeated := firsts != positions).any():
        later = int(repeated.nonzero()[0])
        both = (str([int(i) for i in np.unravel_index(at, indices.shape)]) for at in (int(firsts[later]), later))
        raise NondeterministicError(
            f"{repeat_error(op, [int(indices.flatten()[later])], *both)} "
            f"Pooling windows that overlap repeat indices: allow=[{op!r}] lets the last write win in this op alone."
        )
