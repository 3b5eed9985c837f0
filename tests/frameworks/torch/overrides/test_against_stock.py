"""With determinism on, PyTorch's functions keep their meaning: results, gradients and exception types."""

import contextlib
import dataclasses

import pytest
import torch
from hard_inputs import as_numpy, assert_same_bytes
from scatter_calls import NAMES, SCATTERS, Calls, attempt, outcome
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

import samebits
from samebits.frameworks.torch.overrides import exact

OPS = [op for op in op_db if op.name in NAMES]
SELECTIONS = ("kthvalue", "median", "nanmedian")
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
pytestmark = pytest.mark.filterwarnings("ignore")


def test_every_op_has_an_opinfo():
    assert {op.name for op in OPS} == NAMES


@each_op
def test_opinfo_samples(op):
    torch.set_num_threads(1)
    checked = 0
    for dtype in sorted(op.supported_dtypes("cpu"), key=str):
        # Stock rounds after every addition, which 16 bits cannot hide.
        close = {
            "equal_nan": True,
            **({"rtol": 0.1, "atol": 0.5} if dtype.itemsize == 2 and dtype.is_floating_point else {}),
        }
        close |= {"rtol": 1e-4, "atol": 1e-4} if dtype in (torch.float32, torch.complex64) else {}
        with_grad = dtype in op.supported_backward_dtypes("cpu") and op.supports_autograd and dtype.itemsize > 2
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=with_grad)) if dtype != torch.complex32 else []
        forms = [form for form in (op.op, op.method_variant, op.inplace_variant) if form]
        expected = [[outcome(form, sample) for form in forms] for sample in samples]
        with samebits.deterministic():
            for sample, stock in zip(samples, expected, strict=True):
                for form, (results, grads) in zip(forms, stock, strict=True):
                    our_results, our_grads = outcome(form, sample)
                    # Among equal values stock may pick any index.
                    compared = 1 if op.name in SELECTIONS else None
                    torch.testing.assert_close(our_results[:compared], results[:compared], **close)
                    if op.name not in SELECTIONS or all(map(torch.equal, our_results[1:], results[1:])):
                        torch.testing.assert_close(our_grads, grads, **close)
                    checked += 1
                if op.supports_out and not with_grad and (op.name not in SELECTIONS[1:] or len(results) == 2):
                    outs = tuple(result.new_empty(0) for result in results)
                    outcome(op.op, sample, out=outs if len(outs) > 1 else outs[0])
                    torch.testing.assert_close(outs[0], results[0], **close)
    assert checked


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.error_inputs_func and op.name != "median"], ids=lambda op: op.full_name
)
def test_opinfo_errors(op):
    errors = list(op.error_inputs("cpu"))
    samebits.enable_determinism()
    for error in errors:
        sample = error.sample_input
        with pytest.raises(error.error_type) as caught:
            op(sample.input, *sample.args, **sample.kwargs)
        assert not isinstance(caught.value, samebits.NondeterministicError)
    assert errors


@pytest.mark.parametrize("name", SCATTERS)
def test_random_calls_in_any_layout(name, monkeypatch):
    torch.set_num_threads(1)
    taken = []

    def counted(override):
        def kernel(*args, **kwargs):
            result = override.kernel(*args, **kwargs)
            if result is None:
                taken.append(False)
            return result

        return dataclasses.replace(override, kernel=kernel)

    def call(seed):
        calls = Calls(seed)
        args, kwargs = calls.arguments(name)
        if not samebits.is_enabled():
            # Stock's last write is the last in memory, which is the last in row-major order only then.
            args = tree_map_only(torch.Tensor, torch.Tensor.contiguous, args)
        before = calls.dst.clone()
        functional = attempt(getattr(torch.ops.aten, name), calls.dst, *args, **kwargs)
        return (
            functional,
            attempt(getattr(torch.ops.aten, f"{name}_"), calls.dst, *args, **kwargs),
            calls.dst,
            before,
            args,
        )

    monkeypatch.setattr(exact, "EXACT", tuple(map(counted, exact.EXACT)))
    expected, valid = [call(seed) for seed in range(1500)], 0
    samebits.enable_determinism()
    for seed, (stock, *_) in enumerate(expected):
        taken.clear()
        functional, in_place, dst, before, args = call(seed)
        note = f"seed {seed}: {stock!r}, {functional!r}"
        # PyTorch fails by a fault of its own, or the call has two faults and either may be named.
        if "INTERNAL ASSERT" in repr(stock) or (
            isinstance(stock, IndexError) and "not implemented" in repr(functional)
        ):
            continue
        if isinstance(stock, Exception):
            assert isinstance(functional, type(stock)), note
            assert isinstance(in_place, type(stock)), note
            assert torch.equal(dst, before), note
            continue
        assert not isinstance(functional, Exception), note
        for result in (functional, in_place, dst):
            torch.testing.assert_close(result, stock, msg=note)
        # What stock does is left to stock only if it changes nothing, or writes through one mask.
        masked = name == "index_put" and [i.dtype for i in args[0] if i is not None] in ([torch.bool], [])
        assert not taken or masked or torch.equal(stock, before), note
        valid += 1
    assert 400 < valid < 1450


@pytest.mark.parametrize("name", [name for name in SCATTERS if name != "index_reduce"])
def test_our_functions_match_pytorch_on_random_calls(name, framework):
    samebits.enable_determinism()
    valid = 0
    for seed in range(800):
        calls = Calls(seed)
        args, kwargs = calls.arguments(name)
        expected = attempt(getattr(torch.ops.aten, name), calls.dst, *args, **kwargs)
        converted = tree_map_only(torch.Tensor, lambda t: framework(as_numpy(t)), (calls.dst, *args))
        actual = attempt(getattr(samebits.ops, name), *converted, **kwargs)
        if isinstance(actual, Exception):
            # Through one mask, stock casts a value of another type.
            if "but input has type" in str(actual):
                assert args[-2 if name in ("put", "index_put", "scatter_reduce") else -1].dtype != calls.dst.dtype
                continue
            assert str(actual).startswith(f"{name}: "), (seed, actual)
            assert isinstance(expected, Exception) or torch.equal(expected, calls.dst), (
                seed,
                actual,
            )
        elif not isinstance(expected, Exception):
            assert type(actual) is type(converted[0])
            assert_same_bytes(actual, expected, seed)
            valid += 1
    assert valid > 250


@pytest.mark.parametrize(
    "call",
    [
        lambda index: torch.zeros(3).half().scatter(0, index, -1e9),
        lambda index: torch.zeros(3).char().index_add(0, index, torch.ones(1).char(), alpha=300),
        lambda index: torch.zeros(3).index_add(0, index, torch.ones(1), alpha=1j),
        lambda index: torch.segment_reduce(torch.ones(1).half(), "max", lengths=index + 1, initial=-1e9),
    ],
)
def test_a_number_that_overflows_the_type_is_refused_as_by_stock(call):
    for context in (contextlib.nullcontext(), samebits.deterministic()):
        with context, pytest.raises(RuntimeError, match="without overflow"):
            call(torch.tensor([0]))
