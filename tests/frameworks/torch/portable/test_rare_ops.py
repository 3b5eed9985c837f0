"""Sparse products, histograms, fake quantization and the GRU."""

import pytest
import torch
from portable_calls import Inputs, bytes_of, check_calls, check_errors, portable, sweep
from torch import nn

from samebits.frameworks.torch.overrides.portable import derivatives

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def cases(seed):
    given = Inputs(seed)
    m, k, n = given.size(), given.size(), given.size()
    a, b, is_kept = given.normal(m, k), given.normal(k, n), given.fractions(m, k) < 0.4
    for layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):

        def sparse(x, layout=layout):
            return (x * is_kept).to_sparse(layout=layout)

        yield f"{layout} @ dense", lambda a, b, sparse=sparse: sparse(a) @ b, [a.detach(), b]
        yield f"dense @ {layout}", lambda a, c, sparse=sparse: c @ sparse(a), [a.detach(), given.normal(n, m)]
        if layout is not torch.sparse_csc:
            yield f"sparse.mm of {layout}", lambda a, b, sparse=sparse: torch.sparse.mm(sparse(a), b), [a, b]
    points, weights = given.normal(50, 2).detach(), given.fractions(50).detach()
    yield "histogram", lambda x, w: torch.histogram(x[:, 0], 7, range=(-2, 3), weight=w), [points, weights]
    yield "density", lambda x: torch.histogramdd(x, [3, 4], density=True)[0], [points]


@sweep
def test_results_and_gradients(seeds, dtype):
    if dtype.itemsize == 2:
        seeds = seeds[:1]
    check_calls([case for seed in seeds for case in cases(seed)], dtype)


def test_invalid_sparse_products_get_pytorchs_errors():
    a = torch.eye(3).to_sparse()
    check_errors([lambda: a @ torch.ones(4, 2), lambda: torch.addmm(torch.ones(5, 5), a, torch.ones(3, 2))])


def test_fake_quantization_is_pytorchs():
    x, scales, zeros = Inputs(0).normal(3, 500), torch.tensor([0.1, 0.03, 0.25]), torch.tensor([0, 5, -3]).int()

    def results():
        each = [
            torch.fake_quantize_per_tensor_affine(x, 0.03, 2, -128, 127),
            torch.fake_quantize_per_tensor_affine(x, scales[1], zeros[1], 0, 255),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7),
        ]
        return [bytes_of(y) for y in (*each, *(torch.autograd.grad(y.sum(), x)[0] for y in each))]

    with portable():
        ours = results()
    assert ours == results()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True, "bias": False}])
def test_a_gru_has_the_bits_of_its_ops_and_their_gradients(monkeypatch, dtype, options):
    def results():
        outputs, last = layer(x)
        loss = outputs.square().sum() + last.sum()
        first = torch.autograd.grad(loss, [x, *layer.parameters()], retain_graph=True)
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return [outputs, last], [*first, *torch.autograd.grad(slope.square().sum(), layer.parameters())]

    with portable():
        torch.manual_seed(0)
        layer, x = nn.GRU(5, 7, dtype=dtype, **options), torch.randn(6, 3, 5, dtype=dtype, requires_grad=True)
        fused = results()
        monkeypatch.setattr(derivatives, "needs_composed", lambda *tensors: True)
        composed = results()
    assert list(map(bytes_of, fused[0])) == list(map(bytes_of, composed[0]))
    torch.testing.assert_close(fused[1], composed[1], rtol=0, atol=200 * torch.finfo(dtype).eps)
