"""Convolution, attention, norms and the LSTM: their definitions, their accuracy, and what they must not depend on."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from portable_reference import same, scrambled, values
from torch import nn

import samebits
from samebits.frameworks.torch.overrides.portable.ops import attention, optimizers
from samebits.kernels.portable import reference


@pytest.fixture(autouse=True)
def _portable():
    with samebits.deterministic(portable=True):
        yield


def with_gradients(function, inputs, grad=None):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    grad = values(np.random.default_rng(0), result.shape, 0).to(inputs[0].dtype) if grad is None else grad
    return result, *torch.autograd.grad(result, inputs, grad.to(result.dtype))


def assert_sound(rng, function, inputs, times=6):
    """The results and gradients are about as near to float64's as stock's, and do not depend on strides."""
    ours = with_gradients(function, inputs)
    assert all(map(same, ours, with_gradients(function, [scrambled(rng, x) for x in inputs])))
    with samebits.deterministic(portable=False):
        stock, exact = with_gradients(function, inputs), with_gradients(function, [x.double() for x in inputs])
        for mine, theirs, true in zip(ours, stock, exact, strict=True):
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
            least = torch.finfo(mine.dtype).eps * max(true.abs().max(), 1)
            assert (mine - true).abs().max() <= times * max((theirs - true).abs().max(), least)


def random_convolution(rng, transposed):
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 5]))
    inputs, outputs = (groups * int(rng.choice([1, 2, 19 if groups == 1 else 3])) for _ in range(2))
    taps, stride, dilation = (rng.integers(1, most, rank).tolist() for most in (4, 4, 3))
    options = {"stride": stride, "padding": rng.integers(3, size=rank).tolist(), "dilation": dilation, "groups": groups}
    if transposed:
        options["output_padding"] = [int(rng.integers(step)) for step in stride]
    shape = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    size = rng.integers(5, (40, 14, 7)[rank - 1], rank).tolist()
    function = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    return function, options, [(int(rng.integers(1, 4)), inputs, *size), (*shape, *taps), (outputs,)]


@pytest.mark.parametrize("transposed", [False, True])
def test_convolutions_are_sound(transposed):
    rng = np.random.default_rng(transposed)
    for _ in range(25):
        function, options, shapes = random_convolution(rng, transposed)
        dtype = rng.choice([torch.float32, torch.float32, torch.bfloat16])
        inputs = [values(rng, shape, 0).to(dtype) for shape in shapes]
        assert_sound(rng, lambda *x, f=function, o=options: f(*x, **o), inputs)


def element(x, place):
    """x[:, :, *place], or zeros outside."""
    is_inside = all(0 <= at < size for at, size in zip(place, x.shape[2:], strict=True))
    return x[(..., *place)] if is_inside else np.zeros(x.shape[:2], np.float32)


def test_a_convolution_and_its_gradients_are_the_chains_of_the_docs():
    rng = np.random.default_rng(0)
    for _ in range(12):
        stride, padding, dilation, taps = (rng.integers(low, 4 if low else 2, 2) for low in (1, 0, 1, 1))
        x, weight = values(rng, (2, 3, 7, 8)), values(rng, (4, 3, *taps))
        options = stride.tolist(), padding.tolist(), dilation.tolist()
        grad = values(rng, F.conv2d(x, weight, None, *options).shape)
        ours = with_gradients(lambda *both, o=options: F.conv2d(*both, None, *o), [x, weight], grad)
        x, weight, grad, every_tap = x.numpy(), weight.numpy(), grad.numpy(), list(np.ndindex(*taps))

        places = list(np.ndindex(grad.shape[2:]))
        patches = [[element(x, place * stride + tap * dilation - padding) for tap in every_tap] for place in places]
        patches = np.array(patches).transpose(2, 0, 3, 1).reshape(2 * len(places), -1)
        rows = reference.product(patches, weight.reshape(4, -1).T)
        assert same(ours[0].permute(0, 2, 3, 1).reshape(-1, 4), rows)
        assert same(ours[2].reshape(4, -1), reference.product(grad.swapaxes(0, 1).reshape(4, -1), patches))
        for place in itertools.product((0, 3, 6), (0, 4, 7)):
            met = [tap for tap in every_tap if not ((place + padding - tap * dilation) % stride).any()]
            a = np.array([element(grad, (place + padding - tap * dilation) // stride) for tap in met], np.float32)
            b = np.array([weight[(..., *tap)] for tap in met], np.float32)
            a, b = a.reshape(-1, 2, 4).transpose(1, 2, 0), b.reshape(-1, 4, 3).swapaxes(0, 1)
            assert same(ours[1][(..., *place)], reference.product(a.reshape(2, -1), b.reshape(-1, 3)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_norms_softmax_and_reductions_are_sound(dtype):
    rng = np.random.default_rng(0)
    x, channel, row = (values(rng, shape, 0).to(dtype) for shape in ((3, 6, 5, 19), 6, (5, 19)))
    assert_sound(rng, lambda x, w, b: F.layer_norm(x, (5, 19), w, b), [x, row, row.flip(0)])
    assert_sound(rng, lambda x, w: F.rms_norm(x, (5, 19), w, 1e-6), [x, row])
    for norm in (
        lambda x, w, b: F.group_norm(x, 2, w, b),
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
        lambda x, w, b: F.batch_norm(x, b.detach(), w.detach().abs(), w, b),
        lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    ):
        assert_sound(rng, norm, [x, channel, channel.flip(0)])
    for name in ("softmax", "log_softmax", "sum", "mean", "var", "std", "amax", "amin", "cumsum", "logsumexp", "norm"):
        assert_sound(rng, lambda x, name=name: getattr(x, name)(dim=int(len(name) % 4)), [x])


def test_batch_norm_keeps_its_running_statistics():
    x, ours, stock = values(np.random.default_rng(0), (9, 4, 5), 0) + 3, nn.BatchNorm1d(4), nn.BatchNorm1d(4)
    ours(x)
    with samebits.deterministic(portable=False):
        stock(x)
        torch.testing.assert_close(ours.state_dict(), stock.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_is_sound(dtype):
    rng = np.random.default_rng(0)
    shapes = (2, 4, 9, 8), (2, 2, 11, 8), (2, 2, 11, 5), (4, 1, 11)
    q, k, v, bias = (values(rng, shape, 0).to(dtype) for shape in shapes)
    is_seen = (values(rng, (9, 11), 0) > 0).index_fill(0, torch.tensor([2]), False)
    attend = F.scaled_dot_product_attention
    assert_sound(rng, lambda *x: attend(*x, enable_gqa=True), [q, k, v, bias])
    assert_sound(rng, lambda *x: attend(*x, is_seen, enable_gqa=True, scale=0.3), [q, k, v])
    assert_sound(rng, lambda *x: attend(*x, is_causal=True), [q, k[:, :1], v[:, :1]])


def test_attention_has_the_bits_of_its_formula():
    rng = np.random.default_rng(0)
    inputs = [values(rng, (2, 3, 20, 8), 0) for _ in range(3)] + [values(rng, (20, 20), 0)]

    def by_hand(q, k, v, mask):
        return (q @ k.mT * (1 / math.sqrt(8)) + mask).softmax(-1) @ v

    assert all(map(same, with_gradients(F.scaled_dot_product_attention, inputs), with_gradients(by_hand, inputs)))


def test_attention_with_a_mask_of_bools_ignores_the_default_type():
    rng = np.random.default_rng(0)
    inputs = *(values(rng, (2, 3, 9, 7), 0) for _ in range(3)), values(rng, (9, 9), 0) > -1
    with samebits.deterministic(portable=True):
        expected = F.scaled_dot_product_attention(*inputs)
        torch.set_default_dtype(torch.float64)
        try:
            assert same(F.scaled_dot_product_attention(*inputs), expected)
        finally:
            torch.set_default_dtype(torch.float32)


def test_an_lstm_in_float64_rejects_a_state_in_float32():
    x = torch.ones(1, 2, 4)
    with samebits.deterministic(portable=True), pytest.raises(RuntimeError, match="same dtype"):
        nn.LSTM(4, 4).double()(x.double(), (x, x))


@pytest.mark.parametrize(("dropout", "kind"), [(0, 0), (0.3, 0), (0, 3)])
def test_attentions_blocks_change_no_bit(monkeypatch, dropout, kind):
    rng = np.random.default_rng(0)
    inputs = [values(rng, (2, 3, 23, 8), kind) for _ in range(3)]

    def attend(*inputs):
        torch.manual_seed(0)
        return F.scaled_dot_product_attention(*inputs, dropout_p=dropout, is_causal=True)

    whole = with_gradients(attend, inputs)
    for size, rows in ((1100, 23), (300, 5), (1, 2)):
        monkeypatch.setattr(attention, "BLOCK_SIZE", size)
        monkeypatch.setattr(attention, "LEAST_ROWS", rows)
        assert all(map(same, with_gradients(attend, inputs), whole))


def test_attentions_gradient_drops_what_its_result_dropped():
    q, v = torch.zeros(1, 40, 4), torch.eye(40)[None].requires_grad_()
    weights = F.scaled_dot_product_attention(q, q, v, dropout_p=0.25)
    weights.backward(torch.eye(40)[None])
    assert same(v.grad, weights.mT) and 0.2 < (weights == 0).float().mean() < 0.3


@pytest.mark.parametrize("options", [{}, {"bidirectional": True, "batch_first": True, "bias": False}, {"proj_size": 3}])
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_is_sound(options):
    rng, layer = np.random.default_rng(0), nn.LSTM(5, 19, 2, **options)
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def run(x, *parameters):
        _, state = torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), x)
        outputs, (hidden, cell) = torch.func.functional_call(
            layer, dict(zip(names, parameters, strict=True)), (x, state)
        )
        return torch.cat([outputs.flatten(), hidden.flatten(), cell.flatten()])

    assert_sound(rng, run, [values(rng, (6, 4, 5), 0), *parameters])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_row_of_a_linear_layer_does_not_depend_on_its_batch_or_strides(dtype):
    rng = np.random.default_rng(0)
    x, weight, bias = (values(rng, shape, 0).to(dtype) for shape in ((4, 9, 70), (33, 70), 33))
    assert_sound(rng, F.linear, [x, weight, bias])
    whole = F.linear(x, weight, bias)
    assert same(F.linear(x[2, 3], weight, bias), whole[2, 3]) and same(F.linear(x[:, 3:5], weight, bias), whole[:, 3:5])
    assert same(weight @ x[2, 3], (x @ weight.T)[2, 3]) and same(weight[5] @ x[2, 3], (x @ weight.T)[2, 3, 5])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"weight_decay": 0.1, "amsgrad": True}),
        (torch.optim.AdamW, {"maximize": True}),
        (torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        (torch.optim.SGD, {"momentum": 0.5, "dampening": 0.2}),
        (torch.optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1}),
    ],
)
def test_an_optimizers_three_forms_take_the_same_steps(monkeypatch, kind, options):
    def train(**form):
        rng = np.random.default_rng(0)
        weight = values(rng, (7, 19), 0).requires_grad_()
        optimizer = kind([weight], lr=0.01, **options, **form)
        for _ in range(5):
            weight.grad = values(rng, (7, 19), 0)
            optimizer.step()
        return weight

    assert same(train(foreach=False), train(foreach=True)) and same(train(foreach=False), train(fused=True))
    if "Adam" in kind.__name__:
        fused = train()
        # With no type to match, PyTorch's own loop runs.
        monkeypatch.setattr(optimizers, "Tensor", None)
        assert same(train(), fused)


def test_a_step_of_adam_makes_an_older_graph_stale():
    weight = torch.ones(3, requires_grad=True)
    loss, weight.grad = (weight * weight).sum(), torch.ones(3)
    torch.optim.Adam([weight]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
