"""Moving blocks of space into the batch, and back."""

import math
from collections.abc import Sequence

from samebits.arrays.adapter import Adapter, Array
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, Widths


def _read_arguments(
    args: TfArguments, input: Array, block_shape: object, name: str, pairs: object
) -> tuple[Array, tuple[int, ...], Widths]:
    """Read the input, the block's shape, and the paddings or crops, which are called `name`."""
    input, blocks = args.array("input", input), args.integers("block_shape", block_shape, least=1)
    if input.ndim <= len(blocks):
        raise ValueError(
            f"{args.op}: input has shape {tuple(input.shape)}, but needs a batch axis and one for each of "
            f"block_shape, {list(blocks)}"
        )
    return input, blocks, args.pairs(name, pairs, len(blocks), "each of block_shape")


@public
def space_to_batch(input: Array, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]) -> Array:
    """Pads the axes after the first with zeros, and makes each place within a block a member of the batch.

    >>> space_to_batch([[1, 2, 3]], [2], [[1, 0]])
    array([[0, 2],
           [1, 3]])
    """
    args = TfArguments("space_to_batch", input)
    input, blocks, widths = _read_arguments(args, input, block_shape, "paddings", paddings)
    sizes = [input.shape[at + 1] + sum(pair) for at, pair in enumerate(widths)]
    for at, size in enumerate(sizes):
        if size % blocks[at] != 0:
            raise ValueError(
                f"space_to_batch: block_shape[{at}] is {blocks[at]}, which does not divide {size}, "
                f"the size of input's axis {at + 1} with its paddings"
            )
    args.check_result_size("paddings", (input.shape[0], *sizes, *input.shape[len(blocks) + 1 :]), input)
    return args.run(_space_to_batch, input, blocks=blocks, widths=widths)


def _space_to_batch(x: Array, *, adapter: Adapter, blocks: tuple[int, ...], widths: Widths) -> Array:
    dense, rank = adapter.dense, len(blocks)
    batch, rest = x.shape[0], x.shape[rank + 1 :]
    counts = [(x.shape[at + 1] + sum(widths[at])) // blocks[at] for at in range(rank)]
    if any(max(pair) for pair in widths):
        x = dense.padded(x, [(0, 0), *widths, *[(0, 0)] * len(rest)])
    split = x.reshape((batch, *(size for pair in zip(counts, blocks, strict=True) for size in pair), math.prod(rest)))
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)]
    return dense.copied(dense.permuted(split, order)).reshape((batch * math.prod(blocks), *counts, *rest))


@public
def batch_to_space(input: Array, block_shape: Sequence[int], crops: Sequence[Sequence[int]]) -> Array:
    """The inverse of `space_to_batch`: interleaves members of the batch in blocks, and crops the result.

    >>> batch_to_space([[0, 2], [1, 3]], [2], [[1, 0]])
    array([[1, 2, 3]])
    """
    args = TfArguments("batch_to_space", input)
    input, blocks, widths = _read_arguments(args, input, block_shape, "crops", crops)
    if input.shape[0] % math.prod(blocks) != 0:
        raise ValueError(
            f"batch_to_space: block_shape is {list(blocks)}, whose product does not divide input's batch, "
            f"{input.shape[0]}"
        )
    for at, pair in enumerate(widths):
        if (size := input.shape[at + 1] * blocks[at]) < sum(pair):
            raise ValueError(f"batch_to_space: crops[{at}] is {list(pair)}, which is more than the size there, {size}")
    return args.run(_batch_to_space, input, blocks=blocks, widths=widths)


def _batch_to_space(x: Array, *, adapter: Adapter, blocks: tuple[int, ...], widths: Widths) -> Array:
    dense, rank = adapter.dense, len(blocks)
    batch, counts, rest = x.shape[0] // math.prod(blocks), x.shape[1 : rank + 1], x.shape[rank + 1 :]
    sizes = [count * block for count, block in zip(counts, blocks, strict=True)]
    order = [rank, *(axis for at in range(rank) for axis in (rank + 1 + at, at)), 2 * rank + 1]
    mixed = dense.permuted(x.reshape((*blocks, batch, *counts, math.prod(rest))), order)
    whole = dense.copied(mixed).reshape((batch, *sizes, *rest))
    if not any(max(pair) for pair in widths):
        return whole
    return dense.sliced(whole, (slice(None), *(slice(before, -after or None) for before, after in widths)))
