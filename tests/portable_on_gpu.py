"""Holds portable mode on a GPU against the CPU, and prints a line for each case. Without a GPU, one is simulated.

    portable_on_gpu.py models STEPS [NAME...]    the zoo, against the stored digests or else the CPU's
    portable_on_gpu.py ops [NAME...]             the stored digests of ops
    portable_on_gpu.py choices [NAME...]         what PyTorch does in another way on a GPU
    portable_on_gpu.py catalogue [NAME...]       PyTorch's own catalogue of ops, forward and backward; takes --bfloat16

With SAMEBITS_KERNELS=triton, the CPU's own tensors take the kernels, and only stored digests can be compared.
"""

import contextlib
import json
import os
import sys
import traceback
import warnings
from functools import partial

import torch

if "catalogue" in sys.argv:
    # It asks about the GPU as it is imported.
    import torch.testing._internal.common_methods_invocations

DEVICE = "cpu" if os.environ.get("SAMEBITS_KERNELS") == "triton" else "cuda"
# pytest imports this file too, and its process must not get the simulation.
if IS_SIMULATED := __name__ == "__main__" and DEVICE == "cuda" and not torch.cuda.is_available():
    import simulated_gpu

    simulated_gpu.install()

import portable_digests as stored  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import samebits  # noqa: E402

DIGESTS = json.loads(stored.STORED.read_text())


def trained(optimizer, x, **options):
    weights = [nn.Parameter(row.detach().clone()) for row in x[0, :2]]
    step = optimizer(weights, 0.1, **options)
    for _ in range(2):
        for weight in weights:
            weight.grad = weight.detach().sin()
        nn.utils.clip_grad_norm_(weights, 1)
        step.step()
    return torch.stack(weights).detach()


def averaged(x):
    model = nn.Linear(11, 3)
    average = torch.optim.swa_utils.AveragedModel(model)
    for _ in range(3):
        model.weight.data += x[0, 0, :3].detach()
        average.update_parameters(model)
    return average.module.weight.detach()


def scaled(x):
    scaler, model = torch.amp.GradScaler(x.device.type, growth_interval=1), nn.Linear(11, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for factor in (1, torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale(model(x.detach()).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    return model.weight.detach() * scaler.get_scale()


def under_autocast(x):
    convolution, norm, rnn = nn.Conv2d(8, 8, 3, padding="same"), nn.LayerNorm(11), nn.GRU(11, 11)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = convolution(convolution(x[:1]))
        y = torch.cat([norm(y.softmax(-1).exp()), F.pad(y, (1, -1, 0, 0), "reflect")])
        loss = F.mse_loss(rnn(y[0])[0].sum(0), y[1].cumsum(0)[-1] ** 2)
    return torch.autograd.grad(loss, convolution.weight)[0]


def packed(x):
    series = nn.utils.rnn.pack_padded_sequence(x[0], torch.tensor([8, 5, 5, 4, 3, 2, 1, 1, 1], device="cpu"))
    return nn.LSTM(11, 4)(series)[0].data


def cell_by_cell(x):
    cell, states = nn.GRUCell(11, 11), [None]
    for row in x[0, :3]:
        states.append(cell(row, states[-1]))
    return torch.autograd.grad((torch.stack(states[1:]) * x[0, :3]).sum(), cell.weight_ih)[0]


def with_a_penalty(layer, x):
    loss = layer(x[0, :3])[0].square().sum() + layer.weight_hh_l0.square().sum()
    return torch.autograd.grad(loss, layer.weight_hh_l0)[0]


def with_generator(x):
    generator = torch.Generator(x.device).manual_seed(5)
    first = torch.rand(3, generator=generator) + torch.randperm(700, generator=generator)[:3]
    state = generator.get_state()
    second = torch.randint(9, (3,), generator=generator) + torch.randn(3, generator=generator)
    generator.set_state(state)
    return torch.stack([first, second, nn.init.trunc_normal_(torch.empty(3), generator=generator)])


# Each takes a float32 batch, as the stored ops do.
CHOICES = {
    "rms norm": lambda x: nn.RMSNorm(11)(x),
    "batch norm": lambda x: nn.BatchNorm2d(8)(x),
    "resizing": lambda x: F.interpolate(x[:1, :2], scale_factor=1.5, mode="bilinear"),
    "replication": lambda x: F.pad(x, (2, 1, 1, 2), "replicate"),
    "max pooling": lambda x: F.max_pool3d(x.round(), 2, 1).sum() + F.max_pool2d(x.round().mT, 3, 1),
    "softmax to float": lambda x: x.half().softmax(-1, dtype=torch.float32) + x.half().log_softmax(1, torch.float32),
    "division by a number": lambda x: x / 3 + x / torch.tensor(7.0, device="cpu"),
    "extremes": lambda x: -x.round().max().abs(),
    "sorting": lambda x: (x.round() / x.round().flip(0)).sort(1).indices[:, :3] + x.topk(3, 1).values + x.median(),
    "packed series": packed,
    "cell whose state is used twice": cell_by_cell,
    "RNN with a penalty": lambda x: with_a_penalty(nn.RNN(11, 5), x),
    "projected LSTM with a penalty": lambda x: with_a_penalty(nn.LSTM(11, 5, proj_size=3), x),
    "NaN and itself": lambda x: torch.tensor(float(torch.equal(y := x / 0 * 0, y))),
    "checkpointed dropout": lambda x: checkpoint(lambda y: F.dropout(y).square(), x, use_reentrant=False),
    "generator": with_generator,
    "autocast": under_autocast,
    "averaged model": averaged,
    "gradient scaling": scaled,
    "default Adagrad": partial(trained, torch.optim.Adagrad),
    "default NAdam": partial(trained, torch.optim.NAdam),
    "foreach SGD": partial(trained, torch.optim.SGD, foreach=True, momentum=0.9),
    "fused AdamW": partial(trained, torch.optim.AdamW, fused=True),
}


def of_op(device, *case):
    with torch.device(device):
        return stored.of_op(*case)


def of_samples(op, samples, device):
    from portable_catalogue import outcome

    def moved(x):
        return x.detach().to(device).requires_grad_(x.requires_grad)

    results = []
    for sample in samples:
        sample = sample.transform(lambda x: moved(x) if torch.is_tensor(x) else x)
        sample.kwargs |= {"device": device} if "device" in sample.kwargs else {}
        results += outcome(op, sample, lambda x: x)
    return stored.digest(results)


def catalogue():
    from portable_catalogue import DTYPE, OF_MEMORY, op_db, samples_of

    def samples(op):
        return samples_of(op)[1::5] or samples_of(op)

    for op in op_db:
        # `tensor_split` wants its indices on the CPU. The simulated GPU has no sparse tensors.
        is_left_out = op.name.startswith((*OF_MEMORY, "tensor_split")) or (IS_SIMULATED and "sparse" in op.name)
        if DTYPE in op.supported_dtypes("cpu") and not is_left_out:
            yield op.full_name, None, lambda device, op=op: of_samples(op, samples(op), device)


def cases(part, words):
    """Each name, its stored digest if it has one, and a function from a device to the digest there."""
    if part == "models":
        steps = words.pop(0)
        return [(x, DIGESTS.get(steps, {}).get(x), partial(stored.of_model, x, int(steps))) for x in stored.models()]
    if part == "ops":
        each = ((x, case) for x, case in stored.op_cases() if not (IS_SIMULATED and "sparse" in x))
        return [(x, DIGESTS["ops"][x], lambda device, case=case: of_op(device, *case)) for x, case in each]
    if part == "choices":
        return [(x, None, lambda device, op=op: of_op(device, op, torch.float32)) for x, op in CHOICES.items()]
    return catalogue()


def main(part, *words):
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "samebits")
    words = [word for word in words if not word.startswith("--")]
    record, faults = samebits.enable_determinism(portable=True), 0
    for name, expected, digest_on in cases(part, words):
        if words and name not in words:
            continue
        record.ran_on_cpu.clear()
        try:
            with contextlib.suppress(samebits.NondeterministicError):
                expected = expected or digest_on("cpu")
            verdict = (
                "refused on the CPU" if not expected else "same" if digest_on(DEVICE) == expected else "OTHER BITS"
            )
        except Exception:
            verdict = f"FAILED {traceback.format_exc(limit=-3)}"
        faults += verdict[0].isupper()
        on_cpu = sorted({text.split()[0] for text in record.ran_on_cpu})
        print(f"{name}: {verdict}{'; on the CPU: ' * bool(on_cpu)}{', '.join(on_cpu)}", flush=True)
    if IS_SIMULATED:
        print("CUDA kernels:", *sorted(simulated_gpu.reached))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
