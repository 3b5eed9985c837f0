"""Pooling, padding, resizing, folding and grid sampling in portable mode."""

import itertools
import math
import random
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import samebits
from samebits.frameworks.torch.overrides.portable import bands, resampling

aten = torch.ops.aten
portable = partial(samebits.deterministic, portable=True)
SEEDS = [pytest.param(range(3), id="few"), pytest.param(range(3, 60), id="many", marks=pytest.mark.slow)]


# Each case takes a random source and a rank. It gives a function, and the shapes of its inputs.
def _numbers(rng, rank, low, high):
    return [rng.randint(low, high) for _ in range(rank)]


def _shape(rng, rank, low=6):
    return [rng.randint(2, 3), rng.choice([1, 2, 5, 9]), *_numbers(rng, rank, low, {1: 120, 2: 60, 3: 11}[rank])]


def _window(rng, rank):
    lengths = _numbers(rng, rank, 1, 3)
    pads = [rng.randint(0, length // 2) for length in lengths]
    return {
        "kernel_size": lengths,
        "stride": _numbers(rng, rank, 1, 3),
        "padding": pads,
        "ceil_mode": rng.random() < 0.5,
    }


def max_pool(rng, rank):
    pool = getattr(F, f"max_pool{rank}d")
    return partial(pool, **_window(rng, rank), dilation=rng.randint(1, 2)), [_shape(rng, rank)]


def avg_pool(rng, rank):
    options = {"count_include_pad": rng.random() < 0.5}
    if rank > 1:
        options["divisor_override"] = rng.choice([None, None, 7])
    return partial(getattr(F, f"avg_pool{rank}d"), **_window(rng, rank), **options), [_shape(rng, rank)]


def adaptive_pool(kind, rng, rank):
    pool = getattr(F, f"adaptive_{kind}_pool{rank}d")
    return partial(pool, output_size=_numbers(rng, rank, 2, 14)), [_shape(rng, rank, 1)]


def fractional_pool(rng, rank):
    def pool(x):
        samples = torch.full((*(1, *x.shape[:-rank])[-2:], rank), 0.25, dtype=x.dtype)
        return getattr(F, f"fractional_max_pool{rank}d")(x, 2, 3, _random_samples=samples)

    return pool, [_shape(rng, rank)]


def unpool(rng, rank):
    pool, undo = (getattr(F, f"max_{name}{rank}d") for name in ("pool", "unpool"))
    return lambda x: undo(*pool(x, 2, return_indices=True), 2, output_size=x.shape[-rank:]), [_shape(rng, rank)]


def pad(mode, rng, rank):
    return partial(F.pad, pad=_numbers(rng, 2 * rank, rng.choice([0, -2]), 5), mode=mode), [_shape(rng, rank)]


def resize(mode, antialias, rng, rank):
    # PyTorch's antialiased kernel gives wrong rows for a result that is one pixel wide.
    sizes = _numbers(rng, rank, 1 + antialias, 70 // rank)
    options = rng.choice([{"size": sizes}, {"scale_factor": rng.choice([0.5, 1.75, 2, 3])}])
    if "nearest" not in mode:
        options["align_corners"] = rng.random() < 0.5
    name = ("linear", "bilinear", "trilinear")[rank - 1] if mode == "linear" else mode
    if mode == "lanczos":
        options["align_corners"] = False
    return partial(F.interpolate, mode=name, antialias=antialias, **options), [_shape(rng, rank, 2 + 2 * antialias)]


def fold(rng, rank):
    options = dict(zip(("kernel_size", "dilation", "stride"), (_numbers(rng, 2, 1, n) for n in (3, 2, 3)), strict=True))
    options["padding"], shape = _numbers(rng, 2, 0, 2), _shape(rng, 2)
    return partial(F.fold, output_size=shape[2:], **options), [F.unfold(torch.zeros(shape), **options).shape]


def unfold(rng, rank):
    options = -rng.randint(1, rank), rng.randint(1, 6), rng.randint(1, 4)
    return lambda x: x.unfold(*options), [_shape(rng, rank)]


def grid_sample(rng, rank):
    options = {
        "mode": rng.choice(["bilinear", "nearest", "bicubic"][: 5 - rank]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
        "align_corners": rng.random() < 0.5,
    }
    shape = _shape(rng, rank, 2)
    return partial(F.grid_sample, **options), [shape, [shape[0], *_numbers(rng, rank, 1, 6), rank]]


def affine_grid(rng, rank):
    shape, aligns = _shape(rng, rank), rng.random() < 0.5
    return lambda theta: F.affine_grid(theta, [len(theta), *shape[1:]], aligns), [[shape[0], rank, rank + 1]]


ANY = (1, 2, 3)
FAMILIES = {
    "max_pool": (max_pool, ANY),
    "avg_pool": (avg_pool, ANY),
    "adaptive_max_pool": (partial(adaptive_pool, "max"), ANY),
    "adaptive_avg_pool": (partial(adaptive_pool, "avg"), ANY),
    "fractional_pool": (fractional_pool, (2, 3)),
    "unpool": (unpool, ANY),
    "pad_reflect": (partial(pad, "reflect"), ANY),
    "pad_replicate": (partial(pad, "replicate"), ANY),
    **{f"resize_{mode}": (partial(resize, mode, False), ANY) for mode in ("nearest", "nearest-exact", "linear")},
    "resize_cubic": (partial(resize, "bicubic", False), (2,)),
    **{f"resize_smooth_{mode}": (partial(resize, mode, True), (2,)) for mode in ("linear", "bicubic")},
    "fold": (fold, (2,)),
    "unfold": (unfold, ANY),
    "grid_sample": (grid_sample, (2, 3)),
    "affine_grid": (affine_grid, (2, 3)),
}
if hasattr(aten, "_upsample_lanczos2d_aa"):
    FAMILIES["resize_lanczos"] = (partial(resize, "lanczos", True), (2,))


def cases(family, seeds):
    """A function, its inputs and a gradient for its result. Their values are exact in every type."""
    make, ranks = FAMILIES[family]
    for seed in seeds:
        function, shapes = make(random.Random(f"{family} {seed}"), ranks[seed % len(ranks)])
        torch.manual_seed(seed)
        inputs = [torch.randn(*shape).bfloat16().half().float() for shape in shapes]
        yield function, inputs, torch.randn(function(*inputs).shape).bfloat16().half().float()


def both_ways(function, inputs, grad, change=lambda x: x):
    inputs = [change(x).detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    return [out.detach(), *torch.autograd.grad(out, inputs, change(grad))]


def bytes_of(tensors):
    return [
        (x.shape, x.dtype, x.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes())
        for x in tensors
    ]


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(x):
    return torch.stack([x, x], -1).transpose(0, -2).contiguous().transpose(0, -2)[..., 1]


def layouts(tensors):
    return [
        (x.shape, x.dtype, [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1]) for x in tensors
    ]


def narrow_types(family, x):
    """The 16-bit types whose results must be those of float32, rounded."""
    pytorch_has_none = "smooth" in family or "lanczos" in family or (family == "avg_pool" and x.dim() == 5)
    rounds_on_the_way = family in ("affine_grid", "fractional_pool")
    return () if pytorch_has_none or rounds_on_the_way else (torch.bfloat16, torch.float16)


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_an_op_is_accurate_and_depends_on_values_alone(family, seeds):
    calls = [partial(both_ways, *case) for case in cases(family, seeds)]
    # In float64, PyTorch may choose another nearest pixel.
    widen = torch.Tensor.float if "nearest" in family else torch.Tensor.double
    expected = [(run(), run(channels_last), run(widen)) for run in calls]
    with portable():
        found = [(run(), run(channels_last)) for run in calls]
        for run, (ours, ours_last) in zip(calls, found, strict=True):
            function, inputs, _ = run.args
            assert bytes_of(ours) == bytes_of(ours_last) == bytes_of(run(with_gaps)), function
            assert bytes_of(run(lambda x: x[1:2])) == bytes_of(x[1:2] for x in ours), function
            for dtype in narrow_types(family, inputs[0]):
                narrow = partial(torch.Tensor.to, dtype=dtype)
                assert bytes_of(run(narrow)) == bytes_of(map(narrow, ours)), function
    # The gradient of `affine_grid` is one chain over all pixels, whose error grows with its length.
    slack = 4e-6 if family == "affine_grid" else 6e-7
    for run, (ours, ours_last), (stock, stock_last, exact) in zip(calls, found, expected, strict=True):
        assert layouts(ours + ours_last) == layouts(stock + stock_last), run.args[0]
        for own, theirs, truth in zip(ours, stock, exact, strict=True):
            own_error, their_error = ((x.double() - truth).abs().max() for x in (own, theirs))
            assert own_error <= 3 * their_error + slack * truth.abs().max(), run.args[0]


def one_case_of_each(*words):
    return [next(cases(family, [1])) for family in FAMILIES if family.startswith(words)]


def test_a_sample_needs_no_batch_axis():
    with portable():
        for case in one_case_of_each("max", "avg", "adaptive", "fractional", "unpool", "pad", "fold"):
            assert bytes_of(both_ways(*case, lambda x: x[0])) == bytes_of(x[0] for x in both_ways(*case)), case[0]


def test_a_batch_may_be_empty():
    with portable():
        for function, inputs, grad in one_case_of_each(*FAMILIES.keys() - {"affine_grid", "unpool"}):
            results = both_ways(function, inputs, grad, lambda x: x[:0])
            assert [x.shape for x in results] == [x[:0].shape for x in (grad, *inputs)], function


def test_an_infinity_changes_only_the_results_that_read_it():
    with portable():
        for function, (x,), _ in one_case_of_each("resize", "avg", "adaptive_avg"):
            spot = torch.zeros_like(x)
            spot.view(-1)[spot.numel() // 3] = 1
            is_reached, clean, spoilt = function(spot) != 0, function(x), function(x.masked_fill(spot != 0, math.inf))
            assert torch.equal(spoilt.isinf(), is_reached), function
            assert bytes_of([spoilt[~is_reached]]) == bytes_of([clean[~is_reached]]), function


def chain(weights, terms):
    total = np.float32(0)
    for weight, term in zip(weights, terms, strict=True):
        exact = Fraction(float(weight)) * Fraction(float(term)) + Fraction(float(total))
        near = np.float32(float(exact))
        total = min(
            [near, *np.nextafter(near, np.float32([-np.inf, np.inf]))], key=lambda y: abs(Fraction(float(y)) - exact)
        )
    return total


def test_bilinear_resizing_is_the_chains_that_the_manual_gives():
    def along_rows(x, count):
        places = [min(max((i + 0.5) * (x.shape[1] / count) - 0.5, 0), x.shape[1] - 1) for i in range(count)]
        taps = [(np.float32([1 - p % 1, p % 1]), [int(p), math.ceil(p)]) for p in places]
        return np.array([[chain(weights, row[inputs]) for weights, inputs in taps] for row in x])

    x = torch.randn(5, 23, generator=torch.Generator().manual_seed(0))
    with portable():
        ours = F.interpolate(x[None, None], (3, 53), mode="bilinear")[0, 0]
    assert ours.numpy().tobytes() == along_rows(along_rows(x.numpy(), 53).T, 3).T.tobytes()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_long_window_is_still_one_chain(dtype):
    x = torch.randn(1, 20_000, generator=torch.Generator().manual_seed(0)).to(dtype)
    with portable():
        ours = bands.transform(x, [bands.Band(1, 20_000, 0, np.arange(20_000), 1.0)], dtype)
    assert ours.item() == torch.tensor(x.float().numpy().cumsum()[-1]).to(dtype).item()


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("limit", [14, pytest.param(130, marks=pytest.mark.slow)])
def test_nearest_resizing_chooses_the_pixel_that_pytorch_does(mode, limit):
    for size, count in itertools.product(range(1, limit), repeat=2):
        # With channels last, PyTorch's forward kernel makes the choice that its gradient does.
        x = torch.arange(float(size)).view(1, size, 1, 1).expand(1, size, 1, 4).contiguous().movedim(-1, 1)
        chosen = resampling.nearest_inputs(resampling.Axis(size, count, False, None), mode == "nearest-exact")
        assert F.interpolate(x, (count, 1), mode=mode)[0, 0, :, 0].tolist() == chosen.tolist(), (size, count)


@pytest.mark.parametrize(("mode", "antialias"), [("nearest", False), ("bilinear", False), ("bicubic", True)])
def test_bytes_are_resized_as_floats_and_rounded_once(mode, antialias):
    x = channels_last(torch.randint(2, (1, 3, 20, 31), generator=torch.Generator().manual_seed(0)).byte() * 255)
    function = partial(F.interpolate, size=(33, 12), mode=mode, antialias=antialias)
    with portable():
        ours, floats = function(x), function(x.float())
    assert torch.equal(ours, floats.clamp(0, 255).round().byte())
    assert layouts([ours]) == layouts([function(x)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_adaptive", [False, True])
@pytest.mark.parametrize("rank", [2, 3])
def test_max_pooling_takes_the_last_nan_or_else_the_first_maximum(rank, is_adaptive, dtype):
    side, rng = {2: 24, 3: 8}[rank], np.random.default_rng(0)
    # 19 channels have a vector's body and a tail.
    x = rng.choice([0.0, -0.0, -np.inf, np.nan], (1, 19, *[side] * rank), p=[0.15, 0.15, 0.6, 0.1]).astype("f")

    def windows(values):
        split = values.reshape(-1, *[side // 2, 2] * rank)
        return split.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2)).reshape(-1, 2**rank)

    values, places = windows(x), windows(np.indices((19, side**rank))[1])
    taps = np.where(np.isnan(values).any(1), 2**rank - 1 - np.isnan(values)[:, ::-1].argmax(1), values.argmax(1))
    maxima, indices = (np.take_along_axis(y, taps[:, None], 1).ravel() for y in (values, places))
    pool = getattr(F, f"{'adaptive_' * is_adaptive}max_pool{rank}d")
    with portable():
        for change in (torch.clone, channels_last, lambda y: y[0]):
            given = change(torch.from_numpy(x).to(dtype))
            found, at = pool(given, side // 2 if is_adaptive else 2, return_indices=True)
            assert at.flatten().tolist() == indices.tolist()
            assert found.float().nan_to_num(1).flatten().numpy().tobytes() == np.nan_to_num(maxima, nan=1).tobytes()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_fractional_windows_start_where_the_manual_says(dtype):
    torch.manual_seed(0)
    u, a = torch.rand(1, 500, 1).to(dtype), torch.tensor(58, dtype=dtype) / 22
    x = torch.zeros(1, 500, 1, 60, dtype=dtype)
    with portable():
        _, at = F.fractional_max_pool2d(x, (1, 2), (1, 23), None, True, u.repeat(1, 1, 2))
    assert torch.equal(at[:, :, 0, :-1], ((torch.arange(22) + u) * a).long() - (u * a).long())


@pytest.mark.parametrize("change", [torch.clone, channels_last])
def test_max_pooling_adds_gradients_in_the_order_of_its_results(change):
    torch.manual_seed(0)
    x, grad = change(torch.randn(1, 19, 9, 9)).requires_grad_(), torch.randn(1, 19, 5, 5)
    with portable():
        out, indices = F.max_pool2d(x, 5, 1, return_indices=True)
        out.backward(change(grad))
    expected = np.zeros((19, 81), "f")
    np.add.at(expected, (np.arange(19)[:, None], indices.reshape(19, -1).numpy()), grad.view(19, -1).numpy())
    assert x.grad.contiguous().numpy().tobytes() == expected.tobytes()


def test_conv_tbc_is_a_convolution():
    x, weight, bias = torch.randn(9, 2, 4), torch.randn(3, 4, 5), torch.randn(5)
    run = partial(both_ways, lambda *inputs: F.conv_tbc(*inputs, 2), [x, weight, bias], torch.randn(11, 2, 5))
    with portable():
        ours, plain = run(), F.conv1d(x.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=2)
    torch.testing.assert_close(ours, run(), check_stride=True)
    assert bytes_of(ours[:1]) == bytes_of([plain.permute(2, 0, 1)])


def test_a_point_that_is_not_finite_samples_zero():
    grid = torch.tensor([[math.nan, 0], [0, math.inf], [5, 5], [0, 0]]).view(1, 1, 4, 2)
    with portable():
        out = F.grid_sample(torch.full((1, 1, 2, 2), math.inf), grid, align_corners=False)
    assert out.flatten().tolist() == [0, 0, 0, math.inf]


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (aten.avg_pool2d, ([2, 2],)),
        (aten.adaptive_avg_pool2d, ([2, 3],)),
        (aten.adaptive_avg_pool3d, ([2, 3, 2],)),
        (aten.upsample_bilinear2d, ([9, 4], False)),
        (aten.upsample_nearest2d, ([9, 4],)),
    ],
)
def test_a_destination_gets_the_same_result(op, arguments):
    x, out = torch.randn(2, 3, 7, 8).bfloat16(), torch.empty(0, dtype=torch.bfloat16)
    with portable():
        op.out(x, *arguments, out=out)
        assert bytes_of([out]) == bytes_of([op(x, *arguments)])


BAD_CALLS = [
    lambda x: F.max_pool2d(x, 3, padding=2),
    lambda x: F.max_pool2d(x.repeat(9, 4, 1, 1), 30),
    lambda x: F.avg_pool2d(x, 2, divisor_override=0),
    lambda x: F.avg_pool3d(x, 20),
    lambda x: aten._adaptive_avg_pool2d(x[0, 0], [2, 2]),
    lambda x: aten.reflection_pad2d_backward(x, x, [1, 1, 1, 1]),
    lambda x: aten.max_pool2d_with_indices_backward(x.half(), x.half(), [2], [2], [0], [1], False, x.long()),
    lambda x: F.interpolate(x, (0, 3), mode="bilinear"),
    lambda x: F.interpolate(x[:, :0], (3, 3)),
    lambda x: F.interpolate(x.long(), (3, 3), mode="bicubic"),
    lambda x: aten.upsample_linear1d(x, [3], False),
    lambda x: F.fold(x[0], 4, 2),
    lambda x: F.grid_sample(x, x, align_corners=False),
    lambda x: F.conv_tbc(x[0], x[0], x[0, 0, 0, :3]),
]


def test_a_bad_call_gets_the_error_of_pytorch():
    def error_of(call):
        with pytest.raises(RuntimeError) as error:
            call(torch.zeros(2, 3, 8, 8))
        return error.type, str(error.value)

    with portable():
        ours = list(map(error_of, BAD_CALLS))
    assert ours == list(map(error_of, BAD_CALLS))


def test_a_grid_of_nans_does_not_reach_pytorchs_kernel_which_would_crash():
    x, grid = torch.ones(2, 3, 4, 12, requires_grad=True), torch.full((2, 4, 10, 2), torch.nan)
    with samebits.deterministic(portable=True):
        F.grid_sample(x, grid, padding_mode="border", align_corners=False).sum().backward()
    assert x.grad.shape == x.shape
