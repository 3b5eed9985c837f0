from contextlib import closing, contextmanager

import pytest
import torch
from torch import nn

from samebits.trace.format import START, OpFlag
from samebits.trace.reader import Trace
from samebits.trace.stream import current


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2), nn.Tanh())

    def forward(self, x):
        return self.blocks(x).exp()


@pytest.fixture
def recorded(traced, tmp_path, monkeypatch):
    """Traces a function, and gives the trace, its stream and its ops."""
    from samebits.frameworks.torch.tracing.tracer import active_tracer

    @contextmanager
    def record(function):
        with traced():
            stream = active_tracer().stream
            monkeypatch.setattr(current, "stream", stream)
            function()
        stream.recorder.finish()
        with closing(Trace(str(tmp_path / "a.trace"))) as trace:
            main = trace.streams()["main"]
            yield trace, main, [trace.op(main, at) for at in range(main.length)]

    return record


def test_ops_and_parameters_have_their_names(recorded):
    model, loose = Net(), torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([*model.blocks[2].parameters(), loose], 0.1)

    def step():
        model(loose).sum().backward()
        optimizer.step()

    with recorded(step) as (trace, main, ops):
        before, after = (trace.parameters(main, at) for at in (START, 0))
    modules = {name: [op.module for op in ops if op.name == f"aten.{name}"] for name in ("tanh", "exp", "sum")}
    assert (modules["tanh"], modules["exp"], modules["sum"][0]) == (["blocks.1", "blocks.3"], [""], None)
    backward = [op for op in ops if op.name == "aten.tanh_backward"]
    assert [(op.module, OpFlag.BACKWARD in op.flags) for op in backward] == [("blocks.3", True), ("blocks.1", True)]
    assert [site.text for site in backward[0].calls[-2:]] == [
        "model(loose).sum().backward()",
        "return self.blocks(x).exp()",
    ]
    assert [site.text for site in ops[-1].calls[-2:]] == ["function()", "optimizer.step()"]
    assert [x.name for x in after] == ["blocks.2.weight", "blocks.2.bias", "parameter 2"]
    assert all(a.name == b.name and a.hash != b.hash for a, b in zip(before, after, strict=True))
    assert after[2].norm == pytest.approx(loose.detach().norm().item())


def test_a_model_that_cannot_list_its_parts_still_runs(recorded):
    class Unhashable(Net):
        __hash__ = None

    with recorded(lambda: Unhashable()(torch.ones(2))) as (_, _, ops):
        assert (ops[-1].name, ops[-1].module) == ("aten.exp", None)
