"""Products that PyTorch composes from others, where it may choose its way by the strides."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from portable_calls import Inputs, bytes_of, check_calls, check_errors, outcome, portable, spread_out, sweep


def composed(seeds):
    for draw in map(Inputs, seeds):
        n, k, m = draw.choice(1, 3), draw.choice(17, 40), draw.size()
        shapes = (k,), (n, k), (2, n, k), (2, 3, n, k)
        for a in shapes:
            for b in (k,), (k, m), (1, k, m), (2, 1, k, m):
                x, y = draw.fractions(*a), draw.fractions(*b)
                for inputs in [x, y], [x.detach(), y], [x, y.detach()]:
                    yield "matmul", torch.matmul, inputs
            for b in shapes[:2]:
                yield "inner", torch.inner, [draw.fractions(*a), draw.fractions(*b)]
            yield "linear", F.linear, [draw.fractions(*a), draw.fractions(m, k), draw.fractions(m)]
            yield "vecdot", torch.linalg.vecdot, [draw.fractions(*a), draw.fractions(*a)]
        square = [draw.fractions(17, 17), draw.fractions(17, 17)]
        for dims in 1, 2, ([0, 1], [1, 0]):
            yield "tensordot", partial(torch.tensordot, dims=dims), square
        for equation in "ij,ij", "ij,ji", "ij,kj->ik", "ij,ij->j", "ii,ij":
            yield equation, partial(torch.einsum, equation), square


@sweep
def test_strides_do_not_choose_the_arithmetic(seeds, dtype):
    check_calls(composed(seeds), dtype)


@pytest.mark.parametrize("call", [partial(torch.tensordot, dims=1), torch.inner], ids=["tensordot", "inner"])
def test_a_destination_gets_the_bits_of_the_plain_form(call):
    with portable():
        for a, b in Inputs(0).normal(20, 2, 40).detach():
            assert bytes_of(call(spread_out(a), b, out=torch.empty(()))) == bytes_of(call(a, b))


ENDS = torch.tensor([8, 8, 24], dtype=torch.int32)
GROUPS = list(enumerate([slice(8), slice(8, 8), slice(8, 24)]))
GROUPED = {
    "rows": ((24, 16), (3, 16, 8), lambda a, b: torch.cat([a[part] @ b[at] for at, part in GROUPS])),
    "columns": ((3, 8, 16), (16, 24), lambda a, b: torch.cat([a[at] @ b[:, part] for at, part in GROUPS], 1)),
    "depth": ((8, 24), (24, 16), lambda a, b: torch.stack([a[:, part] @ b[part] for _, part in GROUPS])),
    "batch": ((3, 8, 16), (3, 16, 8), torch.bmm),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", GROUPED)
def test_a_grouped_product_has_the_bits_of_its_groups_products(name, dtype):
    (*shapes, plain), draw = GROUPED[name], Inputs(0)
    inputs, grouped = [draw.normal(*shape) for shape in shapes], partial(torch._grouped_mm, offs=ENDS)
    with portable():
        found = outcome(torch._grouped_mm if name == "batch" else grouped, inputs, dtype)
        assert list(map(bytes_of, found)) == list(map(bytes_of, outcome(plain, inputs, dtype)))


def test_a_grouped_product_checks_its_arguments_and_writes_every_row():
    a, b = torch.ones(32, 16), torch.ones(3, 16, 8)
    check_errors([partial(torch._grouped_mm, a, b, ends) for ends in (None, ENDS.long(), ENDS[:2])])
    with portable():
        assert torch._grouped_mm(a, b, ENDS)[:, 0].tolist() == [16] * 24 + [0] * 8
