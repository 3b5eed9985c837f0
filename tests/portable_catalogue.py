"""Runs PyTorch's own catalogue of ops in portable mode, forward and backward, and prints what became of each as JSON.

With `--reference`, every call of a kernel is also compared with the slow reference, on hostile values too. With
`--bfloat16` or `--float64`, the ops run in that type.
"""

import itertools
import json
import sys
import warnings

import numpy as np
import portable_reference
import torch
from torch.utils import _pytree

import samebits
from samebits.kernels._native import dense

CHECKS = "--reference" in sys.argv
if CHECKS:
    # Before the ops are imported, since they keep hold of the kernels.
    for name in portable_reference.EXPECTED:
        setattr(dense, name, portable_reference.checked(name, getattr(dense, name)))
    dense.apply_mixed = portable_reference.checked("apply", dense.apply_mixed)

from portable_digests import digest  # noqa: E402
from portable_reference import same, scrambled, values  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402

DTYPE = next((getattr(torch, name) for name in ("bfloat16", "float64") if f"--{name}" in sys.argv), torch.float32)
# The error that is always allowed. In float64, the truth is PyTorch's own result.
SLACK = 2e-6 if DTYPE is torch.float32 else 1e-12
# The samples are so small that two ways of rounding often agree, so each gets several layouts.
SAMPLES, LAYOUTS = 12, 4
# Their results are not set, or are a tensor's memory and not its values.
OF_MEMORY = ("empty", "new_empty", "as_strided", "resize", "view", "_unsafe_view", "jiterator")
# PyTorch's own code for these raises an error for transposed inputs.
CONTIGUOUS_ONLY = "kron", "take_along_dim"
# PyTorch's own float64 results or gradients have only 6 to 12 digits. The tests of the functions use mpmath.
ROUGH_IN_FLOAT64 = (
    *("digamma", "polygamma", "special.polygamma", "special.airy_ai", "special.bessel_"),
    *("logcumsumexp", "nn.functional.hardsigmoid"),
)
# Their `out=` forms return nothing or take other arguments; or PyTorch's own fail for some strides or options.
OTHER_OUT_FORM = (
    *("split_with_sizes_copy", "unbind_copy", "histogramdd", "_batch_norm_with_update"),
    *("matmul", "nn.functional.linear", "fft.ihfft2", "fft.ihfftn"),
)


def outcome(op, sample, change):
    """The tensors that a sample gives, and then their gradients, with `change` made to each floating input."""

    def changed(x):
        is_floating = isinstance(x, torch.Tensor) and x.is_floating_point()
        is_floating = is_floating and (x.layout is torch.strided or change is torch.Tensor.double)
        return change(x.detach()).requires_grad_(x.requires_grad) if is_floating else x

    inputs = _pytree.tree_map(changed, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(0)
    results = op(inputs[0], *inputs[1], **inputs[2])
    # Their vectors' signs are a matter of convention, and these samples say how to take them out.
    is_up_to_signs = op.name in ("svd", "linalg.svd", "linalg.eigh")
    results = _pytree.tree_leaves(sample.output_process_fn_grad(results) if is_up_to_signs else results)
    results = [x for x in results if isinstance(x, torch.Tensor) and x.layout is torch.strided]
    leaves = [x for x in _pytree.tree_leaves(inputs) if isinstance(x, torch.Tensor) and x.requires_grad]
    if tracked := [y for y in results if y.requires_grad and not y.is_complex()]:
        grads = [(torch.arange(y.numel()) * 5 % 7 + 1).view(y.shape).to(y) for y in tracked]
        results += [x for x in torch.autograd.grad(tracked, leaves, grads, allow_unused=True) if x is not None]
    return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.to_dense().clone() for x in results]


def other_forms_agree(op, sample, restride):
    """Whether the `out=` and in-place forms give the bytes of the plain one."""

    def call(function, first=sample.input, **more):
        torch.manual_seed(0)
        # Batch normalization writes its running statistics, which other samples share.
        args = _pytree.tree_map(lambda x: x.clone() if is_dense(x) else x, sample.args)
        return function(first, *args, **sample.kwargs, **more)

    def is_dense(x):
        return torch.is_tensor(x) and x.layout is torch.strided

    def parts(results):
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in _pytree.tree_leaves(results)]

    expected, found = call(op), []
    if not all(map(is_dense, _pytree.tree_leaves(expected))):
        return True
    if op.supports_out and op.name not in OTHER_OUT_FORM:
        out = _pytree.tree_map(lambda x: restride(torch.zeros_like(x)), expected)
        found.append(call(op, out=out if torch.is_tensor(out) else tuple(out)))
    if op.inplace_variant and is_dense(sample.input) and is_dense(expected):
        fits = (expected.shape, expected.dtype) == (sample.input.shape, sample.input.dtype)
        found += [call(op.inplace_variant, restride(sample.input))] if fits else []
    return all(all(map(same, parts(results), parts(expected))) for results in found)


def error_of(found, exact):
    found, exact = (x.detach().double().numpy() for x in (found, exact))
    with np.errstate(all="ignore"):
        gaps = np.where((found == exact) | ((found != found) & (exact != exact)), 0, abs(found - exact))
    return np.nan_to_num(gaps, nan=np.inf).max(initial=0) / max(abs(exact[np.isfinite(exact)]).max(initial=0), 1)


def faults_in(op, samples, rng):
    """What is wrong with an op, and the digest of its results."""
    is_random = op.op.__name__ == "<lambda>" and "wrapper_set_seed" in op.op.__code__.co_names
    restride = torch.clone if op.name in CONTIGUOUS_ONLY else lambda x: scrambled(rng, x)
    with samebits.deterministic(portable=True):
        ours = [outcome(op, sample, torch.clone) for sample in samples]
        strided = [outcome(op, sample, restride) for sample in samples * LAYOUTS]
        with torch.no_grad():
            faults = [] if is_random or all(other_forms_agree(op, x, restride) for x in samples) else ["forms"]
        for sample in samples * CHECKS:
            try:
                outcome(op, sample, lambda x: restride(values(rng, x.shape).to(x.dtype)))
            except (RuntimeError, ValueError):
                continue
    ours, strided = (list(itertools.chain(*results)) for results in (ours, strided))
    faults += [] if all(map(same, ours * LAYOUTS, strided)) else ["strides"]
    has_truth = DTYPE is torch.float32 or (DTYPE is torch.float64 and not op.name.startswith(ROUGH_IN_FLOAT64))
    if has_truth and not is_random:
        stock, exact = ([x for s in samples for x in outcome(op, s, how)] for how in (torch.clone, torch.Tensor.double))
        for mine, theirs, true in zip(ours, stock, exact, strict=True):
            if (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype):
                faults.append("type")
            elif true.shape == mine.shape and error_of(mine, true) > max(8 * error_of(theirs, true), SLACK):
                faults.append("accuracy")
    return sorted(set(faults)), digest(ours)


def samples_of(op):
    """In portable mode, so that they too are the same everywhere."""
    with samebits.deterministic(portable=True, on_nondeterministic="warn"):
        needs_grad = op.supports_autograd and DTYPE in op.supported_backward_dtypes("cpu")
        samples = list(op.sample_inputs("cpu", DTYPE, requires_grad=needs_grad))
    sizes = ([x.numel() for x in _pytree.tree_leaves((s.input, s.args)) if torch.is_tensor(x)] for s in samples)
    small = [sample for sample, counts in zip(samples, sizes, strict=True) if sum(counts) < 20_000]
    return small[:: -(-len(small) // SAMPLES) or 1]


def main():
    warnings.simplefilter("ignore")
    found = {}
    wanted = [word for word in sys.argv[1:] if not word.startswith("--")]
    for op in op_db:
        if DTYPE not in op.supported_dtypes("cpu") or op.name.startswith(OF_MEMORY):
            continue
        if wanted and op.name not in wanted:
            continue
        try:
            found[op.full_name] = faults_in(op, samples_of(op), np.random.default_rng(0))
        except samebits.NondeterministicError as error:
            found[op.full_name] = ["refused"], str(error).split()[0]
        except Exception as error:
            found[op.full_name] = ["failed"], f"{type(error).__name__}: {error}"[:300]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
