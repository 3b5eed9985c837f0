"""Calls of PyTorch's scatter and index ops: each form of a sum and of a lookup, and random ones."""

import contextlib
import random

import numpy as np
import torch
import torch.nn.functional as F
from hard_inputs import hard_values
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits

# The ops that reach our kernels, as PyTorch's OpInfo names them.
NAMES = {"index_add", "index_copy", "index_put", "index_reduce", "index_select", "put", "take", "gather", "__getitem__"}
NAMES |= {"scatter", "scatter_add", "scatter_reduce", "_segment_reduce", "bincount", "kthvalue", "median", "nanmedian"}
NAMES |= {"nn.functional.embedding", "nn.functional.embedding_bag", "_unsafe_masked_index_put_accumulate"}


def spread(ids, src):
    return ids[:, None].expand_as(src)


def flat(ids, src):
    return ids[:, None] * src.shape[1] + torch.arange(src.shape[1], device=ids.device)


def into(function):
    return lambda dst, ids, src: function(dst, 0, ids, src, out=dst.new_empty(0))


ADDS = {
    "index_add": lambda dst, ids, src: torch.index_add(dst, 0, ids, src),
    "index_add_": lambda dst, ids, src: dst.index_add_(0, ids.int(), src),
    "index_add out": into(torch.index_add),
    "index_add along columns": lambda dst, ids, src: dst.T.contiguous().index_add_(1, ids, src.T).T,
    "scatter_add": lambda dst, ids, src: dst.scatter_add(0, spread(ids, src), src),
    "scatter_add_": lambda dst, ids, src: dst.scatter_add_(0, spread(ids, src).contiguous(), src),
    "scatter_add out": lambda dst, ids, src: into(torch.scatter_add)(dst, spread(ids, src), src),
    "scatter_ add": lambda dst, ids, src: dst.scatter_(0, spread(ids, src), src, reduce="add"),
    "scatter_reduce": lambda dst, ids, src: dst.scatter_reduce(0, spread(ids, src), src, "sum"),
    "index_put": lambda dst, ids, src: dst.index_put((ids - len(dst),), src, accumulate=True),
    "index_put_": lambda dst, ids, src: dst.index_put_(
        (ids[:, None], torch.arange(src.shape[1], device=ids.device)), src, True
    ),
    "put": lambda dst, ids, src: dst.put(flat(ids, src), src, accumulate=True),
    "put_ transposed": lambda dst, ids, src: dst.T.contiguous().T.put_(flat(ids, src), src, accumulate=True),
}
LOOKUPS = {
    "x[i]": lambda x, ids, src: x[ids],
    "take": lambda x, ids, src: x.take(flat(ids, src)),
    "gather": lambda x, ids, src: x.gather(0, spread(ids, src)),
    "index_select": lambda x, ids, src: x.index_select(0, ids),
    "embedding": lambda x, ids, src: F.embedding(ids, x),
    "embedding_bag sum": lambda x, ids, src: F.embedding_bag(ids[:, None], x, mode="sum"),
    "embedding_bag mean": lambda x, ids, src: F.embedding_bag(ids[:, None], x, mode="mean"),
    "embedding_bag max": lambda x, ids, src: F.embedding_bag(ids[:, None], x, mode="max"),
    "samebits take": lambda x, ids, src: samebits.ops.take(x, flat(ids, src)),
}


def hard_case(kind, type_name):
    rng = np.random.default_rng(0)
    return hard_values(rng, kind, (6, 3), type_name), rng.integers(0, 5, 80), hard_values(rng, kind, (80, 3), type_name)


def outcome(function, sample, **extra):
    """The results and gradients of one call, on copies of its inputs."""
    x, args, kwargs = tree_map_only(
        torch.Tensor,
        lambda t: t.detach().clone().requires_grad_(t.requires_grad),
        (sample.input, sample.args, sample.kwargs),
    )
    results = tree_leaves(function(x.clone(), *args, **kwargs, **extra))
    leaves = [t for t in tree_leaves((x, args, kwargs)) if isinstance(t, torch.Tensor) and t.requires_grad]
    if not results[0].requires_grad:
        return results, []
    cotangent = torch.linspace(1, 2, results[0].numel()).reshape(results[0].shape).to(results[0])
    grads = torch.autograd.grad(results[0], leaves, cotangent, materialize_grads=True)
    return results, [grad.to_dense() for grad in grads]


class Calls:
    """Random calls, most of them valid, with small whole numbers so that every order of addition is exact."""

    TYPES = (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.uint8, torch.complex64, torch.bool)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype = self.random.choice(self.TYPES)
        self.shape = [
            self.random.choice([1, 2, 3, 3, 4, 4, self.rarely(0, 5)]) for _ in range(self.random.randrange(4))
        ]
        self.dim = self.rarely(3, self.random.randrange(-max(len(self.shape), 1), max(len(self.shape), 1)))
        self.size = self.shape[self.dim] if -len(self.shape) <= self.dim < len(self.shape) else 1
        self.dst = self.laid_out(self.values(self.shape, self.dtype))

    def rarely(self, odd, usual):
        return odd if self.random.random() < 0.04 else usual

    def values(self, shape, dtype=None):
        dtype = dtype or self.rarely(torch.float16, self.dtype)
        return torch.randint(3, shape, generator=self.generator).to(dtype)

    def laid_out(self, tensor):
        if not tensor.ndim or self.random.random() < 0.5:
            return tensor
        order = self.random.sample(range(tensor.ndim), tensor.ndim)
        spaced = torch.stack([tensor.permute(order)] * self.random.choice([1, 2]), self.random.choice([-1, 1]))
        spaced = spaced[..., 0] if spaced.shape[:-1] == tensor.permute(order).shape else spaced[:, 0]
        return spaced.permute([order.index(i) for i in range(tensor.ndim)])

    def input(self, shape):
        shape = self.rarely([*shape, 2], self.rarely(shape[1:], self.rarely([n + 1 for n in shape], shape)))
        return self.laid_out(self.values(shape))

    def index(self, shape, size, wrap=False):
        low, high = self.rarely(-size - 1, -size * wrap), self.rarely(size + 2, max(size, 1))
        dtype = self.rarely(torch.int16, self.random.choice([torch.int64, torch.int64, torch.int32]))
        if shape and self.random.random() < 0.3:
            return torch.randint(low, high, [*shape[:-1], 1], generator=self.generator).to(dtype).expand(shape)
        return self.laid_out(torch.randint(low, high, shape, generator=self.generator).to(dtype))

    def with_dim(self, count):
        return [count if i == self.dim % len(self.shape) else n for i, n in enumerate(self.shape)]

    def along_axis(self):
        count = self.random.randrange(5) if self.shape else 1
        index = self.index(
            [] if count == 1 and self.random.random() < 0.5 else self.rarely([count, 1], [count]), self.size
        )
        return self.dim, index, self.input(self.with_dim(count))

    def scattered(self):
        shape = self.with_dim(self.random.randrange(5))
        smaller = [max(n - (self.random.random() < 0.2), 0) for n in shape]
        return self.dim, self.index(self.rarely([2], smaller), self.size), self.input(shape)

    def indexed(self):
        common, indices, axis = self.random.choice([[], [4], [2, 3]]), [], 0
        while axis < len(self.shape) and (not indices or self.random.random() < 0.7):
            kind, span = self.random.random(), 1
            if kind < 0.25:
                indices.append(None)
            elif kind < 0.4:
                span = self.random.choice([1, 1, 2])
                indices.append(self.values(self.shape[axis : axis + span], torch.bool))
            else:
                shape = [self.random.choice([n, n, 1]) for n in common][self.random.choice([0, 0, 1]) :]
                indices.append(self.index(shape, self.shape[axis], wrap=True))
            axis += span
        shape = []
        with contextlib.suppress(IndexError, RuntimeError):
            shape = list(self.dst[tuple(slice(None) if index is None else index for index in indices)].shape)
        return indices, self.input([self.random.choice([n, n, n, 1]) for n in shape][self.random.choice([0, 0, 1]) :])

    def arguments(self, name):
        pick, flag = self.random.choice, self.random.random() < 0.5
        if name == "index_add":
            return self.along_axis(), {"alpha": pick([1, 1, 2, 0, -1, 2.0])}
        if name == "index_copy":
            return self.along_axis(), {}
        if name == "index_reduce":
            return (*self.along_axis(), self.rarely("sum", pick(["prod", "mean", "amin", "amax"]))), {
                "include_self": flag
            }
        if name == "scatter_reduce":
            return (*self.scattered(), self.rarely("add", pick(["sum", "prod", "mean", "amin", "amax"]))), {
                "include_self": flag
            }
        if name == "scatter":
            dim, index, src = self.scattered()
            return (dim, index, src if flag else 1 + (self.dtype != torch.bool)), pick(
                [{}, {}, {"reduce": "add"}, {"reduce": "multiply"}]
            )
        if name == "scatter_add":
            return self.scattered(), {}
        if name == "put":
            return (
                self.index(pick([[], [6], [2, 3]]), self.dst.numel(), True),
                self.input(pick([[6], [3, 2], []])),
                flag,
            ), {}
        return (*self.indexed(), flag), {}


def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        return error


SCATTERS = ["index_add", "index_copy", "index_reduce", "scatter", "scatter_add", "scatter_reduce", "put", "index_put"]
