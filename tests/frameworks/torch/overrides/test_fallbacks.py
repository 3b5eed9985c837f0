"""The fallbacks for what PyTorch refuses on CUDA, reached as they are there: through an alert from the stock kernel."""

import dataclasses
import itertools
import math
import random
import subprocess
import sys
import warnings
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F
from refused_ops import CASES, IMAGE, OVERLOADS, as_bytes, case, copied, kernel_calls, noise, run_fallback
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits
from samebits.frameworks.torch.overrides import fallbacks, forms, registry
from samebits.frameworks.torch.overrides.fallbacks import arithmetic, separable
from samebits.frameworks.torch.overrides.override import When

aten = torch.ops.aten
each_case = pytest.mark.parametrize("call", CASES.values(), ids=CASES)
# One case for each fallback, and each mode of `grid_sample`.
FEW = {name: call for name, call in CASES.items() if "grid_sample" not in name or name.endswith(" zeros")}
few_cases = pytest.mark.parametrize("call", FEW.values(), ids=FEW)
ON_CPU = [dataclasses.replace(fallback, keys=("CPU",)) for fallback in fallbacks.FALLBACKS]
KERNELS = [form.overload for fallback in ON_CPU for form, _ in registry.served_by(fallback)]


def refusing(name, stock):
    def kernel(keys, *args, **kwargs):
        if torch.are_deterministic_algorithms_enabled():
            message = f"{name}_cuda does not have a deterministic implementation"
            if not torch.is_deterministic_algorithms_warn_only_enabled():
                raise RuntimeError(message)
            warnings.warn(message, stacklevel=1)
        return stock(keys, *args, **kwargs)

    return kernel


@pytest.fixture(scope="module", autouse=True)
def like_cuda():
    """The CPU's kernels raise the alerts that CUDA's do, and are watched as those are."""
    library = torch.library.Library("aten", "IMPL")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for kernel in KERNELS:
            if OVERLOADS[kernel][0].when is When.REFUSED and "CPU" not in OVERLOADS[kernel][0].keys:
                stock = torch.library.get_kernel(f"aten::{kernel}", "CPU").call_boxed
                library.impl(kernel, refusing(kernel, stock), "CPU", with_keyset=True)
        patch.setattr(fallbacks, "FALLBACKS", ON_CPU)
        yield
    library._destroy()


@pytest.fixture
def ran(monkeypatch):
    """The kernels that a fallback stood in for."""
    kernels, kernel_for = [], forms.kernel_for

    def noting(override, form):
        kernel = kernel_for(override, form)
        if override not in ON_CPU:
            return kernel
        return lambda *args, **kwargs: (kernels.append(form.overload), kernel(*args, **kwargs))[1]

    monkeypatch.setattr(forms, "kernel_for", noting)
    return kernels


def ours_and_stock(action):
    stock = action()
    with samebits.deterministic():
        return action(), stock


@each_case
def test_results_and_gradients_match_stock(call, ran):
    ours, stock = ours_and_stock(lambda: [call("cpu", dtype) for dtype in (torch.float64, torch.float32)])
    torch.testing.assert_close(ours[0], stock[0], rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(ours[1], stock[1], rtol=1e-5, atol=1e-4)
    assert ran


@each_case
def test_gradcheck(call, ran):
    inputs = call.inputs("cpu", torch.float64)
    samebits.enable_determinism()
    if call.function(*inputs).requires_grad:
        assert torch.autograd.gradcheck(call.function, inputs, fast_mode=True)
    assert ran


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if "histc" not in name])
def test_whole_jacobians_and_second_gradients(name):
    call = CASES[name]
    samebits.enable_determinism()
    assert torch.autograd.gradcheck(call.function, call.inputs("cpu", torch.float64))
    assert torch.autograd.gradgradcheck(call.function, call.inputs("cpu", torch.float64), fast_mode=True)


@pytest.fixture(scope="module")
def calls():
    """Every call that the cases make to a kernel with a fallback."""
    return [found for call in CASES.values() for found in kernel_calls(call)]


def stock_kernel(name):
    op, _, overload = name.partition(".")
    return getattr(getattr(aten, op), overload or "default")


def test_every_overload_is_reached_and_fills_its_destination(calls, ran):
    samebits.enable_determinism()
    for kernel in KERNELS:
        op = kernel.partition(".")[0]
        called, args, kwargs = next(found for found in calls if found[0].lstrip("_") == op.lstrip("_"))
        expected = tree_leaves(run_fallback(called, *copied(args), **kwargs))
        names = [argument.name for argument in stock_kernel(kernel)._schema.arguments if argument.is_out]
        outs = {name: torch.empty(0) for name in names}
        ran.clear()
        results = tree_leaves(stock_kernel(kernel)(*copied(args), **kwargs, **outs))
        assert ran == [kernel]
        assert as_bytes(results) == as_bytes(expected)
        assert all(result is out for result, out in zip(results, outs.values(), strict=False))


def test_the_route_through_cudnn_is_bilinear_with_zeros_and_aligned_corners():
    call = CASES["grid_sample 2d bilinear zeros aligned"]
    result, *expected = call()
    grads = run_fallback("cudnn_grid_sampler_backward", *copied(call.inputs()), noise(result.shape, 99).float())
    torch.testing.assert_close(list(grads), expected)
    tested = {OVERLOADS[kernel][0].op for kernel in KERNELS} | {"cudnn_grid_sampler_backward"}
    assert tested == {fallback.op for fallback in fallbacks.FALLBACKS}


def with_floats(args, change):
    return [change(x) if torch.is_tensor(x) and x.is_floating_point() else x for x in args]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_16_bit_types_round_only_at_the_end(calls, dtype):
    for kernel, args, kwargs in calls:
        narrow = with_floats(args, lambda x: x.to(dtype))
        expected = stock_kernel(kernel)(*with_floats(copied(narrow), torch.Tensor.float), **kwargs)
        expected = with_floats(tree_leaves(expected), lambda x: x.to(dtype))
        results = tree_leaves(run_fallback(kernel, *copied(narrow), **kwargs))
        torch.testing.assert_close(results, expected, rtol=torch.finfo(dtype).eps, atol=1e-4, msg=kernel)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 1 else x


def gappy(x):
    return torch.stack([x, x], -1)[..., 0]


@pytest.mark.parametrize("layout", [channels_last, gappy])
def test_layouts_threads_and_batches_of_work_change_no_bit(calls, layout, eager_threads, monkeypatch):
    torch.set_num_threads(1)
    expected = [as_bytes(run_fallback(kernel, *copied(args), **kwargs)) for kernel, args, kwargs in calls]
    torch.set_num_threads(3)
    monkeypatch.setattr(separable, "_BATCH", 1)
    for (kernel, args, kwargs), wanted in zip(calls, expected, strict=True):
        args = tree_map_only(torch.Tensor, layout, copied(args))
        assert as_bytes(run_fallback(kernel, *args, **kwargs)) == wanted, kernel


def test_gradients_have_the_strides_that_compiled_graphs_assert(calls):
    differing = set()
    for (kernel, args, _), layout in itertools.product(calls, (torch.clone, channels_last)):
        # PyTorch cannot compile this one.
        if "backward" in kernel and kernel != "fractional_max_pool3d_backward":
            args = tree_map_only(torch.Tensor, layout, args)
            expected = tree_leaves(stock_kernel(kernel)(*copied(args, "meta")))
            results = tree_leaves(run_fallback(kernel, *args))
            if [x.stride() for x in results] != [x.stride() for x in expected]:
                differing.add(kernel)
    assert not differing


def test_no_tensor_is_made_on_another_device(calls):
    for kernel, args, kwargs in calls:
        fallback = OVERLOADS[kernel][0].kernel
        expected = as_bytes(fallback(*args, **kwargs))
        with torch.device("meta"):
            results = fallback(*args, **kwargs)
        assert as_bytes(results) == expected, kernel


def test_only_checks_of_indices_and_ranges_read_from_the_device(calls, monkeypatch):
    """A meta tensor has no values to read."""
    monkeypatch.setattr(arithmetic, "reduce_now", lambda base, ids, src, n, *_, **__: src.new_empty(n, src.shape[1]))
    readers = set()
    for kernel, args, kwargs in {found[0]: found for found in reversed(calls)}.values():
        try:
            results = run_fallback(kernel, *copied(args, "meta"), **kwargs)
        except RuntimeError as error:
            assert "meta tensor" in str(error)
            readers.add(kernel)
        else:
            assert all(x.is_meta for x in tree_leaves(results))
    assert readers == {"max_unpool2d", "max_unpool3d", "nll_loss2d_forward"}


def test_values_that_are_not_finite_go_no_further_than_in_stock(calls):
    for (kernel, args, kwargs), value in itertools.product(calls, (math.nan, math.inf)):
        for at in range(3 if "grid" in kernel else kernel != "histc"):
            spoiled = list(copied(args))
            spoiled[at] = spoiled[at].contiguous()
            spoiled[at].view(-1)[::29] = value
            results = tree_leaves(run_fallback(kernel, *spoiled, **kwargs))
            # A position that is not finite can crash the CPU's own kernel. CUDA's skips it.
            if at == 2:
                assert all(x.isfinite().all() for x in results), kernel
                continue
            for ours, stock in zip(results, tree_leaves(stock_kernel(kernel)(*spoiled, **kwargs)), strict=True):
                finite = stock.isfinite()
                torch.testing.assert_close(ours[finite], stock[finite], rtol=1e-5, atol=1e-4, msg=kernel)
                assert finite.all() or not ours.isfinite().all(), kernel


@few_cases
def test_empty_batches(call):
    inputs = [x.detach()[:0].requires_grad_() for x in call.inputs()]

    def attempt():
        try:
            return call.outcome(inputs)
        except RuntimeError:
            return None

    torch.testing.assert_close(*ours_and_stock(attempt), equal_nan=True)


def test_sums_are_exact_where_the_docs_say_so():
    big, x = 2.0**40, torch.zeros(1, 1, 1, 3, requires_grad=True)
    samebits.enable_determinism()
    grad = torch.tensor([big, 1, -big]).view(1, 1, 1, 3)
    assert torch.autograd.grad(F.pad(x, (2, -2, 0, 0), "replicate"), x, grad)[0].flatten().tolist() == [1, 0, 0]
    assert torch.autograd.grad(F.adaptive_max_pool2d(x[..., :1], (1, 3)), x, grad)[0].flatten().tolist() == [1, 0, 0]
    assert F.nll_loss(grad, torch.zeros(1, 1, 3, dtype=torch.int64), reduction="sum") == -1
    assert torch.histc(torch.zeros(5000, dtype=torch.bfloat16), 1).item() == torch.tensor(5000).bfloat16()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_cumsum_is_the_rounded_sum_of_ordinary_numbers(dtype):
    x = (noise(300) * 2.0 ** (noise(300, 1) * 3).round()).to(dtype)
    exact = torch.tensor([float(total) for total in itertools.accumulate(map(Fraction, x.tolist()))], dtype=dtype)
    samebits.enable_determinism()
    for length in (0, 1, 2, 3, 64, 65, 127, 300):
        assert torch.equal(x[:length].cumsum(0), exact[:length])


def test_the_forms_of_cumsum():
    x = noise((3, 5)).float()

    def forms():
        same = x.clone()
        return (
            x.cumsum(0, dtype=torch.float64),
            x.cumsum(0, dtype=torch.int32),
            torch.cumsum(x, -1, out=torch.empty(0, dtype=torch.float64)),
            torch.cumsum(same, 1, out=same),
            x.long().cumsum(1, dtype=torch.complex64).conj().cumsum(0),
            x[0, 0].cumsum(-1),
            (x > 0).cumsum(1),
        )

    torch.testing.assert_close(*ours_and_stock(forms))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([], {}),
        ([2.0, 2.0], {"bins": 3}),
        ([1e30], {"bins": 2}),
        ([0.0, 0.5, 1.0, 1.01, -0.01, math.nan, math.inf], {"bins": 2, "min": 0, "max": 1}),
        ([i / 10 for i in range(11)], {"bins": 10, "min": 0, "max": 1}),
    ],
)
def test_the_edges_of_histc(values, options):
    torch.testing.assert_close(*ours_and_stock(lambda: torch.histc(torch.tensor(values), **options)))


def test_ignored_targets_leave_nothing_behind():
    x, target = torch.full((1, 2, 1, 2), math.nan), torch.tensor([[[-100, -100]]])
    losses = lambda: [F.nll_loss(x, target, reduction=reduction) for reduction in ("none", "sum", "mean")]  # noqa: E731
    torch.testing.assert_close(*ours_and_stock(losses), equal_nan=True)


@pytest.mark.parametrize("wanted", [0, 1])
def test_grid_sample_gives_either_gradient_alone(wanted):
    call = CASES["grid_sample 2d bicubic reflection"]
    inputs = [x.requires_grad_(at == wanted) for at, x in enumerate(call.inputs("cpu", torch.float64))]
    gradient = lambda: torch.autograd.grad(call.function(*inputs).sum(), inputs[wanted])  # noqa: E731
    torch.testing.assert_close(*ours_and_stock(gradient))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_nearest_rounds_positions_as_a_fused_multiply_add_does(dtype):
    size = 46
    x = torch.zeros(1, 1, 1, size, dtype=dtype, requires_grad=True)
    grid = F.affine_grid(torch.eye(2, 3, dtype=dtype)[None], [1, 1, 1, size // 2], align_corners=False)
    fused = [float(Fraction(shifted) * size - 1) for shifted in (grid[..., 0] + 1).flatten().tolist()]
    samebits.enable_determinism()
    (grad,) = torch.autograd.grad(F.grid_sample(x, grid, "nearest", align_corners=False).sum(), x)
    assert grad.flatten().nonzero().flatten().tolist() == (torch.tensor(fused, dtype=dtype) / 2).round().tolist()


X, PLACES = noise(IMAGE).float(), torch.zeros(IMAGE, dtype=torch.int64)
BAD_CALLS = {
    r"target\[0, 0, 0\] is 3, which is out of bounds for 3 classes": lambda: F.nll_loss(X, PLACES[:, 0] + 3),
    r"target\[0, 0, 0\] is -1": lambda: F.nll_loss(X, PLACES[:, 0] - 1),
    "one element for each of the 3 classes": lambda: F.nll_loss(X, PLACES[:, 0], torch.ones(2)),
    r"the target must have shape \[2, 7, 5\]": lambda: F.nll_loss(X, PLACES[:, 0, 1:]),
    r"indices\[0, 0, 0, 0\] is 140": lambda: F.max_unpool2d(X, PLACES + 140, 2),
    r"indices\[0, 0, 0, 0\] is -1": lambda: F.max_unpool2d(X, PLACES - 1, 2),
    "indices must be torch.int64": lambda: F.max_unpool2d(X, PLACES.int(), 2),
    "not implemented for torch.float8": lambda: F.max_unpool2d(X.to(torch.float8_e5m2), PLACES, 2),
    "bins must be > 0": lambda: torch.histc(X, 0),
    "max must be larger than min": lambda: torch.histc(X, 3, 2, 1),
    "is not finite": lambda: torch.histc(X / 0),
    "dim is 4": lambda: X.cumsum(4),
    "the destination must be torch.float64": lambda: X.clone().cumsum_(0, dtype=torch.float64),
    r"grad_output must have shape \[2, 3, 7, 7\]": lambda: aten.reflection_pad2d_backward(X, X, [1, 1, 0, 0]),
    "less than the size it pads": lambda: aten.reflection_pad2d_backward(X, X, [5, -5, 0, 0]),
    "grad_output must be torch.float32": lambda: aten._adaptive_avg_pool2d_backward(X.double(), X),
    "indices must have shape": lambda: aten.adaptive_max_pool2d_backward(X, X, PLACES[1:]),
    r"must have shape \[2, 3, 4, 4\]": lambda: aten.upsample_bicubic2d_backward(X, [4, 4], IMAGE, False),
    "must not be zero": lambda: aten.avg_pool3d_backward(X, X, [1], [1], [0], False, True, 0),
    "the grid 2 coordinates": lambda: aten.grid_sampler_2d_backward(X, X, X, 0, 0, False, [True, True]),
    "on one device": lambda: run_fallback("nll_loss2d_forward", X, PLACES[:, 0].to("meta"), None, 1, -100),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments_are_named(message):
    samebits.enable_determinism()
    with pytest.raises((RuntimeError, IndexError), match=message):
        BAD_CALLS[message]()


def test_the_last_value_sent_to_a_place_wins_unless_repeats_are_refused():
    x, indices, out = torch.tensor([[[1.0, 2, 3]]]), torch.tensor([[[4, 0, 4]]]), torch.ones(1, 1, 6)
    for settings in ({}, {"duplicates": "error", "allow": ["max_unpool1d"]}):
        with samebits.deterministic(**settings):
            assert F.max_unpool1d(x, indices, 2).flatten().tolist() == [2, 0, 0, 0, 3, 0]
    samebits.enable_determinism(duplicates="error")
    with pytest.raises(
        samebits.NondeterministicError, match=r"index 4 twice, from positions \[0, 0, 0\] and \[0, 0, 2"
    ):
        aten.max_unpool2d.out(x, indices, [1, 6], out=out)
    with pytest.raises(RuntimeError, match="invalid max index"):
        aten.max_unpool2d.out(x, indices + 2, [1, 6], out=out)
    assert out.eq(1).all()
    # Each plane has places of its own.
    assert F.max_unpool1d(x.view(1, 3, 1), indices.view(1, 3, 1) // 4, 2).sum() == 6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{"on_nondeterministic": "warn"}, {"allow": ["interpolate", "max_unpool2d"]}])
@pytest.mark.parametrize("name", ["bicubic", "max_unpool2d", "adaptive_max_pool3d"])
def test_a_fallback_runs_whatever_is_allowed_until_the_switch_is_off(name, settings, ran):
    samebits.enable_determinism(**settings)
    CASES[name]()
    assert len(ran) == 1
    assert torch.is_deterministic_algorithms_warn_only_enabled() == ("allow" not in settings)
    torch._C._set_deterministic_algorithms(False)
    CASES[name]()
    assert len(ran) == 1


def test_autocast_and_the_default_type_change_no_bit(calls):
    kernel, args, _ = next(found for found in calls if "grid" in found[0])
    expected = as_bytes(run_fallback(kernel, *args))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert as_bytes(run_fallback(kernel, *args)) == expected
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.slow
def test_the_fallbacks_are_imported_at_first_use():
    script = "import sys, torch, samebits; samebits.enable_determinism(); "
    # The module `arithmetic` holds no fallback, but helpers that other overrides share.
    script += f"assert {{name.partition('{fallbacks.__name__}.')[2] for name in sys.modules}} <= {{'', 'arithmetic'}}"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def random_case(seed):
    rng = random.Random(seed)
    rank = rng.choice([1, 2, 2, 3])
    sizes = [rng.choice([1, 2, 3, 5, 8, 13]) for _ in range(rank)]
    shape, flag = (rng.randint(1, 2), rng.randint(1, 3), *sizes), lambda: rng.random() < 0.5
    wanted = [rng.randint(1, 15) for _ in sizes]
    resize = {"mode": ["linear", rng.choice(["bilinear", "bicubic"]), "trilinear"][rank - 1], "align_corners": flag()}
    # Where an axis keeps its size under a factor other than 1, the CPU's forward kernel differs from CUDA's.
    factors = [(n + (n == size) + rng.random() * 0.9) / size for n, size in zip(wanted, sizes, strict=True)]
    resize |= {"antialias": rank == 2 and flag(), **({"size": wanted} if flag() else {"scale_factor": factors})}
    pad = [rng.randint(-(size // 3), size - 1) for size in reversed(sizes) for _ in range(2)]
    kernel = [rng.randint(1, size) for size in sizes]
    window = {"kernel_size": kernel, "stride": [rng.randint(1, 4) for _ in sizes], "ceil_mode": flag()}
    window |= {"padding": [rng.randint(0, k // 2) for k in kernel], "count_include_pad": flag()}
    sample = {"mode": rng.choice(["bilinear", "nearest", "bicubic"][: 5 - rank]), "align_corners": flag()}
    sample["padding_mode"] = rng.choice(["zeros", "border", "reflection"])
    return rng.choice(
        [
            case(F.interpolate, shape, **resize),
            case(F.pad, shape, pad=pad, mode=rng.choice(["reflect", "replicate"])),
            case(getattr(F, f"adaptive_{rng.choice(['avg', 'max'])}_pool{rank}d"), shape, output_size=wanted),
            *[case(F.avg_pool3d, shape, **window)] * (rank == 3),
            *[case(F.grid_sample, shape, (shape[0], *wanted, rank), **sample)] * (rank > 1),
        ]
    )


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_random_shapes_match_stock(count):
    cases = [random_case(seed) for seed in range(count)]
    outcomes = ours_and_stock(lambda: [call("cpu", torch.float64) for call in cases])
    for call, ours, stock in zip(cases, *outcomes, strict=True):
        torch.testing.assert_close(ours, stock, rtol=1e-9, atol=1e-9, msg=lambda text, call=call: f"{call}: {text}")


OPINFOS = ["histc", "cumsum", "grid_sampler_2d", "grid_sampler_3d", "_upsample_bilinear2d_aa"]
OPINFOS += [
    f"nn.functional.{name}"
    for name in (
        *(f"{op}{rank}d" for op in ("adaptive_avg_pool", "adaptive_max_pool", "max_unpool") for rank in (1, 2, 3)),
        *("avg_pool3d", "max_pool3d", "fractional_max_pool2d", "fractional_max_pool3d", "interpolate", "pad"),
        *("upsample_bilinear", "grid_sample", "nll_loss", "cross_entropy"),
    )
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPINFOS)
def test_opinfo_samples_and_errors(name, ran):
    from torch.testing._internal.common_methods_invocations import op_db

    def outcome(op, sample):
        x = sample.input.detach().requires_grad_(sample.input.requires_grad)
        result = tree_leaves(op(x, *sample.args, **sample.kwargs))[0]
        leaves = [t for t in tree_leaves((x, sample.args)) if torch.is_tensor(t) and t.requires_grad]
        if not result.requires_grad:
            return result
        return result, torch.autograd.grad(result, leaves, noise(result.shape).to(result.dtype), allow_unused=True)

    torch.set_num_threads(1)
    for op in (op for op in op_db if op.name == name):
        for dtype in {torch.float32, torch.float64, torch.complex128} & set(op.supported_dtypes("cpu")):
            samples = list(op.reference_inputs("cpu", dtype, requires_grad=op.supports_autograd))
            close = 1e-3 if dtype == torch.float32 else 1e-9
            for ours, stock in zip(*ours_and_stock(lambda: [outcome(op, s) for s in samples]), strict=True):  # noqa: B023
                torch.testing.assert_close(ours, stock, rtol=close, atol=close, equal_nan=True)
        errors = list(op.error_inputs("cpu")) if op.error_inputs_func else []
        with samebits.deterministic():
            for error in errors:
                with pytest.raises(error.error_type) as caught:
                    op(error.sample_input.input, *error.sample_input.args, **error.sample_input.kwargs)
                assert "deterministic" not in str(caught.value)
    assert ran
