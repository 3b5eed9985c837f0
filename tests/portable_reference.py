"""The portable kernels' interface, computed by the slow reference, and hostile inputs for it."""

import math
from functools import partial

import numpy as np
import torch

from samebits.frameworks.torch.backends.memory import view
from samebits.kernels.portable import evaluation, reference
from samebits.kernels.portable.formulas import FORMULAS

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-45, -1e-40, 3e38, -3e38, 1.0, 2.0**-24, 2.0**24]
DTYPES = [torch.float32, torch.float32, torch.bfloat16, torch.float16]


def values(rng, shape, kind=None):
    """Ordinary numbers; or ones of wild sizes; or ones that cancel and tie; or some of them special."""
    kind = rng.integers(4) if kind is None else kind
    x = np.asarray(rng.standard_normal(shape))
    if kind == 1:
        x = x * 2.0 ** rng.integers(-75, 62, shape)
    elif kind == 2:
        x = np.sign(x) * rng.choice([1, 2.0**-24, 2.0**-60, 2.0**40, 1 + 2.0**-23], shape)
    elif kind == 3:
        x = np.where(rng.random(shape) < 2 / (x.size + 4), rng.choice(SPECIAL, shape), x)
    return torch.from_numpy(np.array(x, np.float32))


def scrambled(rng, x):
    """The same values, with the axes in a random order in memory, and maybe gaps between the elements."""
    strides, stride = [0] * x.dim(), int(rng.choice([1, 1, 1, 2, 3]))
    for axis in rng.permutation(x.dim()) if rng.integers(3) else reversed(range(x.dim())):
        strides[axis] = stride
        stride = stride * max(x.shape[axis], 1) + int(rng.choice([0, 0, 1, 5]))
    offset = int(rng.integers(4))
    return torch.zeros(stride + offset, dtype=x.dtype).as_strided(x.shape, strides, offset).copy_(x.detach())


def same(a, b):
    """Whether two tensors or arrays have the same type, shape and bytes, but for the bits of a NaN."""
    a, b = (view(x.detach()) if isinstance(x, torch.Tensor) else np.asarray(x) for x in (a, b))
    with np.errstate(all="ignore"):
        a, b = (np.where(x != x, np.array(np.nan).astype(x.dtype), x) for x in (a, b))
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def memory_of(operand):
    if not isinstance(operand, tuple):
        return view(operand) if isinstance(operand, torch.Tensor) else np.array(float(operand))
    tensor, offset, shape, strides = operand
    size = tensor.itemsize
    if not math.prod(shape):
        return np.zeros(shape, view(tensor).dtype)
    span = 1 + sum((count - 1) * stride for count, stride in zip(tensor.shape, tensor.stride(), strict=True))
    whole = np.lib.stride_tricks.as_strided(view(tensor).view(f"u{size}"), (span,), (size,))
    return np.lib.stride_tricks.as_strided(whole[offset:], shape, [s * size for s in strides]).view(view(tensor).dtype)


def floats(operand, real=np.float32):
    with np.errstate(all="ignore"):
        return memory_of(operand).astype(real)


def _tensors_in(values):
    for x in values:
        if isinstance(x, list | tuple):
            yield from _tensors_in(x)
        elif isinstance(x, torch.Tensor | torch.dtype):
            yield x


def _real_of(*operands):
    """The type that a call computes in."""
    is_double = any(getattr(x, "dtype", x) is torch.float64 for x in _tensors_in(operands))
    return np.float64 if is_double else np.float32


def _mapped(name, outs, *inputs, real=None):
    real = (real or _real_of(outs, inputs)) if name in FORMULAS else np.float64
    return evaluation.evaluate(name, *(floats(x, real) for x in inputs), in_doubles=real is np.float64)


def _applied(name, out, *inputs):
    """Beside floats with axes, those with none do not bear on the type."""
    typed = [x for x in _tensors_in(inputs) if x.is_floating_point()]
    return _mapped(name, out, *inputs, real=_real_of([x for x in typed if x.dim()] or typed))


def _reduced(function, name, outs, axes, keeps, *inputs):
    for terms in _mapped(name, outs, *inputs):
        along = range(terms.ndim) if axes is None else [axis % terms.ndim for axis in axes if terms.ndim]
        moved = np.moveaxis(terms, list(along), range(-len(along), 0))
        kept = moved.shape[: terms.ndim - len(along)]
        yield function(moved.reshape(*kept, math.prod(moved.shape[len(kept) :])))


def _contract(out, a, b, batch, m, k, addend=None, continues=False):
    real = _real_of(out, a, b, addend)
    a, b = floats(a, real), floats(b, real)
    shape = *a.shape[: batch + m], *b.shape[batch + k :]
    count, rows, depth = (math.prod(part) for part in (shape[:batch], shape[batch : batch + m], a.shape[batch + m :]))
    columns = math.prod(shape[batch + m :])
    start = floats(out, real).reshape(count, rows, columns) if continues else None
    result = reference.product(a.reshape(count, rows, depth), b.reshape(count, depth, columns), start).reshape(shape)
    return [result if addend is None else result + floats(addend, real)]


def _uniform(shape, key, stream=0, first=0):
    return [reference.uniform(math.prod(shape), key, stream, first).reshape(tuple(shape))]


# Each gives results that are not yet rounded to 16 bits, with or without their reduced axes.
EXPECTED = {
    "apply": _applied,
    "map": _mapped,
    "sum": partial(_reduced, reference.exact_sum),
    "maximum": partial(_reduced, reference.maximum),
    "matmul": lambda rank, a, b, addend=None: _contract(None, a, b, rank - 2, 1, 1, addend),
    "contract": _contract,
    "scan": lambda dtype, x, axis: [
        reference.running_sums(floats(x, _real_of(dtype, x)).swapaxes(axis, -1)).swapaxes(axis, -1)
    ],
    "uniform": _uniform,
}


def checked(name, kernel):
    """The kernel, made to compare each of its results with the reference's."""

    def call(*args, **kwargs):
        try:
            with np.errstate(all="ignore"):
                expected = [np.array(x) for x in EXPECTED[name](*args, **kwargs)]
        except Exception as error:
            # The kernel has to decline or refuse whatever the reference cannot compute.
            expected = error
        results = kernel(*args, **kwargs)
        if results is None:
            return None
        assert isinstance(expected, list), repr(expected)
        for result, wanted in zip(results if isinstance(results, list) else [results], expected, strict=True):
            got = memory_of(result)
            wanted = wanted.reshape(got.shape) if name in ("sum", "maximum") else np.broadcast_to(wanted, got.shape)
            with np.errstate(all="ignore"):
                assert same(got, wanted.astype(got.dtype)), f"{name} differs from the reference: {args}"
        call.count += 1
        return results

    call.count = 0
    return call
