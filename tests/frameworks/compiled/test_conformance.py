"""`samebits.tfops` on TensorFlow and JAX arrays meets the stored conformance cases."""

import pytest
from conformance import CASES, array_of, assert_close, op_of, refusal
from modes import MODES

QUICK = ("tensorflow-eager",)


def call_of(mode, case):
    """Return a function that gives a case's results and gradients, and the arrays to call it with."""
    arrays = {name: array_of(x) for name, x in case["args"].items() if isinstance(x, dict)}
    wanted = list(case.get("grads", ()))
    if mode.is_eager:
        names = list(arrays)
    elif wanted or case["op"] in ("bincount", "where"):
        # Arrays that give the result's size stay constants when it is compiled.
        names = wanted
    else:
        names = [next(iter(arrays))]

    def call(*given):
        args, results = case["args"] | arrays | dict(zip(names, given, strict=False)), []

        def last(*inputs):
            results[:] = op_of(case)(**args | dict(zip(wanted, inputs, strict=True)))
            return results[-1]

        if not wanted:
            return op_of(case)(**args), []
        out, grads = mode.pull(last, given[-1], *(args[name] for name in wanted))
        return (*op_of(case)(**args)[:-1], out) if len(results) > 1 else (out,), grads

    return call, [arrays[name] for name in names] + [array_of(case["cotangent"]) for _ in wanted[:1]]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name in MODES
        if name.endswith(("eager", "function", "xla", "jit"))
    ],
)
def test_results_and_gradients(name):
    mode, cases = MODES[name], [case for case in CASES if not case.get("error")]
    if name == "tensorflow-xla":
        if pytest.importorskip("tensorflow").__version__.startswith("2.12."):
            pytest.skip("this version's XLA has no determinant, and a zeta of seven digits")
        # XLA's determinant misses a singular matrix, and its gradient has about six digits.
        cases = [case for case in cases if case["op"] != "log_matrix_determinant"]
    calls = [call_of(mode, case) for case in cases]

    def everything(*arrays):
        arrays = iter(arrays)
        return [call(*(next(arrays) for _ in inputs)) for call, inputs in calls]

    for case, (results, grads) in zip(
        cases, mode(everything, *(x for _, inputs in calls for x in inputs)), strict=True
    ):
        assert_close(results, case["outputs"], case["id"])
        assert_close(grads, case.get("grads", {}).values(), case["id"])


@pytest.mark.parametrize("name", [name for name in MODES if name.endswith("eager")])
def test_refusals(name):
    for case in [case for case in CASES if case.get("error")]:
        (call, inputs), (errors, message) = call_of(MODES[name], case), refusal(case)
        with pytest.raises(errors, match=message):
            MODES[name](call, *inputs)
