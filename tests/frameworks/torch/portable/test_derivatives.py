"""Every way of differentiating or running a network in portable mode is accurate, and ignores the thread count."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from portable_calls import Inputs, bytes_of, portable
from torch import func, nn
from torch.autograd import forward_ad, functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrizations
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore::FutureWarning")


class Attention(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.project, self.bias, self.dropout = nn.Linear(4, 4), nn.Parameter(torch.randn(3)), dropout

    def forward(self, x):
        # The keys are the values, and the queries depend on them.
        return F.scaled_dot_product_attention(self.project(x), x, x, self.bias, self.dropout)


class Recurrent(nn.Module):
    def __init__(self, kind=nn.LSTM, **options):
        super().__init__()
        self.layer = kind(4, 2, batch_first=True, bidirectional=True, **options)

    def forward(self, x):
        y, state = self.layer(x)
        return y + tree_leaves(state)[-1].mean()


def image_layers():
    convolve = nn.Conv1d(3, 3, 3, padding=1, padding_mode="reflect")
    resize = nn.Upsample(16, mode="linear"), nn.AvgPool1d(2)
    return nn.Sequential(convolve, nn.GroupNorm(1, 3), nn.SiLU(), *resize, nn.GLU())


def transformer(dropout=0.0):
    return nn.TransformerEncoderLayer(4, 2, 8, dropout, "gelu", batch_first=True)


NETWORKS = {
    "attention": Attention,
    "lstm": Recurrent,
    "gru": partial(Recurrent, nn.GRU),
    "images": image_layers,
    "transformer": transformer,
}


def loss_of(model, weights, x):
    return func.functional_call(model, weights, (x,)).sin().sum()


def gradient_penalty(model, weights, x):
    (slope,) = torch.autograd.grad(loss_of(model, weights, x.requires_grad_()), x, create_graph=True)
    return slope, torch.autograd.grad(slope.norm(dim=2).sum(), [x, *weights.values()])


def third_derivative(model, weights, x):
    value = loss_of(model, weights, x.requires_grad_())
    for _ in range(3):
        (slope,) = torch.autograd.grad(value, x, create_graph=True)
        value = (slope * x).sum()
    return slope


def dual_numbers(model, weights, x):
    with forward_ad.dual_level():
        y = model(forward_ad.make_dual(x.requires_grad_(), x.cos()))
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return *forward_ad.unpack_dual(y), forward_ad.unpack_dual(slope).tangent


def mapped_backward(model, weights, x):
    y = model(x.requires_grad_())
    return func.vmap(lambda grad: torch.autograd.grad(y, x, grad, retain_graph=True))(torch.stack([x, x * x]).detach())


def per_sample_gradients(model, weights, x):
    return func.vmap(func.grad(partial(loss_of, model)), (None, 0))(weights, x[:, None])


def ensemble(model, weights, x):
    other = copy.deepcopy(model)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(model.parameters()).flip(0), other.parameters())
    stacked, _ = func.stack_module_state([model, other])
    losses = func.vmap(partial(loss_of, model), (0, None))(stacked, x)
    return losses, torch.autograd.grad(losses.sum(), list(stacked.values()))


WAYS = {
    **{way.__name__: way for way in (gradient_penalty, per_sample_gradients, dual_numbers, third_derivative)},
    **{way.__name__: way for way in (mapped_backward, ensemble)},
    "grad": lambda model, weights, x: func.grad(partial(loss_of, model))(weights, x),
    "jvp": lambda model, weights, x: func.jvp(model, (x,), (x.cos(),)),
    "jacrev": lambda model, weights, x: func.jacrev(model)(x),
    "jacfwd": lambda model, weights, x: func.jacfwd(model)(x),
    "hessian": lambda model, weights, x: func.hessian(partial(loss_of, model, weights))(x),
    "batched_grads": lambda model, weights, x: functional.jacobian(model, x, vectorize=True),
    "hvp": lambda model, weights, x: functional.hvp(partial(loss_of, model, weights), x, x.cos()),
}


def on_threads(call):
    """What a call gives on one thread, having given the same bytes on three."""
    found = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        found.append(tree_leaves(call()))
    assert list(map(bytes_of, found[0])) == list(map(bytes_of, found[1]))
    return found[0]


def stock_in_float64(way, model, x):
    model = copy.deepcopy(model).double()
    if isinstance(model, Recurrent):
        # PyTorch cannot map its recurrent layers, so this one is unrolled.
        model.layer.forward = partial(unrolled, model.layer)
    with sdpa_kernel(SDPBackend.MATH):
        return tree_leaves(way(model, dict(model.named_parameters()), x.double()))


def unrolled(layer, x):
    outputs, states = [], []
    for suffix, steps in (("", x.unbind(1)), ("_reverse", x.unbind(1)[::-1])):
        w, u, b, c = (getattr(layer, f"{a}_{b}_l0{suffix}") for a in ("weight", "bias") for b in ("ih", "hh"))
        hidden = cell = x.new_zeros(len(x), 2)
        series = []
        for step in steps:
            new, old = F.linear(step, w, b).split(2, 1), F.linear(hidden, u, c).split(2, 1)
            gates = [one + other for one, other in zip(new, old, strict=True)]
            if isinstance(layer, nn.LSTM):
                cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh()
                hidden = gates[3].sigmoid() * cell.tanh()
            else:
                hidden = cell = torch.lerp((new[2] + gates[0].sigmoid() * old[2]).tanh(), hidden, gates[1].sigmoid())
            series.append(hidden)
        outputs.append(torch.stack(series[::-1] if suffix else series, 1))
        states.append(cell)
    return torch.cat(outputs, 2), torch.stack(states)


@pytest.mark.parametrize(
    ("names", "ways"),
    [
        (["attention", "lstm"], list(WAYS)[:2]),
        pytest.param(["attention", "lstm", "images", "transformer"], list(WAYS), marks=pytest.mark.slow),
        # PyTorch's own GRU fails where its input or its weights are mapped over.
        pytest.param(["gru"], sorted(WAYS.keys() - {"per_sample_gradients", "ensemble"}), marks=pytest.mark.slow),
    ],
    ids=["quick", "all", "gru"],
)
def test_derivatives_are_accurate_and_the_same_on_any_threads(names, ways, eager_threads):
    torch.manual_seed(0)
    x, cases = torch.randn(2, 3, 4), [(way, name, NETWORKS[name]()) for name in names for way in ways]
    exact = [stock_in_float64(WAYS[way], model, x) for way, _, model in cases]
    with portable():
        for (way, name, model), truths in zip(cases, exact, strict=True):
            found = on_threads(lambda way=way, model=model: WAYS[way](model, dict(model.named_parameters()), x.clone()))
            for ours, truth in zip(found, truths, strict=True):
                assert (ours - truth).abs().max() <= 1e-4 * max(truth.abs().max(), 1), (way, name)


ALL_TYPES = [
    torch.float32,
    torch.bfloat16,
    *(pytest.param(x, marks=pytest.mark.slow) for x in (torch.half, torch.double)),
]


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_attention_has_the_same_bits_and_first_gradients_on_every_road(dtype):
    inputs = Inputs(0)
    q, k, v = (inputs.normal(2, heads, length, 8).to(dtype) for heads, length in ((4, 5), (2, 7), (2, 7)))
    hidden = inputs.integers(0, 2, 5, 7).bool() * (torch.arange(5) > 0)[:, None]
    options = [{"is_causal": True}, {"attn_mask": hidden}, {"attn_mask": inputs.normal(7).to(dtype), "scale": 0.3}]
    grad = inputs.normal(*q.shape).detach().to(dtype)
    with portable():
        for option in [*options, {"dropout_p": 0.3}, {"dropout_p": 1.0}]:

            def attend(*qkv, option=option):
                torch.manual_seed(1)
                return F.scaled_dot_product_attention(*qkv, enable_gqa=True, **option)

            y = attend(q, k, v)
            plain, recorded = (torch.autograd.grad(y, (q, k, v), grad, True, again) for again in (False, True))
            transformed, pull_back = func.vjp(attend, q, k, v)
            assert bytes_of(transformed) == bytes_of(y)
            assert [*map(bytes_of, plain)] == [*map(bytes_of, recorded)] == [*map(bytes_of, pull_back(grad))]
            if "dropout_p" not in option:
                assert bytes_of(func.vmap(attend)(q, k, v)) == bytes_of(y)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_an_lstm_has_the_same_bits_under_a_transform(dtype):
    torch.manual_seed(0)
    x = torch.randn(3, 5, 4, dtype=dtype)
    with portable():
        for model in (Recurrent(num_layers=2).to(dtype), Recurrent(bias=False).to(dtype)):
            expected = bytes_of(model.layer(x)[0])
            assert bytes_of(func.vjp(model.layer, x)[0][0]) == expected
            # In 16 bits, PyTorch's rule for mapping `addmm` rounds before the bias.
            assert x.itemsize == 2 or bytes_of(func.vmap(model.layer)(x[:, None])[0][:, 0]) == expected


def with_dropout():
    return nn.Sequential(Attention(0.2), nn.Dropout(0.3), Recurrent(num_layers=2, dropout=0.1), transformer(0.1))


@pytest.mark.parametrize("autocasts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_checkpointing_and_the_modes_without_gradients_change_no_bit(autocasts, eager_threads):
    torch.manual_seed(0)
    model, x = with_dropout(), torch.randn(2, 3, 4, requires_grad=True)

    def step(run):
        model.zero_grad()
        with torch.autocast("cpu", enabled=autocasts, cache_enabled=False):
            y = run(x)
        y.square().sum().backward()
        return y, [weight.grad for weight in model.parameters()], torch.rand(())

    def forward(mode):
        with mode(), torch.autocast("cpu", enabled=autocasts):
            return model(x)

    with portable():
        expected = [*map(bytes_of, on_threads(partial(step, model)))]
        for reenters in (False, True):
            found = on_threads(partial(step, partial(checkpoint, model, use_reentrant=reenters)))
            assert [*map(bytes_of, found)] == expected
        for mode in (torch.no_grad, torch.inference_mode):
            assert bytes_of(*on_threads(partial(forward, mode))) == expected[0]
        assert autocasts or bytes_of(*on_threads(lambda: func.vjp(model, x)[0])) == expected[0]


@pytest.mark.parametrize("draw", [lambda x: F.dropout(x, 0.5), lambda x: x + torch.randn(4), Attention(0.5)])
def test_vmap_draws_as_its_randomness_says(draw, eager_threads):
    twins = torch.arange(1.0, 13).view(3, 4).expand(2, 3, 4) / 8
    with portable():
        same, different = (
            on_threads(partial(func.vmap(draw, randomness=how), twins))[0] for how in ("same", "different")
        )
        assert same[0].equal(same[1]) and not different[0].equal(different[1])
        with pytest.raises(RuntimeError, match="randomness"):
            func.vmap(draw)(twins)


@pytest.mark.parametrize("norms", [nn.utils, parametrizations], ids=["hooks", "parametrizations"])
def test_weight_and_spectral_norms_train_as_in_pytorch(norms, eager_threads):
    torch.manual_seed(0)
    layers = [norms.weight_norm(nn.Linear(4, 4), dim=axis) for axis in (0, 1, None)]
    layers += [norms.weight_norm(nn.Conv1d(3, 3, 1)), norms.spectral_norm(nn.ConvTranspose1d(3, 3, 1)), nn.Tanh()]
    model, x = nn.Sequential(*layers, norms.spectral_norm(nn.Linear(4, 4))), torch.randn(2, 3, 4, requires_grad=True)
    start = copy.deepcopy(model.state_dict())

    def trained():
        model.load_state_dict(start)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            optimizer.zero_grad()
            y = model(x)
            (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
            (y.square().mean() + slope.square().mean()).backward()
            optimizer.step()
        return copy.deepcopy(list(model.state_dict().values()))

    with portable():
        found = on_threads(trained)
    torch.testing.assert_close(found, trained())


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}], ids=str)
@pytest.mark.slow
def test_a_scaler_skips_a_step_that_overflows_and_changes_no_other_bit(options, eager_threads):
    def trained(scaler, overflows):
        model, x = transformer(), torch.randn(2, 3, 4)
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        for factor in (1, *[torch.inf] * overflows, 1, 1):
            optimizer.zero_grad()
            scaler.scale(model(x).sin().sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        return list(model.parameters()), torch.tensor(scaler.get_scale())

    with portable():
        *scaled, scale = on_threads(lambda: trained(torch.amp.GradScaler("cpu", 64, growth_interval=2), True))
        *plain, _ = on_threads(lambda: trained(torch.amp.GradScaler("cpu", enabled=False), False))
    assert [*map(bytes_of, scaled)] == [*map(bytes_of, plain)] and scale == 64
