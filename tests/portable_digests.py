"""Compares this machine's portable results with the stored ones. It needs no pytest, so that it runs under emulation.

Its arguments are the parts to compare: `formulas`, `ops`, or a number of steps for the zoo. `--write` stores them,
which is right only for a new entry: the bits of a released one are promised for good.
"""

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
from torch import nn

import samebits
from samebits.frameworks.torch.overrides.portable import core
from samebits.kernels.portable import VERSION
from samebits.kernels.portable.formulas import FORMULAS

DATA = Path(__file__).parent / "data"
STORED = DATA / f"portable-{VERSION}/digests.json"
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-45, -1e-40, 3e38, 1.0, -1.0, 0.5, 2.0]


def digest(tensors):
    hasher = xxhash.xxh3_64()
    for x in tensors:
        values = x.detach().double().numpy()
        hasher.update(np.where(np.isnan(values), np.nan, values).tobytes())
    return hasher.hexdigest()


def of_formulas():
    def column(number):
        """Special values in every pairing, then ordinary ones, then floats of any size."""
        special = torch.tensor([SPECIAL[(i // 12 ** (number % 2) + number // 2) % 12] for i in range(144)])
        ordinary = core.map("multiply_add", torch.float32, core.uniform((400,), 1, number), 8, -4)
        bits = torch.randint(-(2**31), 2**31, (400,), generator=torch.Generator().manual_seed(number))
        wild = bits.int().view(torch.float32)
        return torch.cat([special, ordinary, core.uniform((100,), 2, number), wild])

    columns = [column(number) for number in range(16)]
    for name, formula in sorted(FORMULAS.items()):
        outs = [torch.empty(columns[0].shape) for _ in formula.outputs]
        core.map(name, outs if len(outs) > 1 else outs[0], *columns[: formula.inputs])
        yield name, digest(outs)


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


def of_ops():
    for name, op in OPS.items():
        results = []
        for dtype in (torch.float32, torch.bfloat16, torch.float16):
            torch.manual_seed(0)
            x = torch.randn(3, 8, 9, 11, dtype=dtype, requires_grad=True)
            results.append(y := op(x))
            if y.requires_grad:
                results += torch.autograd.grad(y, x, torch.randn(y.shape, dtype=y.dtype))
        yield name, digest(results)


def of_zoo(steps):
    zoo = runpy.run_path(str(DATA / "models/zoo.py"))
    for name, model in zoo["MODELS"].items():
        torch.manual_seed(0)
        yield name, digest(zoo["after"](steps, model(1, "cpu")).state_dict().values())


def digests_of(part):
    with samebits.deterministic(portable=True):
        return dict(of_formulas() if part == "formulas" else of_ops() if part == "ops" else of_zoo(int(part)))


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
