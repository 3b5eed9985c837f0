"""Portable mode is closed: an op is ours, or is listed as safe, or is refused before it writes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from portable_reference import same

import samebits
from samebits.base import let_through
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import gate, safe, self_test
from samebits.frameworks.torch.overrides.portable.records import RECORDS


def portable(**options):
    return samebits.deterministic(portable=True, **options)


def test_every_op_of_the_dispatcher_is_ours_or_guarded_or_has_a_reason_to_be_safe():
    before = {op: torch._C._dispatch_dump(op) for op in internals.all_operators() if op.startswith("aten::")}
    with portable():
        untouched = [op for op in before if torch._C._dispatch_dump(op) == before[op]]
    assert 1000 < len(untouched) < len(before) - 1000
    for op in untouched:
        is_listed = {safe.name_of(op), op[6:], op[6:].replace("_.", ".")} & safe.ALWAYS
        calls_others = (
            internals.is_generated(op) or op.startswith("aten::_foreach_") or "CompositeImplicit" in before[op]
        )
        assert is_listed or (calls_others and not internals.has_kernel(op, "CPU")), op
    # Nothing is left behind.
    assert [op for op in before if torch._C._dispatch_dump(op) != before[op]] == []


def test_the_lists_name_only_ops_that_exist():
    ops = set(internals.all_operators())
    known = {*map(safe.name_of, ops), *(op.removeprefix("aten::") for op in ops)}
    assert (safe.ALWAYS | safe.CONDITIONS.keys()) - known == set()
    assert [record.op for record in RECORDS if not gate.decision_for(f"aten::{record.op}").is_ours] == []


def test_a_refusal_names_the_op_and_the_line_and_writes_nothing():
    x = torch.tensor([1.0, 2.0], dtype=torch.cfloat)
    with (
        portable(),
        pytest.raises(samebits.NondeterministicError, match=r"^acosh_ at .*test_gate.py:\d+ .*allow=\['acosh'\]"),
    ):
        x.acosh_()
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: torch.ones(2, dtype=torch.cfloat).acosh(), "acosh .* for torch.complex64"),
        (
            lambda: torch.eye(2).to_sparse() @ torch.eye(2).to_sparse(),
            "mm .* for torch.sparse_coo",
        ),
        (lambda: torch.fbgemm_pack_gemm_matrix_fp16(torch.ones(2, 2)), "fbgemm"),
    ],
)
def test_what_is_not_covered_is_refused(call, words):
    with portable(), pytest.raises(samebits.NondeterministicError, match=words):
        call()


def test_every_thread_is_covered():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threading.get_ident).result()
        with portable(), pytest.raises(samebits.NondeterministicError):
            pool.submit(torch.acosh, torch.ones(2, dtype=torch.cfloat)).result()


def test_an_op_that_is_defined_later_is_refused_too():
    with portable():

        @torch.library.custom_op("test_gate::halve", mutates_args=())
        def halve(x: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(x.numpy() / 2)

        with pytest.raises(samebits.NondeterministicError, match="test_gate::halve"):
            halve(torch.ones(2))
        with portable(allow=["halve"]):
            assert halve(torch.ones(2)).tolist() == [0.5, 0.5]
    assert halve(torch.ones(2)).tolist() == [0.5, 0.5]


def test_an_op_can_be_let_through_and_is_noted(monkeypatch):
    monkeypatch.setattr(let_through, "ops", [])
    x, expected = torch.eye(3) * 2, torch.linalg.ldl_factor(torch.eye(3) * 2).LD
    with portable(allow=["torch.linalg.ldl_factor"]):
        assert same(torch.linalg.ldl_factor(x).LD, expected)
    with portable(on_nondeterministic="warn"), pytest.warns(UserWarning, match="acosh at .*test_gate.py"):
        x.cfloat().acosh()
    assert [text.split()[0] for text in let_through.ops] == ["linalg_ldl_factor", "acosh"]


def test_blocks_nest_either_way():
    def is_portable():
        return (torch.tensor([2.0**40, 1, -(2.0**40)]).sum() == 1).item()

    with portable():
        with samebits.deterministic(portable=False):
            assert not is_portable()
            with portable():
                assert is_portable()
            assert not is_portable()
        assert is_portable()
    assert not is_portable()


ONES = torch.ones(2, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ONES + torch.ones(4),
        lambda: ONES[0].clone().add_(ONES),
        lambda: torch.ones(1).expand(3).add_(1),
        lambda: ONES.long().add_(0.5),
        lambda: ONES - True,
        lambda: ONES.lerp(ONES.half(), 0.5),
        lambda: ONES.clamp(),
        lambda: ONES @ ONES,
        lambda: ONES @ ONES.T.half(),
        lambda: torch.addmm(torch.ones(5), ONES, ONES.T),
        lambda: torch.bmm(ONES, ONES),
        lambda: ONES.sum(2),
        lambda: ONES.sum((0, 0)),
        lambda: ONES.long().mean(),
        lambda: ONES[:0].amax(0),
        lambda: ONES.amax(5),
        lambda: ONES[:0].max(),
        lambda: ONES.softmax(3),
        lambda: ONES.var(4),
        lambda: ONES.cumsum(2),
        lambda: F.layer_norm(ONES, (2,)),
        lambda: F.layer_norm(ONES, (3,), torch.ones(2)),
        lambda: F.conv1d(ONES, torch.ones(1, 3, 1)),
        lambda: F.conv1d(ONES, torch.ones(1, 2, 4)),
        lambda: F.conv1d(ONES, torch.ones(1, 2, 1), stride=0),
        lambda: F.conv1d(ONES, torch.ones(1, 2, 1).half()),
        lambda: F.conv_transpose1d(ONES, torch.ones(2, 2, 1), output_padding=1),
        lambda: F.scaled_dot_product_attention(ONES, ONES.T, ONES),
        lambda: F.scaled_dot_product_attention(ONES, ONES.half(), ONES),
        lambda: ONES.clone().uniform_(2, 1),
        lambda: ONES.clone().normal_(0, -1),
        lambda: (2 * ONES).bernoulli(),
        lambda: torch.multinomial(-ONES, 1),
        lambda: torch.multinomial(0 * ONES, 2, True),
        lambda: torch.normal(ONES, -ONES),
    ],
)
def test_a_bad_call_gets_pytorchs_own_error(call):
    with pytest.raises((RuntimeError, IndexError)) as stock:
        call()
    with portable(), pytest.raises(stock.type) as ours:
        call()
    assert str(ours.value) == str(stock.value)


def test_a_destination_that_partly_overlaps_is_refused():
    x = torch.arange(5.0)
    with portable(), pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    assert x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ONES.long() / 4,
        lambda: ONES.long() * 2.5,
        lambda: ONES.half() + ONES,
        lambda: ONES.half().add_(ONES),
        lambda: ONES * torch.tensor(2.0, dtype=torch.float64),
        lambda: ONES.double() / 3 + 1,
        lambda: 1 - ONES.int(),
        lambda: torch.arange(5) % 2.5,
        lambda: torch.arange(5).int() % 2,
        lambda: F.hardtanh(torch.arange(5), 1, 3),
        lambda: ONES.long() - ONES.half(),
        lambda: ONES.scatter_add(1, ONES[:, :1].long(), ONES),
        lambda: ONES.bool().sum(),
        lambda: ONES.long().sum(dtype=torch.float32),
        lambda: ONES.double().mean(0),
        lambda: ONES.T * 2,
        lambda: torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last) + torch.ones(3, 1, 1),
        lambda: torch.add(ONES, 2, out=torch.empty(0)),
        lambda: torch.mm(ONES, ONES.T, out=torch.empty(0)),
        lambda: torch.sum(ONES, 1, out=torch.empty(0)),
        lambda: torch.addmm(torch.ones(2), ONES, ONES.T, beta=2, alpha=3),
        lambda: ONES[:, :0] @ ONES.T[:0],
    ],
)
def test_a_result_has_pytorchs_type_and_strides(call):
    stock = call()
    with portable():
        ours = call()
    assert same(ours, stock) and ours.stride() == stock.stride()


def test_tensors_without_values_pass():
    with portable():
        assert (torch.ones(2, 3, device="meta") @ torch.ones(3, 4, device="meta")).add(1).i0().shape == (2, 4)


@pytest.mark.slow
def test_compiled_code_has_the_eager_bits():
    def function(x):
        return (x.exp() * x).sum()

    compiled, x = torch.compile(function), torch.randn(1000)
    with portable():
        assert same(compiled(x), function(x)) and same(torch.compile(function)(x), function(x))


def test_a_build_that_gives_other_bits_is_refused(monkeypatch):
    monkeypatch.setattr(self_test, "_passed", False)
    monkeypatch.setattr(self_test.core, "matmul", lambda rank, a, b, bias=0: a @ b + bias)
    with pytest.raises(RuntimeError, match=r"self-test.*products"), portable():
        pass
    assert not samebits.is_enabled()
