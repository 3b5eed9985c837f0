from functools import partial

import pytest
import torch
import torch.nn.functional as F
from portable_calls import Inputs, check_calls, check_errors, portable, sweep


def cases(seed):
    new = Inputs(seed)
    n, c, reduction = new.size(), new.size() + 1, ("mean", "none", "sum")[seed % 3]
    x, y, z, p, q = new.normal(n, c), new.normal(n, c), new.normal(n, c), new.fractions(n, c), new.fractions(n, c)
    weight, target = new.fractions(c).detach(), new.integers(0, c, n)
    signs = (new.integers(0, 2, n, c) * 2 - 1).float()
    image, pixels = new.normal(n, c, 3, 2), new.integers(0, c, n, 3, 2)
    labels = new.integers(-1, c, n, c)

    def case(function, *inputs, names=(), **options):
        def call(*tensors):
            plain = len(tensors) - len(names)
            named = dict(zip(names, tensors[plain:], strict=True))
            return function(*tensors[:plain], reduction=reduction, **named, **options)

        return f"{function.__name__} {reduction} {names} {options}", call, inputs

    weighted = partial(case, names=["weight"])
    return [
        case(F.nll_loss, x, target),
        case(F.nll_loss, x, target.byte()),
        case(F.nll_loss, x[0], target[0]),
        case(F.nll_loss, x, target.masked_fill(target == 1, -100)),
        weighted(F.nll_loss, x[0], target[0], weight),
        weighted(F.nll_loss, x, target, weight, ignore_index=1),
        case(F.nll_loss, image, pixels),
        weighted(F.nll_loss, image, pixels, weight, ignore_index=0),
        weighted(F.cross_entropy, x, target, weight, label_smoothing=0.1),
        case(F.cross_entropy, x, p),
        case(F.l1_loss, x, y),
        case(F.mse_loss, x, y),
        case(F.smooth_l1_loss, x, y, beta=new.choice(0.5, 1.0, 3.0)),
        case(F.huber_loss, x, y, delta=new.choice(0.5, 1.0, 3.0)),
        case(F.binary_cross_entropy, p, q),
        weighted(F.binary_cross_entropy, p, q, weight),
        case(F.binary_cross_entropy_with_logits, x, q),
        case(F.binary_cross_entropy_with_logits, x, q, weight, weight + 1, names=["weight", "pos_weight"]),
        case(F.soft_margin_loss, x, signs),
        case(F.multi_margin_loss, x, target),
        case(F.multi_margin_loss, x[0], target[0]),
        weighted(F.multi_margin_loss, x, target, weight, p=2, margin=0.5),
        case(F.multilabel_margin_loss, x, labels),
        case(F.multilabel_margin_loss, x[0], labels[0]),
        case(F.multilabel_soft_margin_loss, x, q),
        case(F.kl_div, x, q),
        case(F.poisson_nll_loss, x, q * 4, full=True),
        case(F.gaussian_nll_loss, x, y, p),
        case(F.hinge_embedding_loss, x, signs),
        case(F.margin_ranking_loss, x, y, signs),
        case(F.cosine_embedding_loss, x, y, signs[:, 0]),
        case(F.triplet_margin_loss, x, y, z),
        case(F.triplet_margin_with_distance_loss, x, y, z, swap=True),
        *(case(F.ctc_loss, *inputs, zero_infinity=True) for inputs in _transcripts(new, min(n, 5), c)),
    ]


def _transcripts(new, n, c):
    scores = new.normal(8, n, c).log_softmax(2)
    targets, frames, lengths = new.integers(1, c, n, 4), new.integers(3, 9, n), new.integers(0, 5, n)
    yield scores, targets, frames, lengths
    yield scores, targets[torch.arange(4) < lengths[:, None]], frames, lengths


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@sweep
def test_every_loss_of_torch_nn(seeds, dtype):
    check_calls([case for seed in seeds for case in cases(seed)], dtype)


def test_losses_of_extreme_or_no_values():
    x, far = torch.tensor([0.0, 1, 0, 1], requires_grad=True), torch.tensor([-200.0, 200, 30, -30], requires_grad=True)
    y, hidden = torch.tensor([0.0, 1, 1, 0]), torch.full((2, 3), -torch.inf, requires_grad=True)
    nothing = torch.ones(0, 3, requires_grad=True)
    extremes = [
        ("bce", partial(F.binary_cross_entropy, reduction="none"), (x, y)),
        ("logits", partial(F.binary_cross_entropy_with_logits, reduction="none"), (far, 1 - y)),
        ("all ignored", F.nll_loss, (hidden, torch.tensor([-100, -100]))),
        ("all ignored, summed", partial(F.nll_loss, reduction="sum"), (hidden, torch.tensor([-100, -100]))),
        ("no targets", F.nll_loss, (nothing, torch.ones(0, dtype=torch.int64))),
        ("no values", F.mse_loss, (nothing, nothing)),
    ]
    check_calls(extremes, torch.float32)


def test_a_float16_mean_of_more_targets_than_float16_can_count():
    x = torch.full((70_000, 1), -2.0, dtype=torch.float16, requires_grad=True)
    with portable():
        loss = F.nll_loss(x, torch.zeros(70_000, dtype=torch.int64))
        loss.backward(torch.tensor(35_008.0).half())
    assert (loss.item(), x.grad.unique().item()) == (2, -0.5)


def test_bad_arguments_get_pytorchs_errors():
    x, good = torch.full((2, 3), 0.5), torch.tensor([0, 1])

    def after_a_good_call(function, first, second):
        return lambda: (function(x, first), function(x, second))

    check_errors(
        [
            lambda: F.nll_loss(x, torch.tensor([0, 3])),
            lambda: F.nll_loss(x, torch.tensor([0, -1])),
            lambda: F.nll_loss(x, good.int()),
            lambda: F.nll_loss(x, good, torch.ones(2)),
            lambda: F.nll_loss(x, good[:, None]),
            lambda: F.nll_loss(x[..., None, None], torch.tensor([0, 3])[:, None, None]),
            lambda: F.smooth_l1_loss(x, x, beta=-1.0),
            lambda: F.huber_loss(x, x, delta=0.0),
            lambda: F.binary_cross_entropy_with_logits(x, x, torch.ones(2)),
            after_a_good_call(F.binary_cross_entropy, x, x * 3),
            after_a_good_call(F.multi_margin_loss, good, good + 2),
            after_a_good_call(F.multilabel_margin_loss, x.long(), x.long() + 3),
            lambda: F.ctc_loss(x[:, None], good[None], [3], [2]),
        ]
    )
