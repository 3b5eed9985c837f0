"""The ops that PyTorch refuses on CUDA run under `enable_determinism`, repeat, and agree with the CPU."""

import math

import pytest
import torch
import torch.nn.functional as F
from refused_ops import CASES, as_bytes, case, copied, kernel_calls, nll_loss, noise, run_fallback

import samebits

REPEATS = 100
each_case = pytest.mark.parametrize("call", CASES.values(), ids=CASES)

# Large enough that PyTorch's own atomic additions collide.
CROWDED = {
    "grid_sample": case(F.grid_sample, (2, 8, 6, 6), (2, 128, 128, 2), mode="bicubic", align_corners=False),
    "grid_sample through cuDNN": case(F.grid_sample, (2, 8, 6, 6), (2, 128, 128, 2), align_corners=True),
    "adaptive_max_pool3d": case(F.adaptive_max_pool3d, (2, 8, 5, 5, 5), output_size=32),
    "bicubic": case(F.interpolate, (4, 8, 8, 8), size=128, mode="bicubic"),
    "nll_loss": case(nll_loss, (4, 5, 128, 128), weighted=True),
}


def repeated(call, device):
    """The first outcome, once every repeat has matched it. Nothing waits for the device until the end."""
    samebits.enable_determinism()
    inputs = call.inputs(device)
    first = call.outcome(inputs)
    again = zip(*(call.outcome(inputs) for _ in range(REPEATS - 1)), strict=True)
    for expected, others in zip(first, again, strict=True):
        assert as_bytes(torch.stack(others)) == as_bytes(torch.stack([expected] * len(others)))
    return first


@each_case
def test_a_refused_op_repeats_and_is_close_to_the_cpu(call, device):
    expected = call("cpu")
    torch.testing.assert_close(copied(repeated(call, device)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("call", CROWDED.values(), ids=CROWDED)
def test_many_contributions_to_one_element_repeat(call, device):
    expected = call("cpu")
    torch.testing.assert_close(copied(repeated(call, device)[:2]), expected[:2], rtol=1e-3, atol=1e-2)


@each_case
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str)
def test_a_fallback_gives_the_bytes_that_it_gives_on_the_cpu(call, dtype, device):
    calls = kernel_calls(lambda: call("cpu"))
    samebits.enable_determinism()
    for kernel, args, kwargs in calls:
        args = [x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x for x in args]
        for spoiled in (False, True):
            if spoiled and kernel != "histc":
                args[0] = args[0].contiguous().clone()
                args[0].view(-1)[1:4] = torch.tensor([math.inf, -math.inf, math.nan])
            on_device = run_fallback(kernel, *copied(args, device), **kwargs)
            assert as_bytes(on_device) == as_bytes(run_fallback(kernel, *copied(args), **kwargs))
    assert calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_nearest_credits_the_pixel_that_the_forward_kernel_read(dtype, device):
    # Halving an image puts every position between two pixels.
    x = torch.arange(30 * 46, dtype=dtype, device=device).view(1, 1, 30, 46).requires_grad_()
    grid = F.affine_grid(torch.eye(2, 3, dtype=dtype)[None], [1, 1, 15, 23], align_corners=False).to(device)
    samebits.enable_determinism()
    read = F.grid_sample(x, grid, "nearest", align_corners=False)
    (grad,) = torch.autograd.grad(read.sum(), x)
    assert grad.flatten().nonzero().flatten().tolist() == sorted(read.flatten().tolist())


def test_the_advice_for_ctc_works(device):
    x = noise((20, 4, 6)).float().to(device).requires_grad_()
    targets, lengths = torch.arange(12) % 5 + 1, (torch.full((4,), 20), torch.full((4,), 3))

    def gradient(log_probs, *integers):
        return torch.autograd.grad(F.ctc_loss(log_probs, *integers), x)[0]

    samebits.enable_determinism()
    with pytest.raises(samebits.NondeterministicError, match=r"The gradient of ctc_loss .* log_probs\.cpu\(\)"):
        gradient(x.log_softmax(2), targets.to(device), *lengths)
    on_cpu = gradient(x.log_softmax(2).cpu(), targets, *lengths)
    on_cudnn = gradient(x.log_softmax(2), *(numbers.int() for numbers in (targets, *lengths)))
    torch.testing.assert_close(on_cudnn, on_cpu, rtol=1e-4, atol=1e-4)
