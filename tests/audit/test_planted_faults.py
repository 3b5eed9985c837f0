import itertools
from dataclasses import replace

import pytest
import torch

from samebits.audit import examine
from samebits.audit.callers.lookup import caller_for
from samebits.audit.catalogue import CATALOGUE


def findings(call, op="softmax"):
    planted = replace(CATALOGUE[op], torch=("planted", lambda _, a: call(a.x)))
    return examine.Examination(planted, caller_for("torch")).in_full(is_deterministic=False)


def statuses(call):
    return [finding.status for finding in findings(call)]


def with_gradient(change):
    def call(x):
        x = x.clone()
        if x.requires_grad:
            x.register_hook(change)
        return x.softmax(-1)

    return call


def one_place_higher(x, when):
    if when:
        x = x.clone()
        x.view(-1)[-1:].detach().view(torch.int32).add_(1)
    return x


def test_without_a_fault_all_is_well():
    for finding in findings(lambda x: x.softmax(-1)):
        assert (finding.status, finding.repeats, finding.refused_when_deterministic) == ("ok", True, False)
        assert finding.runs >= examine.FEWEST_RUNS


@pytest.mark.parametrize(
    "change",
    [
        lambda grad: grad * 1.01,
        lambda grad: grad * 0,
        lambda grad: grad * torch.nan,
        lambda grad: grad.flip(-1) if grad.numel() < 100 else grad,
        lambda grad: grad * (torch.arange(len(grad)) < 500)[:, None],
    ],
    ids=["1% large", "zero", "NaN", "on small inputs", "in a large input's last rows"],
)
def test_a_wrong_gradient(change):
    assert statuses(with_gradient(change)) == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("call", "note"),
    [
        (lambda x: x.softmax(-1)[None], "the shape is (1, 512, 257), not (512, 257)"),
        (lambda x: x.softmax(-1)[:, :1], "the shape is (512, 1)"),
        (lambda x: x.softmax(-1) * 1.001, "on many rows: the error is"),
        (lambda x: x.exp() / x.exp().sum(-1, keepdim=True), "on extreme values: element 0 is nan"),
        (lambda x: x.softmax(-1).half().float(), "the error is"),
    ],
)
def test_a_wrong_result(call, note):
    forward = findings(call)[0]
    assert forward.status == "wrong"
    assert note in forward.note


def test_a_race_that_flips_one_bit_once_in_50_runs():
    calls = itertools.count(1)
    forward = findings(lambda x: one_place_higher(x.softmax(-1), next(calls) == 50))[0]
    assert (forward.status, forward.distinct_results, forward.same_across_row_order) == ("varies", 2, None)
    calls = itertools.count(1)
    assert statuses(with_gradient(lambda grad: one_place_higher(grad, next(calls) == 50))) == ["ok", "varies"]


def test_a_dependence_on_order_is_shown_but_is_no_failure():
    forward = findings(lambda x: x.cumsum(0)[-1] + (x[0] > 0) * 0.05 * (len(x) > 1), "sum")[0]
    assert (forward.status, forward.same_across_row_order, forward.fails) == ("ok", False, False)


def test_what_raises_is_told_apart():
    def raising(error):
        def call(_):
            raise error

        return call

    assert statuses(raising(ZeroDivisionError())) == ["error", "error"]
    assert statuses(with_gradient(raising(NotImplementedError()))) == ["ok", "unsupported"]
    refused = examine.Examination(CATALOGUE["put/overwrite"], caller_for("torch")).in_full(False, runs=2)
    assert [finding.refused_when_deterministic for finding in refused] == [True, True]
    assert not torch.are_deterministic_algorithms_enabled()
