"""A trace whose hashes come from the device is the CPU's trace."""

import threading

import pytest
import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack, _pop_mode, _push_mode

import samebits
from samebits.frameworks.torch.tracing import device_hashes, tensor_hashes
from samebits.testing import assert_deterministic
from samebits.trace import later

# Only exact sums and single IEEE operations, which every device does alike.
SCRIPT = """
    import sys
    import torch
    import samebits

    device, fault = sys.argv[1:]
    ids = (torch.arange(20_000) * 7 % 5).to(device)
    table = torch.linspace(0.1, 1, 10).view(5, 2).to(device).requires_grad_()
    optimizer = torch.optim.SGD([table], lr=2**-14, foreach=False)
    for step in range(2):
        rows = table.index_select(0, ids)
        rows.backward(rows.detach() * (0.3 if fault == "other" and step else 0.1))  # here
        if fault == "overflow":
            table.grad /= 0
        optimizer.step()
    samebits.watch("table", table)
"""


@pytest.fixture
def hashed_there(target, monkeypatch):
    monkeypatch.setattr(tensor_hashes, "_IS_TRITON_FORCED", target == "cpu")
    return target


def test_diff_compares_a_device_with_the_cpu(target, project):
    line = project.write(SCRIPT)

    def record(name, device, fault, kernels="triton" if target == "cpu" else "auto"):
        project.environment["SAMEBITS_KERNELS"] = kernels
        done = project.samebits("record", "--fix", "-o", name, "train.py", device, fault)
        assert done.code == 0, done.err
        assert "not used" not in done.err

    record("cpu", "cpu", "none", "auto")
    record("same", target, "none")
    record("other", target, "other")
    project.reporting("diff", "cpu", "same").assert_identical()
    divergence = project.reporting("diff", "cpu", "other").divergence
    assert (divergence["op"], divergence["line"], divergence["step"]) == ("aten.mul", line, 1)


@pytest.mark.slow
def test_weights_that_are_not_finite_are_noticed_there(target, project):
    project.write(SCRIPT)
    finished = project.check("--fix", "train.py", target, "overflow")
    assert finished.verdict == "inconclusive"
    assert "the weights are not finite" in finished.out


def test_a_tensor_of_any_layout_has_the_cpus_hash(hashed_there, monkeypatch):
    x = torch.arange(60.0).view(6, 10)
    views = [lambda x: x, lambda x: x.T, lambda x: x[1, 1:], lambda x: x[2, 3], lambda x: x[:0], lambda x: x > 7]
    views += [lambda x: x.bfloat16()[1:, :1], lambda x: (x * 1j).conj(), lambda x: x[:1, :1].expand(3, 3)]
    digests = [tensor_hashes.hash_plain(view(x.to(hashed_there)), 1) for view in views]
    assert sum(isinstance(digest, later.Later) for digest in digests) == len(views) - 1
    later.settle()
    monkeypatch.setattr(tensor_hashes, "_IS_TRITON_FORCED", False)
    assert list(map(later.value_of, digests)) == [tensor_hashes.hash_plain(view(x), 1) for view in views]


def test_hashes_are_read_back_together_and_are_of_their_moment(hashed_there, monkeypatch):
    monkeypatch.setattr(device_hashes, "_BATCH", 8)
    monkeypatch.setattr(device_hashes, "_open", {})
    x = torch.zeros(3, device=hashed_there)
    tensor_hashes.is_hashed_on_device(x)
    reads, tolist = [], torch.Tensor.tolist
    monkeypatch.setattr(torch.Tensor, "tolist", lambda self: reads.append(1) or tolist(self))
    digests = [device_hashes.hash_later(x.add_(1)) for _ in range(20)]
    assert not reads
    later.settle()
    assert len(reads) == 3
    digests.append(device_hashes.hash_later(x.add_(1)))
    later.settle()
    assert len({digest.value for digest in digests} - {0}) == 21


def test_a_backward_thread_watches_and_ignores_for_its_caller(target):
    def hook(grad):
        with samebits.ignore():
            grad * next(calls)
        samebits.watch("in a hook", next(calls) if is_faulty else 0)

    def in_another_thread(grad):
        """As PyTorch runs a GPU's backward pass."""
        modes = _get_current_dispatch_mode_stack()
        thread = threading.Thread(target=lambda: ([_push_mode(mode) for mode in modes], hook(grad), _pop_mode()))
        thread.start()
        thread.join()

    def step():
        x = torch.ones(2, device=target, requires_grad=True)
        x.register_hook(in_another_thread if target == "cpu" else hook)
        x.sum().backward()

    calls, is_faulty = iter(range(99)), False
    assert_deterministic(step, runs=2)
    is_faulty = True
    with pytest.raises(AssertionError, match=r"watch\(in a hook\)"):
        assert_deterministic(step, runs=2)


def test_a_planted_difference_is_found_in_process(hashed_there):
    x, calls = torch.ones(4, device=hashed_there), iter(range(99))
    assert_deterministic(lambda: x * 2, runs=2)
    with pytest.raises(AssertionError, match=r"aten\.mul"):
        assert_deterministic(lambda: (x * next(calls)).clamp(max=0), runs=2)
