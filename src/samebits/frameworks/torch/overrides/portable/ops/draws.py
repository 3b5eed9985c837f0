"""Random ops. Each takes one key from PyTorch's generator, and then draws by the row-major position of each element."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import FLOATS, INTEGERS, REAL
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_draw_key = internals.cpu_kernel_of("aten::random_")


def numbers(
    shape: Sequence[int], generator: Generator | None, streams: int = 1, dtype: torch.dtype = torch.float32
) -> list[Tensor]:
    """Uniform numbers from each of the first streams of a new key. A float64 takes its 53 bits from three streams."""
    key = _draw_key(internals.empty_on_cpu((), (), torch.int64), generator=generator).item()
    if dtype is not torch.float64:
        return [core.uniform(shape, key, stream) for stream in range(streams)]
    parts = ([core.uniform(shape, key, 3 * stream + part) for part in range(3)] for stream in range(streams))
    return [core.map("join_digits", dtype, *three) for three in parts]


def _can_fill(x: Tensor) -> bool:
    return x.is_contiguous() or all(stride or size == 1 for size, stride in zip(x.shape, x.stride(), strict=True))


def _fill(formula: str, streams: int, x: Tensor, generator: Generator | None, *parameters: Tensor | float) -> Any:
    if not _can_fill(x):
        return None
    out = x if x.dtype in FLOATS or x.dtype is torch.bool else REAL
    real = core.real_type(x, *(p for p in parameters if isinstance(p, Tensor)))
    result = core.map(formula, out, *numbers(x.shape, generator, streams, real), *parameters)
    return x if result is x else x.copy_(result)


def _random(stock: Callable[..., Tensor], x: Tensor, *bounds: int | None, generator: Generator | None = None) -> Any:
    """PyTorch's own integers, which it draws in the order of memory."""
    with internals.without_torch_function():
        if not core.is_ordinary(x) or not _can_fill(x):
            return None
        out = x if x.is_contiguous() else x.new_empty(x.shape)
        stock(out, *bounds, generator=generator)
        return x if out is x else x.copy_(out)


for _op in ("random_", "random_.to", "random_.from"):
    covers(_op, entry=Entry.DIRECT)(partial(_random, internals.cpu_kernel_of(f"aten::{_op}")))


@covers("uniform_", entry=Entry.CHECKED)
def uniform_(x: Tensor, low: float = 0, high: float = 1, *, generator: Generator | None = None) -> Any:
    if not low <= high or max(-low, high, high - low) > torch.finfo(x.dtype).max:
        return None
    if _fill("draw_uniform", 1, x, generator, low, high) is None:
        return None
    if core.is_wide(x) and (low, high) == (0, 1):
        return x
    return core.map("wrap_upper_bound", x, x, *(core.map("copy", x.dtype, bound) for bound in (low, high)))


@covers("normal_", entry=Entry.CHECKED)
def normal_(x: Tensor, mean: float = 0, deviation: float = 1, *, generator: Generator | None = None) -> Any:
    return _fill("draw_normal", 2, x, generator, mean, deviation) if deviation >= 0 else None


@covers("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal(mean: Tensor | float, deviation: Tensor | float = 1, *, generator: Generator | None = None) -> Any:
    if isinstance(deviation, Tensor) and not core.maximum("negate", REAL, None, False, deviation).item() <= 0:
        return None
    both = core.map("add", REAL, mean, deviation)
    return core.map("draw_normal", REAL, *numbers(both.shape, generator, 2, both.dtype), mean, deviation)


def truncated_normal_(
    stock: Callable[..., Tensor],
    x: Tensor,
    mean: float,
    std: float,
    a: float,
    b: float,
    generator: Generator | None = None,
) -> Tensor:
    """`nn.init.trunc_normal_`, by inverting the distribution function. PyTorch's method varies with its release."""
    # Far out in one tail, float32 cannot tell that function from 0 or 1.
    if core.kinds((x,)) not in (core.HAS_FLOATS, core.HAS_DOUBLES) or not (
        std > 0 and a < b and a < mean + 3 * std and b > mean - 3 * std
    ):
        return stock(x, mean, std, a, b, generator=generator)
    with torch.no_grad():
        width, real = std * math.sqrt(2), core.real_type(x)
        low, high = torch.tensor([(a - mean) / width, (b - mean) / width], dtype=real, device="cpu").erf()
        centred = (
            torch.rand(x.shape, dtype=real, device=x.device, generator=generator)
            .sub_(0.5)
            .add_(torch.finfo(real).eps / 4)
        )
        return x.copy_(centred.mul_(high - low).add_((high + low) / 2).erfinv_().mul_(width).add_(mean).clamp_(a, b))


@covers("log_normal_", entry=Entry.CHECKED)
def log_normal_(x: Tensor, mean: float = 1, deviation: float = 2, *, generator: Generator | None = None) -> Any:
    return _fill("draw_log_normal", 2, x, generator, mean, deviation) if deviation > 0 else None


@covers("exponential_", entry=Entry.CHECKED)
def exponential_(x: Tensor, rate: float = 1, *, generator: Generator | None = None) -> Any:
    return _fill("draw_exponential", 2, x, generator, rate) if rate > 0 else None


@covers("cauchy_", entry=Entry.CHECKED)
def cauchy_(x: Tensor, median: float = 0, scale: float = 1, *, generator: Generator | None = None) -> Any:
    return _fill("draw_cauchy", 1, x, generator, median, scale) if scale > 0 else None


def _is_real(x: Tensor) -> bool:
    return core.is_ordinary(x) and (x.dtype in FLOATS or x.dtype in INTEGERS)


@covers("geometric_", entry=Entry.DIRECT)
def geometric_(x: Tensor, p: float, *, generator: Generator | None = None) -> Any:
    with internals.without_torch_function():
        if not _is_real(x) or not _can_fill(x) or not 0 < p < 1:
            return None
        rate = core.map("log1p", core.real_type(x), -p).neg_()
        return x.copy_(core.map("draw_exponential", REAL, *numbers(x.shape, generator, 2, rate.dtype), rate).ceil_())


@covers("bernoulli_.float", "bernoulli_.Tensor", entry=Entry.DIRECT, alone=True)
def bernoulli_(x: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Any:
    with internals.without_torch_function():
        if isinstance(p, Tensor):
            if not _is_real(p) or not p.is_floating_point():
                return None
            p = p.expand(x.shape)
            low, high = (core.maximum(formula, REAL, None, False, p).item() for formula in ("negate", "copy"))
            is_valid = low <= 0 and high <= 1
        else:
            is_valid = 0 <= p <= 1
        return _fill("draw_bernoulli", 1, x, generator, p) if is_valid and _is_real(x) else None


@covers("bernoulli", entry=Entry.DIRECT)
def bernoulli(p: Tensor, *, generator: Generator | None = None) -> Any:
    with internals.without_torch_function():
        return bernoulli_(core.empty(p.shape, p.dtype), p, generator=generator)


@covers("multinomial", entry=Entry.DIRECT)
def multinomial(weights: Tensor, count: int, replaces: bool = False, *, generator: Generator | None = None) -> Any:
    with internals.without_torch_function():
        if not _is_real(weights) or not weights.is_floating_point() or weights.dim() not in (1, 2):
            return None
        if count <= 0 or not 0 < weights.shape[-1] <= 2**24 or (count > weights.shape[-1] and not replaces):
            return None
        top = core.maximum("weight_or_nan", REAL, (-1,), True, weights)
        if not core.maximum("negate", REAL, None, False, top).item() < 0:
            return None
        if replaces and count > 1:
            # Scaled, doubles cannot overflow their sum.
            sums = core.scan(torch.float64, core.map("divide", torch.float64, weights, top), weights.dim() - 1)
            coarse, fine = numbers((*weights.shape[:-1], count), generator, 2)
            return torch.searchsorted(sums, (coarse.double() + fine.double() * 2**-24) * sums[..., -1:], right=True)
        # The first arrivals of a race in which each runner's time is exponential, with its weight as the rate.
        speeds = core.map("draw_speed", REAL, *numbers(weights.shape, generator, 2, weights.dtype), weights, top)
        if count == 1:
            return speeds.argmax(-1, keepdim=True)
        return speeds.sort(dim=-1, descending=True, stable=True).indices[..., :count].contiguous()


@covers("native_dropout", entry=Entry.CHECKED)
def native_dropout(x: Tensor, p: float, is_training: bool | None) -> Any:
    if not 0 <= p <= 1:
        return None
    if is_training is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    return tuple(
        core.map("draw_dropout", [x.dtype, torch.bool], x, *numbers(x.shape, None), 1 - p, 1 / (1 - p) if p < 1 else 0)
    )


@covers("native_dropout_backward", entry=Entry.CHECKED)
def native_dropout_backward(grad: Tensor, kept: Tensor, scale: float) -> Any:
    return core.map("multiply_both", grad.dtype, grad, kept, scale)


@covers("dropout", entry=Entry.COMPOSITE)
def dropout(stock: Callable[..., Tensor], x: Tensor, p: float, is_training: bool) -> Tensor:
    """PyTorch takes this way only on a GPU."""
    if is_training and 0 < p < 1 and x.dtype in FLOATS and core.is_ordinary(x) and x.numel():
        return torch.native_dropout(x, p, True)[0]
    return stock(x, p, is_training)
