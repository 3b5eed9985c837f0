"""Attention's gradient repeats however PyTorch's switch came to only warn. CPU kernels stand in for CUDA's."""

import dataclasses
import threading

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import samebits
from samebits.frameworks.torch.overrides import alerts, refusals

X = torch.ones(1)
# The required arguments. None is an undefined tensor, as autograd passes for sequences of one length.
CALLS = {
    "_flash_attention_backward": (*[X] * 6, None, None, 1, 1, 0.0, False, X, X),
    "_scaled_dot_product_flash_attention_backward": (*[X] * 6, None, None, 1, 1, 0.0, False, X, X),
    "_efficient_attention_backward": (*[X] * 4, None, X, None, None, 1, 1, X, 0.0, X, X, 0, False),
    "_scaled_dot_product_efficient_attention_backward": (*[X] * 4, None, *[X] * 4, 0.0, [True] * 4),
}


def races(op="_efficient_attention_backward", **kwargs):
    return bool(getattr(torch.ops.aten, op)(*CALLS[op], **kwargs)[0])


@pytest.fixture(autouse=True)
def like_cuda(monkeypatch):
    def kernel(op):
        def run(*args, num_splits_key=1, **kwargs):
            only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
            if num_splits_key > 1 and not only_warns:
                raise RuntimeError("Using `num_splits_key > 1` makes the algorithm non-deterministic, and so on")
            return torch.tensor(only_warns), X, X, *[None] * ("efficient" in op)

        return run

    watched = [dataclasses.replace(alert, keys=("CPU",)) for alert in alerts.ALERTS if "attention" in alert.op]
    monkeypatch.setattr(alerts, "ALERTS", watched)
    with torch.library._scoped_library("aten", "IMPL") as library:
        for op in CALLS:
            library.impl(op, kernel(op), "CPU")
        yield
        samebits.disable_determinism()


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("who_asks", ["samebits", "the script"])
def test_asking_for_warnings_does_not_pick_the_racy_kernel(op, who_asks):
    samebits.enable_determinism(on_nondeterministic="warn" if who_asks == "samebits" else "error")
    if who_asks == "the script":
        torch.set_deterministic_debug_mode("warn")
    assert not races(op)
    # So an op that we do not know still warns and runs.
    assert torch.is_deterministic_algorithms_warn_only_enabled()


def test_nor_does_an_op_that_another_thread_lets_through():
    def allowed_kernel():
        other.start()
        other.join(0.2)
        return X

    samebits.enable_determinism()
    seen = []
    other = threading.Thread(target=lambda: seen.append(races()))
    refusals.despite_refusal(allowed_kernel)
    other.join()
    assert seen == [False]


@pytest.mark.filterwarnings("error")
def test_a_call_that_cannot_repeat_is_refused_or_warned_of():
    with samebits.deterministic(), pytest.raises(samebits.NondeterministicError, match="num_splits_key"):
        races(num_splits_key=2)
    with samebits.deterministic(on_nondeterministic="warn"), pytest.warns(UserWarning, match="num_splits_key"):
        assert races(num_splits_key=2)
    with samebits.deterministic(allow=["scaled_dot_product_attention"]):
        assert races(num_splits_key=2)


def test_cudnn_is_passed_over_unless_it_is_the_only_choice():
    with samebits.deterministic(on_nondeterministic="warn"):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION), samebits.deterministic(on_nondeterministic="warn"):
        assert torch.backends.cuda.cudnn_sdp_enabled()
