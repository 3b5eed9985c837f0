"""Seeded mutations of small models: a rewrite is never `different`, and a changed constant always is."""

import random
from collections import Counter

import pytest
from comparing import compare

# Each layer's forms compute the same from `x`, which has the shape [6, 5, 8], and from the constant `{c}`.
LAYERS = [
    (0.7, ["x * {c}", "x / (1 / {c})", "(x * ({c} / 3)) * 3", "x - x * (1 - {c})"]),
    (
        1e-5,
        [
            "F.layer_norm(x, (8,), eps={c})",
            "(x - x.mean(-1, True)) / (x.var(-1, False, True) + {c}).sqrt()",
            "(x - x.mean(-1, True)) * torch.rsqrt(x.square().mean(-1, True) - x.mean(-1, True) ** 2 + {c})",
        ],
    ),
    (1e-6, ["F.rms_norm(x, (8,), eps={c})", "x / (x.pow(2).sum(-1, keepdim=True) / 8 + {c}) ** 0.5"]),
    (1.702, ["x * torch.sigmoid({c} * x)", "x / (1 + torch.exp(-{c} * x))", "F.silu(x * {c}) / {c}"]),
    (0.2, ["F.leaky_relu(x, {c})", "torch.where(x > 0, x, x * {c})", "x.relu() * (1 - {c}) + {c} * x"]),
    (2.0, ["F.softplus(x, {c}, 1e9)", "torch.log1p(torch.exp({c} * x)) / {c}", "-F.logsigmoid(-{c} * x) / {c}"]),
    (
        0.35,
        [
            "x + F.scaled_dot_product_attention(x, x.flip(1), x, scale={c})",
            "x + (x @ x.flip(1).mT * {c}).softmax(-1) @ x",
            "x + torch.einsum('bqd,bkd->bqk', x * {c}, x.flip(1)).log_softmax(-1).exp().bmm(x)",
        ],
    ),
    (0.5, ["x + {c} * self.mix(x)", "torch.add(x, x @ self.mix.weight.T + self.mix.bias, alpha={c})"]),
    (
        0.9,
        [
            "self.conv(x.mT * {c}).mT",
            "(F.pad(x * {c}, (0, 0, 1, 1)).unfold(1, 3, 1).flatten(2) @ self.conv.weight.flatten(1).T)"
            " + self.conv.bias",
        ],
    ),
    (0.8, ["self.lstm(x * {c})[0]", "torch.cat([self.lstm(part * {c})[0] for part in x.split(4)])"]),
    (0.6, ["x.cumsum(1) * {c}", "torch.ones(5, 5).tril().mul({c}) @ x"]),
    (1.3, ["self.drop(x) * {c}", "self.drop(x * {c})"]),
]
LOSSES = [
    (
        0.1,
        [
            "F.cross_entropy(z, y, label_smoothing={c})",
            "(1 - {c}) * F.cross_entropy(z, y) - {c} * z.log_softmax(1).mean()",
        ],
    ),
    (
        0.4,
        [
            "F.huber_loss(z, F.one_hot(y, 4).float(), delta={c})",
            "F.smooth_l1_loss(z, F.one_hot(y, 4) * 1.0, beta={c}) * {c}",
        ],
    ),
]
OPTIMIZERS = [
    (0.9, ["SGD(parameters, 0.05, momentum={c})", "SGD(parameters, 0.05, momentum={c}, foreach=True)"]),
    (0.01, ["AdamW(parameters, weight_decay={c})", "AdamW(parameters, weight_decay={c}, fused=True)"]),
    (1e-8, ["Adam(parameters, eps={c})", "Adam(parameters, eps={c}, foreach=True)"]),
    (0.003, ["RMSprop(parameters, {c})", "RMSprop(parameters, {c}, foreach=True)"]),
]
SCRIPT = """
import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.mix, self.last, self.drop = nn.Linear(3, 8), nn.Linear(8, 8), nn.Linear(40, 4), nn.Dropout(0.1)
        self.conv, self.lstm = nn.Conv1d(8, 8, 3, padding=1), nn.LSTM(8, 8, batch_first=True)

    def forward(self, x):
        x = self.first(x)
        x = torch.tanh({0}) + 0.1
        x = torch.tanh({1}) + 0.1
        x = torch.tanh({2}) + 0.1
        return self.last(x.flatten(1))

torch.manual_seed({seed})
model = Net()
parameters = list(model.parameters())
optimizer = torch.optim.{4}
for step in range(4):
    z, y = model(torch.randn(6, 5, 3)), torch.randint(4, (6,))
    optimizer.zero_grad()
    ({3}).backward()
    optimizer.step()
"""


def verdict_on_mutation(seed, changes_constant):
    """Some parts are rewritten either way, so that a changed constant has rounding to hide behind."""
    rng = random.Random(seed)
    parts = [*rng.sample(LAYERS, 3), rng.choice(LOSSES), rng.choice(OPTIMIZERS)]
    rewritten, changed = rng.sample(range(5), rng.randint(not changes_constant, 3)), rng.randrange(5)
    first, second = [], []
    for at, (constant, forms) in enumerate(parts):
        form, other = rng.sample(forms, 2)
        factor = 1 + rng.choice([-1e-3, 1e-3, 1e-3, 1e-2, -0.1]) if changes_constant and at == changed else 1
        first.append(form.format(c=constant))
        second.append((other if at in rewritten else form).format(c=constant * factor))
    a, b = (SCRIPT.format(*texts, seed=seed) for texts in (first, second))
    found = compare(a, [(a.lstrip(), b.lstrip())])
    return found["verdict"], (seed, first, second, found.get("evidence"))


SEEDS = [range(3), pytest.param(range(3, 153), marks=pytest.mark.slow)]


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_a_rewrite_is_the_same_or_rounding(seeds):
    found = [verdict_on_mutation(seed, changes_constant=False) for seed in seeds]
    print(Counter(verdict for verdict, _ in found))
    assert [each for each in found if each[0] not in ("same", "rounding")] == []
    assert sum(verdict == "rounding" for verdict, _ in found) > len(seeds) / 2


@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_a_changed_constant_is_different(seeds):
    found = [verdict_on_mutation(seed, changes_constant=True) for seed in seeds]
    print(Counter(verdict for verdict, _ in found))
    assert [each for each in found if each[0] != "different"] == []
