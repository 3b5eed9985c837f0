"""`scaled_dot_product_attention`: the bits of softmax(q k * scale + mask) v, with a block of scores at a time.

The backward pass computes each block again. The gradient of a key or a value is one chain over the queries, never cut.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.portable import core, derivatives
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL
from samebits.frameworks.torch.overrides.portable.ops.softmax import probabilities
from samebits.frameworks.torch.overrides.portable.own_ops import operator
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

# These change no bit. A block of scores should stay in the caches.
BLOCK_SIZE, LEAST_ROWS = 1 << 19, 96
# On a GPU, a block should fill the card.
_GPU_BLOCK_SIZE, _GPU_LEAST_ROWS = 1 << 26, 512
_MOST_ROWS = 4096
_INPUTS = "Tensor q, Tensor k, Tensor v, Tensor? mask, float scale, bool is_causal, float dropout, int key"


class Block(NamedTuple):
    # Slices of the batch's axes, and the number of the first matrix that they take.
    heads: tuple[slice, ...]
    number: int
    queries: slice
    keys: slice


class Scores:
    """One call's scores. All of its tensors have the same batch axes."""

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        scale: float,
        is_causal: bool,
        dropout: float,
        key: int,
    ) -> None:
        self.q, self.k, self.v, self.mask = q, k, v, mask
        self.scale, self.is_causal, self.dropout, self.key = scale, is_causal, dropout, key
        self.batch, self.length, self.width = q.shape[:-2], q.shape[-2], k.shape[-2]
        self.places = torch.arange(max(self.length, self.width), device=q.device) if is_causal else None
        self.block_size, self.least_rows = (BLOCK_SIZE, LEAST_ROWS) if q.is_cpu else (_GPU_BLOCK_SIZE, _GPU_LEAST_ROWS)

    def blocks(self, *others: Tensor) -> Iterator[Block]:
        size, least = self.block_size, self.least_rows
        skips = self.is_causal and self.length > 2 * least and self._has_only_plain_numbers(*others)
        rows = min(max(least if skips else size // self.width, least), self.length, _MOST_ROWS)
        # Dropout's numbers for a block have to be one stretch of their stream.
        count = 1 if self.dropout and rows < self.length else max(size // (rows * self.width), 1)
        for heads, number in _groups(self.batch, count):
            for first in range(0, self.length, rows):
                end = min(first + rows, self.length)
                yield Block(heads, number, slice(first, end), slice(end if skips else None))

    def _has_only_plain_numbers(self, *others: Tensor) -> bool:
        """Whether nothing can overflow, so that a hidden key adds an exact zero to every sum, and may be left out."""
        sizes = (core.maximum("magnitude", REAL, None, False, x).item() for x in (self.q, self.k, self.v, *others))
        return (
            self.mask is None
            and abs(self.scale) < 2**20
            and self.dropout < 0.999
            and all(size < 2**30 for size in sizes)
        )

    def product(self, out: Any, a: Tensor, b: Tensor, continues: bool = False) -> Any:
        return core.contract(out, a, b, len(self.batch), 1, 1, None, continues)

    def weights(self, block: Block) -> Any:
        heads, _, queries, keys = block
        scores = self.product(REAL, self.q[(*heads, queries)], self.k[(*heads, keys)].mT)
        places = (0, 0) if self.places is None else (self.places[queries, None], self.places[: scores.shape[-1]])
        return self.normalized(scores, None if self.mask is None else self.mask[(*heads, queries, keys)], places)

    def normalized(self, scores: Tensor, mask: Tensor | None, places: Sequence[Tensor | int] = (0, 0)) -> Any:
        """Turn products into weights, in place."""
        core.map("biased_score", scores, scores, self.scale, 0 if mask is None else mask, *places)
        return probabilities(scores, scores, -1, is_safe=True)

    def dropper(self, block: Block, shape: Sequence[int]) -> Callable[[Any, Tensor], Any]:
        """A function that applies the block's dropout to a tensor, into a destination."""
        if not self.dropout:
            return lambda out, x: x
        first = (block.number * self.length + block.queries.start) * self.width
        numbers = core.uniform((*shape[:-1], self.width), self.key, 0, first)[..., block.keys]
        keep = 1 - self.dropout
        return lambda out, x: core.map("drop", out, x, numbers, keep, 1 / keep if keep else 0)


def _groups(batch: Sequence[int], most: int) -> Iterator[tuple[tuple[slice, ...], int]]:
    """Slices that take at most so many matrices that follow each other, and the number of the first."""
    steps, inner = [], 1
    for size in reversed(batch):
        # Equal shares keep the threads even.
        steps.append(math.ceil(size / math.ceil(size / max(most // inner, 1))))
        inner *= size
    steps.reverse()
    for starts in itertools.product(*(range(0, size, step) for size, step in zip(batch, steps, strict=True))):
        number = sum(start * math.prod(batch[axis + 1 :]) for axis, start in enumerate(starts))
        yield tuple(slice(start, start + step) for start, step in zip(starts, steps, strict=True)), number


def _like(x: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """A new tensor with its outer axes in the order of those of `x`, which spares the caller a copy."""
    outer = sorted(range(x.dim() - 1), key=lambda axis: -x.stride()[axis]) if all(x.stride()) else range(x.dim() - 1)
    return core.empty((*x.shape[:-1], width), dtype, (*outer, x.dim() - 1))


@operator(f"({_INPUTS}) -> Tensor")
def _attention(*inputs: Any) -> Tensor:
    scores = Scores(*inputs)
    q, v = scores.q, scores.v
    # With dropout, PyTorch's result is contiguous.
    out = core.empty((*q.shape[:-1], v.shape[-1]), q.dtype) if scores.dropout else _like(q, v.shape[-1], q.dtype)
    if not (scores.is_causal or scores.dropout) and math.prod(q.shape[:-1]) * scores.width <= scores.block_size:
        # For a token that is decoded, cutting blocks would take as long as computing them.
        scores.product(out, scores.normalized(scores.product(REAL, q, scores.k.mT), scores.mask), v)
        return out
    for block in scores.blocks():
        weights = scores.weights(block)
        scores.dropper(block, weights.shape)(weights, weights)
        scores.product(out[(*block.heads, block.queries)], weights, v[(*block.heads, block.keys)])
    return out


@operator(f"(Tensor grad, bool wants_mask, {_INPUTS}) -> (Tensor, Tensor, Tensor, Tensor)")
def _attention_backward(grad: Tensor, wants_mask: bool, *inputs: Any) -> tuple[Tensor, ...]:
    scores = Scores(*inputs)
    q, k, v = scores.q, scores.k, scores.v
    of_q = _like(q, q.shape[-1], q.dtype)
    of_k, of_v = (_like(x, x.shape[-1], core.real_type(x)).zero_() for x in (k, v))
    of_mask = core.empty((*q.shape[:-1], scores.width) if wants_mask else (0,), core.real_type(q))
    for block in scores.blocks(grad):
        rows, columns = (*block.heads, block.queries), (*block.heads, block.keys)
        weights = scores.weights(block)
        drop = scores.dropper(block, weights.shape)
        scores.product(of_v[columns], drop(REAL, weights).mT, grad[rows], continues=True)
        of_weights = scores.product(REAL, grad[rows], v[columns].mT)
        drop(of_weights, of_weights)
        total = core.sum("multiply", REAL, (-1,), True, of_weights, weights)
        if wants_mask:
            core.map("softmax_backward", of_mask[rows], of_weights, weights, total)
        of_product = core.map("score_backward", of_weights, of_weights, weights, total, scores.scale)
        scores.product(of_q[rows], of_product, k[columns])
        scores.product(of_k[columns], of_product.mT, q[rows], continues=True)
    return of_q, of_k.to(k.dtype), of_v.to(v.dtype), of_mask


@operator("(Tensor weights, float dropout, int key) -> Tensor")
def _dropout_factors(weights: Tensor, dropout: float, key: int) -> Any:
    keep = 1 - dropout
    return core.map("drop", weights.dtype, 1, core.uniform(weights.shape, key), keep, 1 / keep if keep else 0)


def _composed(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, is_causal: bool, dropout: float, key: int | None
) -> Tensor:
    """The same bits from ordinary ops. Without a key, dropout draws it, as the randomness of a `vmap` says."""
    real = core.real_type(q)
    scores = q.to(real) @ k.to(real).mT * scale
    if mask is not None:
        scores = scores + mask.to(real)
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1), -math.inf)
    weights = torch.ops.aten._safe_softmax(scores, -1)
    if dropout and key is None:
        weights = torch.native_dropout(weights, dropout, True)[0]
    elif dropout:
        weights = weights * _dropout_factors(weights.detach(), dropout, key)
    out: Tensor = (weights @ v.to(real)).to(q.dtype)
    return out


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Any) -> Any:
        context.save_for_backward(*inputs[:4])
        context.options = inputs[4:]
        return _attention(*inputs)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Any:
        inputs, wants_mask = (*context.saved_tensors, *context.options), context.needs_input_grad[3]
        if derivatives.needs_composed_gradient(grad):
            return tuple(derivatives.composed_gradients(_composed, inputs, context.needs_input_grad, [grad]))
        *gradients, of_mask = _attention_backward(grad, wants_mask, *inputs)
        return *gradients, of_mask if wants_mask else None, None, None, None, None


_attend: Callable[..., Tensor] = _Attention.apply


def _batch_of(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> list[int] | None:
    """The batch axes that the tensors broadcast to, or None if they do not fit together."""
    if min(q.dim(), k.dim(), v.dim()) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        return None
    batch = []
    for sizes in itertools.zip_longest(*(x.shape[-3::-1] for x in (q, k, v)), fillvalue=1):
        if any(size not in (1, max(sizes)) for size in sizes):
            return None
        batch.append(max(sizes))
    whole = k.shape[-2], q.shape[-2], *batch
    if mask is not None and (
        mask.dim() > len(whole) or any(a not in (1, b) for a, b in zip(mask.shape[::-1], whole, strict=False))
    ):
        return None
    return batch[::-1]


def _heads_as_rows(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None] | None:
    """For one query, the heads that share keys as rows of one head, so that a cache is read once and never repeated."""
    if k.shape[-3] != v.shape[-3] or (mask is not None and math.prod(mask.shape[-3:-1]) != 1):
        return None
    return q.squeeze(-2).unflatten(-2, (k.shape[-3], -1)), k, v, mask


@covers("scaled_dot_product_attention", entry=Entry.COMPOSITE)
def attention(
    stock: Callable[..., Tensor],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    given = q, k, v, mask
    is_ours = all(x is None or (core.is_ordinary(x) and x.numel()) for x in given) and 0 <= dropout <= 1
    is_ours &= (
        q.dtype in FLOATS
        and q.dtype is k.dtype is v.dtype
        and (mask is None or mask.dtype in (torch.bool, torch.float32, q.dtype))
    )
    is_grouped = (
        is_ours and enable_gqa and min(q.dim(), k.dim(), v.dim()) > 2 and not q.shape[-3] == k.shape[-3] == v.shape[-3]
    )
    is_tracked = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in given)
    if is_grouped and not (q.shape[-3] % k.shape[-3] or q.shape[-3] % v.shape[-3]):
        if not (is_tracked or is_causal) and q.shape[-2] == 1 and (rows := _heads_as_rows(*given)):
            return attention(stock, *rows, dropout, scale=scale).flatten(-3, -2).unsqueeze(-2)
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    if not is_ours or (batch := _batch_of(q, k, v, mask)) is None:
        return stock(*given, dropout, is_causal, scale=scale, enable_gqa=enable_gqa)
    q, k, v = (x if list(x.shape[:-2]) == batch else x.expand(*batch, -1, -1) for x in (q, k, v))
    if mask is not None:
        if mask.dtype is torch.bool:
            # Python's numbers alone would give the default type, and a float64 mask makes the scores float64.
            mask = torch.where(mask, torch.zeros((), dtype=torch.float32, device=q.device), -math.inf)
        mask = mask.expand(*q.shape[:-1], k.shape[-2])
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    if derivatives.needs_composed(q, k, v, mask):
        return _composed(q, k, v, mask, scale, is_causal, dropout, None)
    key = int(torch.empty((), dtype=torch.int64, device="cpu").random_()) if dropout else 0
    return (_attend if is_tracked else _attention)(q, k, v, mask, scale, is_causal, dropout, key)
