"""Compares this machine's portable results with the stored ones. It needs no pytest, so that it runs under emulation.

Its arguments are the parts to compare: `formulas`, `ops`, or a number of steps for the models. `--write` stores them,
which is right only for a new entry: the bits of a released one are promised for good.
"""

import functools
import itertools
import json
import math
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from torch import distributions, nn

import samebits
from samebits.frameworks.torch.overrides.portable import core
from samebits.kernels.portable import VERSION
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS

DATA = Path(__file__).parent / "data"
STORED = DATA / f"portable-{VERSION}/digests.json"
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-45, -1e-40, 3e38, 1.0, -1.0, 0.5, 2.0]


def digest(tensors):
    hasher = xxhash.xxh3_64()
    for x in tensors:
        values = (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).detach().cpu().double().numpy()
        hasher.update(np.where(np.isnan(values), np.nan, values).tobytes())
    return hasher.hexdigest()


@functools.cache
def formula_inputs(in_doubles):
    def column(number):
        """Special values in every pairing, then ordinary ones, then floats of any size."""
        special = torch.tensor([SPECIAL[(i // 12 ** (number % 2) + number // 2) % 12] for i in range(144)])
        ordinary = core.map("multiply_add", torch.float32, core.uniform((400,), 1, number), 8, -4)
        bits = torch.randint(-(2**31), 2**31, (400,), generator=torch.Generator().manual_seed(number))
        wild = bits.int().view(torch.float32)
        return torch.cat([special, ordinary, core.uniform((100,), 2, number), wild])

    columns = [column(number) for number in range(19)]
    if not in_doubles:
        return columns
    # The thirds use every digit, and the cubes reach far beyond float32's range.
    with samebits.deterministic(portable=True):
        doubles = map(torch.Tensor.double, columns)
        return [torch.cat([x[:144], x[144:544:4] / 3, x[544:644] / 3, x[644::4] ** 3]) for x in doubles]


def of_formulas():
    for formulas, suffix in ((FORMULAS, ""), (DOUBLE_FORMULAS, " in float64")):
        inputs = formula_inputs(bool(suffix))
        for name, formula in sorted(formulas.items()):
            outs = [torch.empty_like(inputs[0]) for _ in formula.outputs]
            core.map(name, outs if len(outs) > 1 else outs[0], *inputs[: formula.inputs])
            yield name + suffix, digest(outs)


def _layer(kind, *arguments, **options):
    return lambda x: kind(*arguments, **options).to(x.dtype)(x)


def _target(x, classes):
    return torch.randint(classes, (len(x), *x.shape[2:]))


# Each takes a batch of shape (3, 8, 9, 11). They reach our composed ops, and those of PyTorch's that count as safe.
OPS = {
    "products": lambda x: torch.baddbmm(x[0, :, :, :9], x[1], x[2].mT, beta=0.3, alpha=1.7) @ x[0, 0, :, 0],
    "a long product": lambda x: x.flatten().repeat(8)[None] @ x.flatten().repeat(8)[:, None] / 1024,
    "conv1d": lambda x: _layer(nn.Conv1d, 9, 6, 3, 2, 1, groups=3)(x[0]),
    "conv3d": lambda x: _layer(nn.Conv3d, 1, 2, 2, dilation=2)(x[:, None]),
    "depthwise": _layer(nn.Conv2d, 8, 8, 3, padding=1, groups=8, padding_mode="replicate"),
    "transposed": _layer(nn.ConvTranspose2d, 8, 4, 3, 2, 1, 1, groups=2),
    "instance norm": _layer(nn.InstanceNorm2d, 8, affine=True),
    "local response norm": lambda x: F.local_response_norm(x.float(), 3),
    "rms norm": _layer(nn.RMSNorm, 11),
    "gru": lambda x: _layer(nn.GRU, 11, 5, bidirectional=True)(x[0])[0],
    "rnn": lambda x: _layer(nn.RNN, 11, 5)(x[0])[0],
    "lstm cell": lambda x: _layer(nn.LSTMCell, 11, 5)(x[0, 0])[1],
    "attention": lambda x: F.scaled_dot_product_attention(x, x.flip(0), x.flip(1), x[0, 0, :, :9] > 0, 0.2),
    "max pool": lambda x: F.max_pool2d(x.round(), 3, 2, 1) + F.adaptive_max_pool2d(x.round(), (5, 6)),
    "average pool": lambda x: F.avg_pool2d(x, 3, 2, 1) + F.adaptive_avg_pool2d(x, (5, 6)),
    "resizing": lambda x: sum(F.interpolate(x, (13, 7), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
    "grid sample": lambda x: F.grid_sample(x.float(), x[:, :, :, :2].float().tanh(), align_corners=False),
    "fold": lambda x: F.fold(F.unfold(x, 3), (9, 11), 3),
    "moments": lambda x: x.var((0, 2)) + x.std() + x.mean(0)[:, 0] + x.norm(3) + x.logsumexp((0, 2)),
    "scans": lambda x: x.cumsum(1) + x.cumprod(0) + x.cummax(2).values + x.logcumsumexp(3),
    "extremes": lambda x: x.round().amax(0) * x.round().min(0).values * x.round().relu()[0] + x.round().argmax(0),
    "ordering": lambda x: x.round().sort(1).indices[:, :3] + x.round().topk(3, 1).indices + x.median(),
    "cross entropy": lambda x: F.cross_entropy(x, _target(x, 8), x[0, :, 0, 0].detach().abs(), label_smoothing=0.1),
    "losses": lambda x: F.mse_loss(x[0], x[1]) + F.huber_loss(x[0], x[1]) + F.l1_loss(x[0], x[1]),
    "embedding": lambda x: F.embedding(_target(x, 9), x[0, 0]),
    "scatter": lambda x: x.gather(1, _target(x, 8)[:, None]) + x.index_add(0, torch.tensor([0, 0, 2]), x),
    "dropout": lambda x: F.dropout(x, 0.3) + F.dropout2d(x, 0.3) + F.alpha_dropout(x, 0.3, True),
    "draws": lambda x: torch.multinomial(x[0, 0].abs(), 3) + torch.randperm(3) + x.new_empty(3).exponential_(),
    "ranges": lambda x: torch.linspace(-1, 2, 37, dtype=x.dtype) + torch.arange(0.1, 3.75, 0.1, dtype=x.dtype),
    "casts": lambda x: (x.double() / 3).to(x.dtype) + (x * 9).long() + x.half() + x.bfloat16(),
    "numbers": lambda x: (x * 0.1 + 0.3) / 7 - torch.full_like(x, 0.1) + x.clamp(-0.3, 0.7) + 2**x + x**3,
    "orthogonal": lambda x: nn.init.orthogonal_(torch.empty(9, 11)) * x,
    "initializers": lambda x: nn.init.trunc_normal_(torch.empty(9, 11)) * nn.init.xavier_normal_(torch.empty(9, 11)),
}


def _square(x):
    return x[0, :, :, :9] + 3 * torch.eye(9, dtype=x.dtype)


def _positive(x):
    return _square(x) @ _square(x).mT + torch.eye(9, dtype=x.dtype)


def _draw(kind, *parameters):
    each = kind(*parameters)
    sample = each.rsample() if each.has_rsample else each.sample()
    return sample.sum() + each.log_prob(sample).sum()


# These have no 16-bit forms.
WIDE_OPS = {
    "solves": lambda x: torch.linalg.solve(_square(x), x[1]) @ x[2].mT + _square(x).inverse(),
    "determinants": lambda x: _square(x).det() + _square(x).slogdet()[1],
    "cholesky": lambda x: torch.cholesky_solve(x[1], torch.linalg.cholesky(_positive(x))),
    "qr": lambda x: torch.cat(torch.linalg.qr(x), -1),
    "spectra": lambda x: torch.linalg.svd(x[0], full_matrices=False).U + torch.linalg.eigh(_positive(x))[1],
    "matrix functions": lambda x: torch.matrix_exp(_square(x) / 4) + torch.linalg.pinv(_square(x)),
    "fourier": lambda x: torch.fft.irfft2(torch.fft.rfft2(x) ** 2) + torch.fft.fft(x.flatten(), 2377).abs().mean(),
    "stft": lambda x: torch.stft(x.flatten(1), 64, window=torch.kaiser_window(64).to(x), return_complex=True).angle(),
    "complex numbers": lambda x: (z := torch.polar(x[0].abs(), x[1])).exp() @ (z.sqrt() / (z + 2j)).mH,
    "special functions": lambda x: torch.special.i1e(x) + torch.special.log_ndtr(x) + x.abs().polygamma(2),
    "incomplete gamma": lambda x: torch.igamma(x[0].detach().abs(), x[1].abs()),
    "gamma draws": lambda x: _draw(distributions.Gamma, x[0].exp(), 2) + _draw(distributions.Dirichlet, x[1].exp()),
    "counts": lambda x: _draw(distributions.Binomial, 40, x[0].sigmoid()) + _draw(distributions.Poisson, x[1].exp()),
    "von mises": lambda x: _draw(distributions.VonMises, x[0], x[1].exp()),
    "ctc": lambda x: F.ctc_loss(x[0].log_softmax(2), torch.randint(1, 11, (9, 3)), [8] * 9, [3] * 9),
    "bags": lambda x: F.embedding_bag(_target(x[0], 9), x[0, 0]),
    "sparse product": lambda x: torch.sparse.mm(x[0, 0].relu().to_sparse(), x[0, 1].T),
    "histogram": lambda x: torch.histogram(x[0].detach(), 7, weight=x[1].detach(), density=True)[0],
    "quantile": lambda x: x.quantile(0.3, 3) + torch.cdist(x, x, 1.5).sum(3),
}


def of_op(op, *dtypes):
    results = []
    for dtype in dtypes:
        torch.manual_seed(0)
        x = torch.randn(3, 8, 9, 11, dtype=dtype, requires_grad=True)
        results.append(y := op(x))
        if y.requires_grad:
            results += torch.autograd.grad(y, x, torch.randn(y.shape, dtype=y.dtype))
    return digest(results)


def op_cases():
    """Each name, with the op and the types that its digest is of."""
    for name, op in OPS.items():
        yield name, (op, torch.float32, torch.bfloat16, torch.float16)
        yield f"{name} in float64", (op, torch.float64)
    for name, op in WIDE_OPS.items():
        yield name, (op, torch.float32, torch.float64)


def of_ops():
    return ((name, of_op(*case)) for name, case in op_cases())


@functools.cache
def models():
    return {
        name: x
        for file in ("zoo", "fields")
        for name, x in runpy.run_path(str(DATA / f"models/{file}.py"))["MODELS"].items()
    }


def of_model(name, steps, device="cpu"):
    torch.manual_seed(0)
    return digest(next(itertools.islice(models()[name](1, device), steps - 1, None)).state_dict().values())


def of_models(steps):
    return ((name, of_model(name, steps)) for name in models())


def digests_of(part):
    with samebits.deterministic(portable=True):
        return dict(of_formulas() if part == "formulas" else of_ops() if part == "ops" else of_models(int(part)))


def differences(part):
    found, stored = digests_of(part), json.loads(STORED.read_text())[part]
    return sorted(name for name in found.keys() | stored.keys() if found.get(name) != stored.get(name))


def main(words):
    if threads := os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    if "--write" in words:
        new = {part: digests_of(part) for part in words if part != "--write"}
        STORED.write_text(json.dumps({**json.loads(STORED.read_text()), **new}, indent=1) + "\n")
        return 0
    wrong = []
    for part in words:
        wrong += (names := differences(part))
        print(f"{part}: {'other bits for ' + ', '.join(names) if names else 'the stored bits'}", flush=True)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
