"""Every op under autograd, `torch.func`, autocast and `torch.compile`."""

import pytest
import torch
from command_line import quick_but
from hard_inputs import assert_same_bytes

from samebits import ops

IDS = torch.tensor([2, 0, -1, 2, 2, 0])
SORTED = torch.tensor([0, 0, 2, 2, 2, 3])
INDEX = torch.tensor([3, 0, 3, 3, 1, 0])
GRID = torch.tensor([[3, 0], [3, 0], [1, 0], [3, 2], [0, 0]])
DISTINCT = torch.tensor([2, 0, 3])


def _reduce(reduce, include_self):
    return lambda x, base: ops.scatter_reduce(base, 0, GRID, x, reduce, include_self=include_self)


# Each takes x of shape (6, 2) and a base of shape (4, 2).
CALLS = {
    **{
        f"segment_{name}": lambda x, base, op=getattr(ops, f"segment_{name}"): op(x, SORTED)  # noqa: B008
        for name in ("sum", "mean", "prod", "min", "max")
    },
    **{
        f"unsorted_{name}": lambda x, base, op=getattr(ops, f"unsorted_segment_{name}"): op(x, IDS, 4)[::2]  # noqa: B008
        for name in ("sum", "mean", "sqrt_n", "prod", "min", "max")
    },
    **{
        f"scatter_{reduce}_{include_self}": _reduce(reduce, include_self)
        for reduce in ("sum", "mean", "prod", "amin", "amax")
        for include_self in (True, False)
    },
    "bincount": lambda x, base: ops.bincount(INDEX, x[:, 0], minlength=2, maxlength=3),
    "index_add": lambda x, base: ops.index_add(base.T, 1, INDEX, x.T, alpha=-1.5),
    "index_copy": lambda x, base: ops.index_copy(base, 0, DISTINCT, x[:3]),
    "index_put": lambda x, base: ops.index_put(base, (INDEX - 2,), x[0], accumulate=True),
    "index_put_2": lambda x, base: ops.index_put(base, (DISTINCT, DISTINCT % 2), x[:3, 0]),
    "scatter": lambda x, base: ops.scatter(base, 0, DISTINCT[:, None].expand(3, 2), x),
    "scatter_value": lambda x, base: ops.scatter(base, 0, GRID, 2.5) * x[0],
    "scatter_add": lambda x, base: ops.scatter_add(base, 0, GRID, x),
    "put": lambda x, base: ops.put(base, -INDEX.reshape(2, 3), x[:, 1], accumulate=True),
    "take": lambda x, base: ops.take(x, GRID - 1),
    "kthvalue": lambda x, base: ops.kthvalue(x, 2, 0).values,
    "median": lambda x, base: ops.median(x) + ops.median(x, 0, keepdim=True).values,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def inputs(*batch, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(*batch, rows, 2, dtype=dtype, generator=generator).requires_grad_() for rows in (6, 4)]


def with_gradients(call, x, base):
    out = call(x, base)
    cotangent = torch.linspace(1, 2, out.numel(), dtype=out.dtype).reshape(out.shape)
    return out, *torch.autograd.grad(out, (x, base), cotangent, materialize_grads=True)


@each_call
def test_first_and_second_derivatives(call):
    assert torch.autograd.gradcheck(call, inputs(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(call, inputs(), check_fwd_over_rev=True)


@pytest.mark.parametrize(
    "name", ["unsorted_sum", "unsorted_prod", "scatter_mean_True", "scatter_prod_True", "put", "take"]
)
def test_complex_derivatives(name):
    assert torch.autograd.gradcheck(CALLS[name], inputs(dtype=torch.complex128), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(CALLS[name], inputs(dtype=torch.complex128))


@pytest.mark.parametrize("zeros", [[0], [0, 3], [0, 3, 4], [0, 1, 2]])
@pytest.mark.parametrize("name", ["unsorted_prod", "segment_prod", "scatter_prod_True"])
def test_derivatives_of_products_with_zeros(name, zeros):
    x, base = inputs()
    x.data[zeros] = 0
    assert torch.autograd.gradcheck(CALLS[name], (x, base))
    assert torch.autograd.gradgradcheck(CALLS[name], (x, base))


@each_call
def test_vmap_and_grad_give_the_bytes_of_a_loop(call):
    xs, bases = inputs(3)
    gradient = torch.func.grad(lambda x, base: call(x, base).square().sum(), (0, 1))
    for i in range(3):
        assert_same_bytes(torch.vmap(call)(xs, bases)[i], call(xs[i], bases[i]))
        assert_same_bytes(torch.vmap(call, (2, None))(xs.movedim(0, 2), bases[0])[i], call(xs[i], bases[0]))
        expected = torch.autograd.grad(call(xs[i], bases[i]).square().sum(), (xs, bases), materialize_grads=True)
        for batched, single in zip(torch.vmap(gradient)(xs, bases), expected, strict=True):
            assert torch.equal(batched[i], single[i])


def test_vmap_over_the_indices():
    (x, base), indices = inputs(), torch.stack([INDEX, INDEX.flip(0)])
    for call in (
        lambda i: ops.index_add(base, 0, i, x),
        lambda i: ops.unsorted_segment_max(x, i, 4),
        lambda i: ops.take(x, i),
    ):
        assert_same_bytes(torch.vmap(call)(indices), torch.stack([call(index) for index in indices]))


@each_call
def test_autocast_changes_nothing(call):
    with torch.autocast("cpu"):
        actual = with_gradients(call, *inputs(dtype=torch.float32))
    for a, b in zip(actual, with_gradients(call, *inputs(dtype=torch.float32)), strict=True):
        assert_same_bytes(a, b)


@pytest.mark.parametrize("name", quick_but(CALLS, *(name for at, name in enumerate(CALLS) if at % 3)))
def test_each_op_compiles_as_one_graph(name):
    if torch.__version__ < "2.10" and (name.startswith("segment_") or name in ("bincount", "index_put")):
        pytest.skip("PyTorch 2.9 breaks the graph")
    call = CALLS[name]
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    for a, b in zip(with_gradients(compiled, *inputs()), with_gradients(call, *inputs()), strict=True):
        assert_same_bytes(a, b)


@pytest.mark.slow
def test_inductor_with_dynamic_shapes_gives_the_same_bytes():
    def layer(x, ids):
        return ops.index_add(ops.unsorted_segment_max(x, ids, x.shape[0] // 2), 0, ids, x)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for rows in (10, 16):
        x, ids = torch.randn(rows, 3, requires_grad=True), torch.arange(rows) % (rows // 2)
        assert_same_bytes(compiled(x, ids), layer(x, ids))
        assert_same_bytes(*(torch.autograd.grad(f(x, ids).sum(), x)[0] for f in (compiled, layer)))
    with pytest.raises(IndexError, match="is 8"):
        compiled(x, ids + 1)


def test_lists_and_numbers_compile_too():
    def function(x, alpha):
        return ops.index_add(x[:2], 0, [1, 1], ops.unsorted_segment_sum(x, [0, 0, 1], 2), alpha=alpha)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    assert compiled(torch.ones(3), 0.5).tolist() == [1, 2.5]


def test_an_exported_graph_keeps_its_gradient_and_its_dynamic_size():
    class Layer(torch.nn.Module):
        def forward(self, x, ids):
            return ops.unsorted_segment_mean(x, ids, x.shape[0])

    rows, x = torch.export.Dim("rows"), torch.ones(4, 2, requires_grad=True)
    exported = torch.export.export(Layer(), (torch.ones(6, 2), INDEX), dynamic_shapes=({0: rows}, {0: rows}))
    exported.module()(x, INDEX[:4]).sum().backward()
    assert torch.equal(x.grad[:, 0], torch.tensor([1 / 3, 1, 1 / 3, 1 / 3]))
