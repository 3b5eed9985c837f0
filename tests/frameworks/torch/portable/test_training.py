"""Ordinary scripts run in portable mode, where an op that is not covered raises."""

import io
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from portable_calls import bytes_of, portable
from torch import nn, optim
from torch.nn.utils import parametrizations, rnn
from torch.utils import data


def train(model, loss, optimizer=None):
    optimizer = optimizer or optim.AdamW(model.parameters(), 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_value_(model.parameters(), 1)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return list(model.parameters())


def recurrent_layers_on_packed_sequences():
    layers = nn.ModuleList(kind(4, 4, 2, dropout=0.1, bidirectional=True) for kind in (nn.GRU, nn.LSTM, nn.RNN))
    packed = rnn.pack_padded_sequence(torch.randn(4, 3, 4), [2, 4, 2], enforce_sorted=False)

    def loss():
        scores = sum(rnn.pad_packed_sequence(layer(packed)[0])[0] for layer in layers).log_softmax(2)
        return F.ctc_loss(scores, torch.randint(1, 8, (3, 1)), (2, 4, 2), (1, 1, 1))

    return train(layers, loss)


def variational_autoencoder():
    model, x = nn.ModuleList([nn.Linear(8, 4), nn.Linear(2, 8)]), torch.rand(5, 8)

    def loss():
        mean, spread = model[0](x).chunk(2, 1)
        posterior = torch.distributions.Normal(mean, F.softplus(spread))
        divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0.0, 1.0))
        code = posterior.rsample() + F.gumbel_softmax(mean, hard=True)
        return F.binary_cross_entropy(model[1](code).sigmoid(), x, reduction="sum") + divergence.sum()

    return train(model, loss)


def adversarial_pair_with_a_gradient_penalty():
    maker = nn.Sequential(parametrizations.weight_norm(nn.ConvTranspose2d(3, 2, 4)), nn.BatchNorm2d(2), nn.Tanh())
    critic = nn.Sequential(
        parametrizations.spectral_norm(nn.Conv2d(2, 3, 3)), nn.InstanceNorm2d(3), nn.LeakyReLU(0.2), nn.Conv2d(3, 1, 2)
    )

    def loss():
        fake = maker(torch.randn(4, 3, 1, 1))
        scores = critic(fake)
        (slope,) = torch.autograd.grad(scores.sum(), fake, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        return F.binary_cross_entropy_with_logits(scores, torch.ones_like(scores)) + penalty

    return train(nn.ModuleList([maker, critic]), loss)


def vision_transformer_with_an_evaluation():
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    model = nn.ModuleList([nn.Conv2d(3, 8, 2, 2), nn.TransformerEncoder(layer, 1), nn.Linear(8, 6)])
    images, labels, weights = torch.randn(5, 3, 4, 4), torch.randint(6, (5,)), torch.rand(6)

    def scores():
        padding = torch.arange(4) > labels[:, None]
        return model[2](model[1](model[0](images).flatten(2).mT, src_key_padding_mask=padding)[:, 0])

    trained = train(model, lambda: F.cross_entropy(scores(), labels, weights, label_smoothing=0.1))
    model.eval()
    with torch.inference_mode():
        hits = scores().topk(3).indices.eq(labels[:, None]).any(1)
        confusion = torch.bincount(labels * 6 + scores().argmax(1), minlength=36)
        return [*trained, hits.float().mean(), hits.sum() / len(hits), confusion]


def contrastive_pairs_under_autocast():
    model, scaler = nn.EmbeddingBag(20, 6, max_norm=2), torch.amp.GradScaler("cpu", 16)
    optimizer = optim.SGD(model.parameters(), 0.1, 0.9, nesterov=True)
    for dtype in (torch.float16, torch.bfloat16):
        with torch.autocast("cpu", dtype):
            a, b = F.normalize(model(torch.randint(20, (8, 3)))).chunk(2)
            loss = F.cross_entropy(a @ b.T / 0.07, torch.arange(4)) + torch.cdist(a, b).diagonal().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return [model.weight]


def policy_gradient():
    model, states = nn.Linear(3, 4), torch.randn(6, 3)

    def loss():
        policy = torch.distributions.Categorical(logits=model(states))
        returns = (torch.rand(6) * 0.9 ** torch.arange(6)).flip(0).cumsum(0).flip(0)
        advantages = (returns - returns.mean()) / returns.std()
        return -(policy.log_prob(policy.sample()) * advantages + policy.entropy()).mean()

    return train(model, loss)


def _regress(make_optimizer, make_scheduler=None, steps=2):
    weight, x = nn.Parameter(torch.randn(3, 4)), torch.randn(4, 5)
    optimizer = make_optimizer([weight])
    scheduler = make_scheduler and make_scheduler(optimizer)

    def loss():
        optimizer.zero_grad()
        (value := (weight @ x).square().mean()).backward()
        return value

    for _ in range(steps):
        value = optimizer.step(loss)
        if scheduler:
            scheduler.step(*[value.item()][: isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau)])
    return weight


def every_optimizer():
    names = "Adadelta Adafactor Adagrad Adam AdamW Adamax ASGD NAdam RAdam RMSprop Rprop SGD"
    makers = [partial(getattr(optim, name), foreach=on) for name in names.split() for on in (False, True)]
    makers += [partial(kind, fused=True) for kind in (optim.Adam, optim.AdamW, optim.SGD, optim.Adagrad)]
    makers += [partial(optim.Adam, amsgrad=True), partial(optim.RMSprop, centered=True, momentum=0.5), optim.Muon]
    return [_regress(maker) for maker in [*makers, partial(optim.LBFGS, max_iter=3, line_search_fn="strong_wolfe")]]


def every_scheduler():
    kinds = optim.lr_scheduler
    makers = [
        *(kinds.ConstantLR, kinds.LinearLR, kinds.PolynomialLR, kinds.ReduceLROnPlateau),
        lambda o: kinds.LambdaLR(o, lambda step: 1 / (step + 1)),
        lambda o: kinds.MultiplicativeLR(o, lambda step: 0.5),
        lambda o: kinds.MultiStepLR(o, [1]),
        lambda o: kinds.CosineAnnealingLR(o, 5),
        lambda o: kinds.CosineAnnealingWarmRestarts(o, 2),
        lambda o: kinds.CyclicLR(o, 0.01, 0.1),
        lambda o: kinds.OneCycleLR(o, 0.1, 5),
        lambda o: kinds.ChainedScheduler([kinds.StepLR(o, 1), kinds.ExponentialLR(o, 0.9)]),
        lambda o: optim.swa_utils.SWALR(o, 0.05),
    ]
    return [_regress(partial(optim.SGD, lr=rate), maker) for maker in makers for rate in (0.1, torch.tensor(0.1))]


def every_initializer():
    names = [name for name in nn.init.__all__ if name.endswith("_")]
    arguments, shapes = {"constant_": [0.3], "sparse_": [0.5]}, {"dirac_": (4, 4, 3)}
    return [getattr(nn.init, name)(torch.empty(shapes.get(name, (5, 7))), *arguments.get(name, [])) for name in names]


def loaders_metrics_and_checkpoints():
    model, total = nn.Sequential(nn.Linear(3, 1), nn.Flatten(0)), torch.zeros((), dtype=torch.float64)
    average = optim.swa_utils.AveragedModel(model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.9))
    samples, _ = data.random_split(data.TensorDataset(torch.randn(10, 3), torch.randn(10)), [0.8, 0.2])
    samplers = [data.WeightedRandomSampler(torch.rand(8), 4, replaces) for replaces in (False, True)]
    losses = []
    for options in [{"shuffle": True}, *({"sampler": sampler} for sampler in samplers)]:
        for x, y in data.DataLoader(samples, 4, **options):
            train(model, lambda x=x, y=y: F.huber_loss(model(x), y))
            average.update_parameters(model)
            losses.append(F.mse_loss(average(x), y).detach().double())
            total += losses[-1] * len(x)
    torch.save(average.state_dict(), file := io.BytesIO())
    file.seek(0)
    history = torch.stack(losses)
    return [*torch.load(file).values(), total / 16, history.mean(), history.max(), history.median()]


def printing():
    values = torch.cat([torch.randn(2000) * 1e3, torch.tensor([0, math.inf, math.nan])])
    tensors = [x.to(dtype) for dtype in (torch.float32, torch.float64, torch.bfloat16) for x in (values, values[0])]
    return [torch.tensor(list(f"{x!r} {x.round()}".encode())) for x in tensors]


def hugging_face_models():
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    results, tokens = [], torch.randint(3, 30, (2, 5))
    for name in ("llama", "gpt2", "bert"):
        config = transformers.AutoConfig.for_model(name, **sizes, intermediate_size=16, is_decoder=True)
        model = transformers.AutoModelForCausalLM.from_config(config)
        results += train(model, lambda model=model: model(tokens, labels=tokens).loss)
        for options in ({"do_sample": True, "top_k": 9, "top_p": 0.9, "temperature": 0.7}, {"num_beams": 2}):
            results.append(model.eval().generate(tokens, max_new_tokens=3, pad_token_id=0, **options))
    return results


QUICK = [
    recurrent_layers_on_packed_sequences,
    variational_autoencoder,
    adversarial_pair_with_a_gradient_penalty,
    vision_transformer_with_an_evaluation,
    contrastive_pairs_under_autocast,
    policy_gradient,
    every_optimizer,
    every_initializer,
    loaders_metrics_and_checkpoints,
    printing,
]
SLOW = [every_scheduler, hugging_face_models]


@pytest.mark.parametrize("script", [*QUICK, *(pytest.param(script, marks=pytest.mark.slow) for script in SLOW)])
def test_a_script_needs_no_op_that_is_refused(script):
    with portable():
        torch.manual_seed(0)
        assert all(result.isfinite().all() for result in script())


def test_a_transformer_layer_has_the_same_bits_in_evaluation():
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True), torch.randn(2, 3, 8)
    with portable():
        in_training = layer(x)
        with torch.no_grad():
            assert bytes_of(layer.eval()(x)) == bytes_of(in_training)
    assert torch.backends.mha.get_fastpath_enabled()


def test_coalescing_sums_exactly():
    places, values = torch.tensor([[1, 0, 1, 1], [2, 1, 2, 2]]), torch.tensor([1e10, 5, 1, -1e10])
    with portable():
        x = torch.sparse_coo_tensor(places, values, (2, 3), check_invariants=True).coalesce()
    assert (x.indices().tolist(), x.values().tolist()) == ([[0, 1], [1, 2]], [5, 1])


@pytest.mark.parametrize("kind", [optim.SparseAdam, optim.Adagrad, optim.SGD, partial(optim.SGD, momentum=0.9)])
def test_sparse_gradients_train_as_in_pytorch(kind):
    def trained():
        model = nn.Embedding.from_pretrained(torch.arange(36.0).view(9, 4) / 9, freeze=False, sparse=True)
        optimizer = kind(model.parameters(), lr=0.1)
        for step in range(3):
            optimizer.zero_grad()
            (model(torch.tensor([1, step, 5, 5])).square().sum() + model(torch.tensor([1, 1])).sum()).backward()
            optimizer.step()
        return model.weight

    with portable():
        found = trained()
    assert torch.allclose(found, trained(), atol=1e-5)
