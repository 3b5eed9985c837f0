import dataclasses
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import samebits
from samebits import NondeterministicError, ops
from samebits.frameworks.torch.overrides import alerts, fallbacks
from samebits.frameworks.torch.overrides.alerts import ALERTS, alert

X, PLACES = torch.ones(1, 1, 2, 2), torch.tensor([[[[0, 2], [8, 10]]]])
UNPOOLS = {
    "function": lambda: F.max_unpool2d(X, PLACES, 2),
    "module": lambda: torch.nn.MaxUnpool2d(2)(X, PLACES),
    "1d": lambda: F.max_unpool1d(X[0, :, :1], PLACES[0, :, :1], 2),
    "operator": lambda: torch.ops.aten.max_unpool2d(X, PLACES, [4, 4]),
    "out": lambda: torch.ops.aten.max_unpool2d.out(X, PLACES, [4, 4], out=torch.empty(0)),
}
each_unpool = pytest.mark.parametrize("call", UNPOOLS.values(), ids=UNPOOLS)


@pytest.fixture
def unpool_has_no_fallback(monkeypatch):
    """PyTorch's own alert for `max_unpool`, which the CPU raises, then stands for that of any op without a fallback."""
    unpools = (
        alert("max_unpool2d", "max_unpool2d", "max_unpool1d", keys=("CPU",)),
        alert("max_unpool3d", "max_unpool3d", keys=("CPU",)),
    )
    monkeypatch.setattr(alerts, "ALERTS", unpools)
    monkeypatch.setattr(fallbacks, "FALLBACKS", ())


refused = pytest.mark.usefixtures("unpool_has_no_fallback")


@each_unpool
def test_an_op_with_a_fallback_runs(call):
    expected = call()
    samebits.enable_determinism()
    assert torch.equal(call(), expected)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_an_op_with_a_fallback_compiles(backend):
    x, places = torch.arange(4.0).view(X.shape), torch.tensor([[[[3, 3], [3, 0]]]])
    samebits.enable_determinism()
    unpooled = torch.compile(lambda x: F.max_unpool2d(x, places, 2), backend=backend, fullgraph=True)(x)
    assert unpooled.flatten().tolist() == [3, 0, 0, 2, *[0] * 12]


@pytest.mark.filterwarnings("ignore:.*quantize_per_tensor")
def test_resizing_a_quantized_tensor_is_refused():
    quantized = torch.quantize_per_tensor(X, 1.0, 0, torch.quint8)
    with samebits.deterministic(), pytest.raises(NondeterministicError, match=r"resize_ at .* Make a new quantized"):
        quantized.resize_(8)
    assert quantized.shape == X.shape
    with samebits.deterministic(allow=["resize_"]):
        assert quantized.resize_(8).shape == (8,)


def test_the_gradient_of_ctc_is_refused_with_the_way_round(monkeypatch):
    def stock(*args):
        raise RuntimeError("ctc_loss_backward_gpu does not have a deterministic implementation")

    x = torch.zeros(3, 1, 2, requires_grad=True)
    monkeypatch.setattr(alerts, "ALERTS", [dataclasses.replace(a, keys=("CPU",)) for a in ALERTS if "ctc" in a.op])
    with torch.library._scoped_library("aten", "IMPL") as library, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.impl("_ctc_loss_backward", stock, "CPU")
        with (
            samebits.deterministic(),
            pytest.raises(NondeterministicError, match=r"The gradient of ctc_loss at .*log_probs\.cpu\(\).*cuDNN"),
        ):
            F.ctc_loss(x, torch.tensor([[1]]), [3], [1]).backward()


@refused
@each_unpool
def test_the_error_names_the_op_the_line_and_the_way_out(call):
    samebits.enable_determinism()
    with pytest.raises(NondeterministicError) as caught:
        call()
    assert isinstance(caught.value, RuntimeError)
    assert str(caught.value).startswith(f"max_unpool2d at {__file__}:{call.__code__.co_firstlineno} has no determin")
    assert "allow=['max_unpool2d']" in str(caught.value)


@refused
@each_unpool
def test_a_warning_comes_once_and_the_op_runs(call):
    expected = call()
    samebits.enable_determinism(on_nondeterministic="warn")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert torch.equal(call(), expected)
        call()
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, call.__code__.co_firstlineno)]
    assert torch.are_deterministic_algorithms_enabled()
    assert torch.is_deterministic_algorithms_warn_only_enabled()


@refused
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("policy", ["error", "warn"])
@pytest.mark.parametrize(
    "allow", [["max_unpool2d"], "torch.nn.MaxUnpool2d", {"aten::max_unpool2d"}, ("F.max_unpool1d",)]
)
def test_allow_lets_only_the_named_op_through(allow, policy):
    samebits.enable_determinism(allow=allow, on_nondeterministic=policy)
    assert UNPOOLS["module"]().sum() == 4
    with pytest.raises((NondeterministicError, UserWarning), match="max_unpool3d"):
        F.max_unpool3d(X[None], PLACES[None], 2)
    assert torch.are_deterministic_algorithms_enabled()


@refused
def test_other_errors_of_a_watched_op_pass_through():
    samebits.enable_determinism(allow=["max_unpool2d"])
    with pytest.raises(RuntimeError, match="invalid max index"):
        F.max_unpool2d(X, PLACES + 100, 2)
    assert torch.are_deterministic_algorithms_enabled()


def assign(x, index, src):
    x[index] = src


OVERWRITES = {
    "x[i] = v": assign,
    "index_put": lambda x, index, src: x.index_put((index,), src),
    "index_copy_": lambda x, index, src: x.index_copy_(0, index, src),
    "index_copy out": lambda x, index, src: torch.index_copy(x, 0, index, src, out=torch.empty(0)),
    "scatter": lambda x, index, src: torch.scatter(x, 0, index, src),
    "scatter_ value": lambda x, index, src: x.scatter_(0, index, 1.0),
    "put_": lambda x, index, src: x.put_(index, src),
    "ops.index_put": lambda x, index, src: ops.index_put(x, (index,), src),
    "ops.index_copy": lambda x, index, src: ops.index_copy(x, 0, index, src),
    "ops.scatter": lambda x, index, src: ops.scatter(x, 0, index, src),
    "ops.put on NumPy": lambda *tensors: ops.put(*map(np.asarray, tensors)),
}


@pytest.mark.parametrize("call", OVERWRITES.values(), ids=OVERWRITES)
def test_only_indices_that_really_repeat_are_refused(call):
    x = torch.zeros(5)
    samebits.enable_determinism(duplicates="error")
    with pytest.raises(
        NondeterministicError, match=r"test_alerts.py:\d+ writes index 4 twice, from positions \[1\] and \[3\]"
    ):
        call(x, torch.tensor([0, 4, 2, 4]), torch.ones(4))
    assert not x.any()
    call(x, torch.tensor([0, 4, 2, 3]), torch.ones(4))


def test_repeats_are_judged_by_the_element_written():
    x = torch.zeros(3, 3, requires_grad=True)
    rows, ones = torch.tensor([0, 0, 1]), torch.ones(3)
    samebits.enable_determinism(duplicates="error")
    for index_put in (torch.index_put, ops.index_put):
        index_put(x, (rows, torch.tensor([0, 1, 1])), ones)
        index_put(x, (rows,), ones, accumulate=True)
        with pytest.raises(NondeterministicError, match=r"index \(0, (2|-1)\) twice, from positions \[0\] and \[1\]"):
            index_put(x, (rows, torch.tensor([2, -1, 1])), ones)
    # This gradient's formula overwrites the repeated indices with zeros.
    x.scatter_reduce(0, rows[:, None].expand(3, 3), x, "mean", include_self=False).sum().backward()
    assert x.grad is not None
