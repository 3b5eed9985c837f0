import math

import numpy as np
import pytest
import torch
from portable_calls import bytes_of, check_errors, portable, spread_out

HOSTILE = [0.0, -0.0, math.nan, math.inf, -math.inf, 1, -1, 2]
DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.uint8]


def rows(dtype, length):
    """Rows with many ties, with a few, and with as few as the type allows."""
    rng = np.random.default_rng(length)
    hostile = HOSTILE if dtype.is_floating_point else [0, 1, 2]
    lines = [rng.choice(hostile, length), rng.integers(0, length, length) % 256, rng.permutation(length) % 256]
    return torch.tensor(np.array(lines)).to(dtype)


def ranked(line, descending):
    keys = [(True, 0) if x != x else (False, x) for x in line.tolist()]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


@pytest.mark.parametrize("descending", [False, True])
def test_ties_keep_the_order_of_their_positions(descending):
    with portable():
        for x in (rows(dtype, length) for dtype in DTYPES for length in (1, 7, 200)):
            places = torch.tensor([ranked(line, descending) for line in x])
            expected = x.gather(1, places), places
            assert list(map(bytes_of, x.sort(descending=descending))) == list(map(bytes_of, expected))
            assert torch.equal(spread_out(x).T.argsort(0, descending).T, places)
            for k in {0, 1, min(3, x.shape[1]), x.shape[1] // 2, x.shape[1]}:
                assert list(map(bytes_of, x.topk(k, largest=descending))) == [bytes_of(y[:, :k]) for y in expected]
                assert torch.equal(x.T.topk(k, 0, descending, sorted=False).indices.T, places[:, :k])
                assert torch.equal(x[2].topk(k, largest=descending).indices, places[2, :k])


def test_out_forms_and_gradients():
    x = torch.tensor([1.0, 3, 3, 1, 3], requires_grad=True)
    with portable():
        values, places = torch.empty(0), torch.empty(0, dtype=torch.int64)
        assert torch.sort(x.detach(), out=(values, places))[1].tolist() == [0, 3, 1, 2, 4]
        values, places = torch.empty(2), torch.empty(2, dtype=torch.int64)
        assert torch.topk(x.detach(), 2, out=(values, places))[1].tolist() == [1, 2]
        x.topk(2).values.sum().backward()
    assert x.grad.tolist() == [0, 1, 1, 0, 0]


def test_the_mode_is_the_least_of_the_most_frequent_at_its_first_position():
    with portable():
        for x in (rows(dtype, 30)[1:] for dtype in DTYPES):
            lines = x.tolist()
            values = [max(sorted(line), key=line.count) for line in lines]
            expected = [values, [line.index(value) for line, value in zip(lines, values, strict=True)]]
            assert [y.tolist() for y in x.mode()] == expected
            assert [y[0].tolist() for y in x.T.mode(0, keepdim=True)] == expected


def test_unique_gives_a_positive_zero():
    x = torch.tensor([-0.0, 2, 0, 2, -1])
    with portable():
        for options in ({}, {"dim": 0}):
            values, inverse, counts = x.unique(return_inverse=True, return_counts=True, **options)
            assert bytes_of(values) == bytes_of(torch.tensor([-1.0, 0, 2]))
            assert (inverse.tolist(), counts.tolist()) == ([1, 2, 1, 2, 0], [1, 2, 2])
        assert x.sort().values.unique_consecutive().tolist() == [-1, 0, 2]


def test_running_extremes_take_the_last_of_equals():
    x = torch.tensor([1.0, 1, 0, 2, 0])
    with portable():
        assert x.cummax(0).indices.tolist() == [0, 1, 1, 3, 3]
        assert x.cummin(0).indices.tolist() == [0, 1, 2, 2, 4]


def test_bad_arguments_get_pytorchs_errors():
    x = torch.ones(2, 3)
    check_errors(
        [
            lambda: x.sort(2),
            lambda: x.topk(4),
            lambda: x.topk(-1),
            lambda: x.topk(1, 2),
            lambda: x.mode(2),
            lambda: x[:, :0].mode(),
            lambda: x.unique(dim=2),
        ]
    )
