"""In portable mode, compiled code has the eager bits or is refused, whenever it was compiled."""

import copy

import pytest
import torch
import torch.nn.functional as F
from portable_calls import bytes_of, portable
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import samebits

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.recurrent = nn.Linear(8, 8), nn.LayerNorm(8), nn.LSTM(8, 8)

    def forward(self, x):
        y = self.norm(F.gelu(self.first(x)))
        y = self.recurrent(F.dropout(F.scaled_dot_product_attention(y, y, y, is_causal=True), 0.1))[0]
        # An optimizer would compute the repeated term once, and so change the gradient.
        return F.silu(y) * y.exp() / 3 + (y.exp() * x).softmax(-1).pow(3)


@pytest.fixture
def model():
    torch.manual_seed(0)
    yield Network()
    torch.compiler.reset()


X = torch.linspace(-2, 2, 120).view(3, 5, 8).sin()


def outcome(module):
    torch.manual_seed(0)
    y = module(X)
    return [*map(bytes_of, (y, *torch.autograd.grad(y.sum(), list(module.parameters()))))]


COMPILERS = {
    "inductor": torch.compile,
    "fullgraph": lambda model: torch.compile(model, backend="aot_eager_decomp_partition", fullgraph=True),
    "script": torch.jit.script,
    "trace": lambda model: torch.jit.trace(model, X, check_trace=False),
    "export": lambda model: torch.export.export(model, (X,), dynamic_shapes=[{1: torch.export.Dim.AUTO}]).module(),
    "strict export": lambda model: torch.export.export(model, (X,), strict=True).module(),
}


@pytest.mark.parametrize("name", COMPILERS)
def test_code_that_is_compiled_in_the_mode_has_the_eager_bits(model, name):
    with portable():
        compiled = COMPILERS[name](model)
        # TorchScript optimizes a function after its first calls.
        assert [outcome(compiled) for _ in range(3)] == [outcome(model)] * 3


@pytest.mark.parametrize("name", ["aot_eager_decomp_partition", "script", "trace", "export"])
def test_so_has_code_that_was_compiled_and_run_before(model, name):
    compiled = COMPILERS[name](model) if name in COMPILERS else torch.compile(model, backend=name)
    for _ in range(3):
        outcome(compiled)
    with portable():
        assert outcome(compiled) == outcome(model)


def test_a_scripts_own_stance_waits_until_the_mode_ends():
    graphs = []
    compiled = torch.compile(lambda x: x.sin(), backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    with torch.compiler.set_stance("fail_on_recompile"):
        with portable():
            torch.compiler.set_stance("default")
            compiled(X)
        assert not graphs
        compiled(X)
    assert len(graphs) == 1


def test_a_compiled_optimizer_and_backward_pass_have_the_eager_bits(model):
    def trained(wrap):
        own = copy.deepcopy(model)
        optimizer = torch.optim.AdamW(own.parameters(), 0.01)
        torch.manual_seed(0)
        with torch._dynamo.config.patch(compiled_autograd=True):
            for _ in range(2):
                wrap(lambda: own(X).sum().backward())()
                wrap(optimizer.step)()
        return [*map(bytes_of, own.parameters())]

    with portable():
        assert trained(torch.compile) == trained(lambda function: function)


def test_control_flow_reaches_the_weights_in_its_closures(model):
    def branch(x):
        return F.scaled_dot_product_attention(model.first(x), x, x).sin()

    def gradients(y):
        return [*map(bytes_of, (y, *torch.autograd.grad(y.square().sum(), list(model.first.parameters()))))]

    with portable():
        expected = gradients(branch(X))
        for wrap in (torch.compile, lambda function: function):
            assert gradients(wrap(lambda x: torch.cond(x.max() > 0, branch, torch.cos, (x,)))(X)) == expected


def test_flex_attention_has_the_same_bits_compiled_and_on_any_threads(eager_threads):
    def attended(attend, threads):
        torch.set_num_threads(threads)
        mask = create_block_mask(lambda batch, head, query, key: query >= key, 1, 1, 5, 5, "cpu")
        return attend(X[None], X[None], X[None], lambda score, batch, head, query, key: score + X[0, 0, key], mask)

    with portable():
        found = attended(flex_attention, 1)
        assert bytes_of(attended(torch.compile(flex_attention), 3)) == bytes_of(found)
    torch.testing.assert_close(found, attended(flex_attention, 1))


def test_fake_tensors_pass():
    with portable(), FakeTensorMode():
        model = Network()
        model(torch.randn(3, 5, 8)).sum().backward()
    assert model.first.weight.grad.shape == (8, 8)


def test_a_graph_of_inductors_that_is_called_directly_is_refused():
    graph = torch.fx.symbolic_trace(nn.Flatten())
    compiled = torch._inductor.compile(graph, [X])
    with portable(), pytest.raises(samebits.NondeterministicError, match=r"inductor at .*test_compiled.py"):
        compiled(X)


def test_a_model_of_aot_inductors_is_refused_before_it_runs():
    # Building one takes a C++ compiler, and the refusal comes before the model is looked at.
    with portable(), pytest.raises(samebits.NondeterministicError, match="inductor"):
        torch._C._aoti.AOTIModelPackageLoader.boxed_run(None, [X])


def test_a_script_that_was_rewritten_for_onednn_is_refused():
    model = torch.jit.optimize_for_inference(torch.jit.script(nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()).eval()))
    with portable(), pytest.raises(RuntimeError, match=r"mkldnn.* has no portable implementation"):
        model(X[None])
