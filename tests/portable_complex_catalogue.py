"""Runs the complex samples of PyTorch's catalogue in portable mode, and prints what became of each op as JSON.

It takes the names of ops, and `--complex128`.
"""

import hashlib
import json
import sys
import warnings

import numpy as np
import torch
from portable_catalogue import CONTIGUOUS_ONLY, OF_MEMORY, error_of
from portable_reference import same, scrambled
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import samebits

DTYPE = torch.complex128 if "--complex128" in sys.argv else torch.complex64
SAMPLES = 10


def outcome(op, sample, change):
    """The tensors that a sample gives, and then their gradients, with `change` made to each inexact input."""

    def changed(x):
        is_ours = torch.is_tensor(x) and (x.is_complex() or x.is_floating_point()) and x.layout is torch.strided
        return change(x.detach()).requires_grad_(x.requires_grad) if is_ours else x

    inputs = _pytree.tree_map(changed, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(0)
    results = _pytree.tree_leaves(op(inputs[0], *inputs[1], **inputs[2]))
    results = [x for x in results if torch.is_tensor(x) and x.layout is torch.strided]
    leaves = [x for x in _pytree.tree_leaves(inputs) if torch.is_tensor(x) and x.requires_grad]
    if tracked := [y for y in results if y.requires_grad]:
        counts = [(torch.arange(y.numel()) * 5 % 7 + 1).view(y.shape) for y in tracked]
        grads = [(n + 1j * (n % 3) if y.is_complex() else n).to(y.dtype) for n, y in zip(counts, tracked, strict=True)]
        results += [x for x in torch.autograd.grad(tracked, leaves, grads, allow_unused=True) if x is not None]
    results = [x.detach().to_dense().clone() for x in results]
    return [torch.view_as_real(x) if x.is_complex() else x for x in results]


def widened(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64, copy=True)


def faults_in(op, samples, rng):
    def run(change):
        return [x for sample in samples for x in outcome(op, sample, change)]

    restride = torch.clone if op.name in CONTIGUOUS_ONLY else lambda x: scrambled(rng, x)
    with samebits.deterministic(portable=True):
        ours = run(torch.clone)
        layouts = {"strides": restride, "conjugates": lambda x: restride(x.conj().resolve_conj()).conj()}
        faults = [name for name, change in layouts.items() if not all(map(same, ours, run(change)))]
    if op.op.__name__ != "<lambda>" or "wrapper_set_seed" not in op.op.__code__.co_names:
        for mine, theirs, true in zip(ours, run(torch.clone), run(widened), strict=True):
            if (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype):
                faults.append("type")
            elif error_of(mine, true) > max(8 * error_of(theirs, true), 2e-6 if DTYPE is torch.complex64 else 2e-14):
                faults.append("accuracy")
    values = (x.double().nan_to_num(7, np.inf, -np.inf).numpy().tobytes() for x in ours)
    return sorted(set(faults)), hashlib.sha256(b"".join(values)).hexdigest()[:16]


def samples_of(op):
    with samebits.deterministic(portable=True, on_nondeterministic="warn"):
        needs_grad = op.supports_autograd and DTYPE in op.supported_backward_dtypes("cpu")
        samples = list(op.sample_inputs("cpu", DTYPE, requires_grad=needs_grad))
    sizes = ([x.numel() for x in _pytree.tree_leaves((s.input, s.args)) if torch.is_tensor(x)] for s in samples)
    small = [sample for sample, counts in zip(samples, sizes, strict=True) if sum(counts) < 20_000]
    return small[:: -(-len(small) // SAMPLES) or 1]


def main():
    warnings.simplefilter("ignore")
    found, rng = {}, np.random.default_rng(0)
    wanted = [word for word in sys.argv[1:] if not word.startswith("--")]
    for op in op_db:
        if (
            DTYPE not in op.supported_dtypes("cpu")
            or op.name.startswith(OF_MEMORY)
            or (wanted and op.name not in wanted)
        ):
            continue
        try:
            found[op.full_name] = faults_in(op, samples_of(op), rng)
        except samebits.NondeterministicError as error:
            found[op.full_name] = ["refused"], str(error).split()[0]
        except Exception as error:
            found[op.full_name] = ["failed"], f"{type(error).__name__}: {error}"[:300]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
