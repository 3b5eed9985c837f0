"""The kernels under the rest of PyTorch, and under PyTorch Geometric."""

import pytest
import torch
from hard_inputs import assert_same_bytes
from torch_geometric.nn import GATConv, GCNConv

import samebits

IDS = torch.tensor([0, 0, 0, 1])
# Added in order, even in float64, the first three lose the 3.
VALUES = torch.tensor([3.0, 2.0**60, -(2.0**60), 2.0])
EXACT = torch.tensor([3.0, 2.0])


def added(values):
    return torch.zeros(2).index_add(0, IDS, values)


@pytest.fixture(autouse=True)
def on():
    samebits.enable_determinism()


def test_second_derivatives():
    def function(x):
        return (x[IDS] * x.take(IDS)).new_zeros(2).scatter_add(0, IDS, x.index_select(0, IDS) ** 3)

    assert torch.autograd.gradgradcheck(function, torch.randn(2, dtype=torch.double, requires_grad=True))


def test_vmap_grad_autocast_and_inference_mode():
    assert_same_bytes(torch.vmap(added)(VALUES.expand(3, 4)), EXACT.expand(3, 2))
    gradient = torch.func.grad(lambda x, weights: (x[IDS] * weights).sum())
    assert_same_bytes(torch.vmap(gradient, (None, 0))(torch.ones(2), VALUES.expand(3, 4)), EXACT.expand(3, 2))
    with torch.autocast("cpu"), torch.inference_mode():
        assert_same_bytes(added(VALUES), EXACT)


@pytest.mark.slow
def test_inductor_reaches_the_kernels():
    def function(x, values):
        lookups = x[IDS] + torch.nn.functional.embedding(IDS, x[:, None])[:, 0]
        return added(values), torch.zeros(2).scatter_add(0, IDS, values), lookups

    x = torch.ones(2, requires_grad=True)
    *sums, lookups = torch.compile(function, fullgraph=True)(x, VALUES)
    lookups.backward(VALUES)
    assert_same_bytes(torch.stack([*sums, x.grad / 2]), EXACT.expand(3, 2))


def collate(_):
    return added(VALUES), torch.zeros(5000, 16).index_add(0, torch.arange(100_000) % 5000, torch.ones(100_000, 16))[
        0, 0
    ]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_loader_workers():
    collate(None)
    loader = torch.utils.data.DataLoader(
        range(2), num_workers=2, collate_fn=collate, timeout=120, multiprocessing_context="fork"
    )
    assert [(small.tolist(), large.item()) for small, large in loader] == [(EXACT.tolist(), 20)] * 2


@pytest.mark.parametrize(
    "layer", [GCNConv, lambda inputs, outputs: GATConv(inputs, outputs // 2, heads=2)], ids=["GCN", "GAT"]
)
def test_a_graph_layer_agrees_with_stock_and_ignores_the_order_of_edges(layer):
    torch.manual_seed(0)
    model, x, edges = layer(8, 16), torch.randn(300, 8, requires_grad=True), torch.randint(300, (2, 6400))
    # With 6,400 other edges and 300 loops, PyTorch's vectorized `exp` has no tail for an edge to be moved into.
    edges[1] = torch.where(edges[0] == edges[1], (edges[1] + 1) % 300, edges[1])

    def results(edges):
        out = model(x, edges)
        return out, torch.autograd.grad(out.square().sum(), x)[0]

    ours, shuffled = results(edges), results(edges[:, torch.randperm(6400)])
    samebits.disable_determinism()
    stock = results(edges)
    for a, b, c in zip(ours, shuffled, stock, strict=True):
        assert_same_bytes(a, b)
        torch.testing.assert_close(a, c, rtol=1e-4, atol=1e-5)
    assert not torch.equal(stock[0], results(edges.flip(1))[0])
