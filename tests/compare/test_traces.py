import itertools
from contextlib import ExitStack, closing

import numpy as np
import pytest
from command_line import DATA
from made_traces import shifted, trace_of, training

from samebits.compare.result import Cause, Verdict
from samebits.compare.traces import compare_traces
from samebits.trace.format import START
from samebits.trace.reader import Trace

A = training()


@pytest.fixture
def made(tmp_path):
    numbers = itertools.count()
    with ExitStack() as exits:
        yield lambda *ranks, **how: exits.enter_context(closing(trace_of(tmp_path / str(next(numbers)), *ranks, **how)))


@pytest.fixture
def compare(made):
    return lambda a, b, **how: compare_traces(made(a), made(b, **how))


def renamed(states):
    return [{f"net.{at}": state[name] for at, name in enumerate(reversed(state))} for state in states]


def test_other_names_in_another_order_are_no_change(compare):
    found = compare(A, renamed(A))
    assert (found.verdict, found.steps_compared, found.joined_at, found.warnings) == (Verdict.SAME, 6, None, [])
    assert not any(step.differs for step in found.weights)


@pytest.mark.parametrize("rewrite", [list, renamed])
def test_a_change_has_its_step_parameter_and_size(compare, rewrite):
    found = compare(A, rewrite(shifted(A, "head.weight", 4)))
    change = found.change
    assert (found.verdict, change.step, change.parameter, change.cause) == (Verdict.DIFFERENT, 4, "head.weight", None)
    assert 0.5e-3 < change.parameter_distance < 2e-3
    assert [list(step.parameters) for step in found.weights] == [[]] * 4 + [["head.weight"]] * 2
    assert all(any(word in limit for limit in found.limits) for word in ("rounding", "the op", "the cause"))


def test_a_difference_that_heals_still_counts(compare):
    assert compare(A, [*shifted(A, "head.bias", 2)[:4], *A[4:]]).change.step == 2


def test_other_initial_weights_are_named(compare):
    found = compare(A, training(seed=1))
    assert (found.change.step, found.change.cause, found.joined_at) == (0, Cause.INITIAL_WEIGHTS, None)


def test_a_resume_is_joined_even_if_its_first_step_differs(compare):
    found = compare(A, A[3:])
    assert (found.verdict, found.joined_at, found.steps_compared) == (Verdict.SAME, 3, 3)
    found = compare(A, shifted(A, "head.bias", 3)[3:])
    assert (found.verdict, found.joined_at, found.change.step, found.change.cause) == (Verdict.DIFFERENT, 3, 3, None)


def test_a_resume_is_joined_where_the_weights_stood_still(compare):
    accumulated = [A[at // 2] for at in range(12)]
    found = compare(accumulated, accumulated[5:])
    assert (found.verdict, found.joined_at) == (Verdict.SAME, 5)


def test_a_resume_is_joined_when_two_optimizers_take_turns(compare):
    turns = [{"ab"[at % 2]: A[at]["head.bias"]} for at in range(7)]
    found = compare([{"b": A[0]["head.bias"]}, *turns[1:]], [turns[1], {"b": -turns[3]["b"]}, *turns[4:]])
    assert (found.joined_at, found.change.step) == (2, 2)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_run_that_never_learns_is_not_the_same_as_one_that_does(compare, is_old):
    found = compare([A[0]] * 4, [A[0], *A[:3]], is_old=is_old)
    assert (found.verdict, found.joined_at, found.change.step) == (Verdict.DIFFERENT, None, 1)


def test_a_dropped_warm_up_is_no_resume(compare):
    assert compare([A[0], *A], A).verdict is Verdict.DIFFERENT


def test_a_shorter_run_is_the_same_with_a_warning(compare):
    found = compare(A, A[:3])
    assert (found.verdict, found.warnings) == (Verdict.SAME, ["only A goes on past 2 steps, to 6"])


def test_an_older_trace_gets_the_step_alone(compare):
    assert compare(A, A[2:], is_old=True).joined_at == 2
    found = compare(A, shifted(A, "head.weight", 4), is_old=True)
    assert (found.change.step, found.change.parameter) == (4, None)
    assert "older samebits" in found.limits[-1]
    with (
        closing(Trace(str(DATA / "format-1/fixed.trace"))) as a,
        closing(Trace(str(DATA / "format-1/seed-1.trace"))) as b,
    ):
        assert (compare_traces(a, a).verdict, compare_traces(a, b).change.step) == (Verdict.SAME, 0)


NAN = [*A[:3], {**A[3], "head.bias": np.full(64, np.nan, "f")}]


@pytest.mark.parametrize(
    ("a", "b", "status", "reason"),
    [
        (A, A, 1, "failed in B, with exit code 1"),
        (A, A[:1], 0, "B took no step"),
        (A[:4], A[3:], 0, "share no step"),
        (NAN, NAN, 0, "not finite"),
        ([{}, {}], [{}, {}], 0, "could not be seen"),
    ],
)
def test_what_proves_nothing_is_inconclusive(compare, a, b, status, reason):
    found = compare(a, b, status=status)
    assert (found.verdict, found.change) == (Verdict.INCONCLUSIVE, None)
    assert reason in found.reason


def test_weights_that_only_one_run_loses_are_a_difference(compare):
    change = compare(A, NAN).change
    assert (change.step, change.parameter, change.parameter_distance) == (2, "head.bias", None)


def test_every_rank_counts(made):
    assert compare_traces(made(A, A), made(shifted(A, "head.bias", 5), shifted(A, "head.bias", 1))).change.step == 1
    assert "no counterpart" in compare_traces(made(A), made(A, training(seed=1))).reason


JAX = """
    import contextlib, sys, jax, jax.numpy as jnp, optax, samebits
    how = sys.argv[1]
    x = jnp.arange(12.0).reshape(4, 3) / 9
    params = {"dense": {"kernel": jnp.ones((3, 3)), "bias": jnp.ones(3)}, "scale": jnp.float32(2)}
    optimizer = optax.adam(0.1)
    state = optimizer.init(params)
    def step(params, state, extra):
        loss = lambda p: (jnp.tanh(x @ p["dense"]["kernel"] + p["dense"]["bias"]) * p["scale"]).sum()
        grads = jax.grad(loss)(params)
        updates, state = optimizer.update(grads, state)
        updates["scale"] += extra
        return (grads if how == "logs" else None), state, optax.apply_updates(params, updates)
    step = jax.jit(step) if sys.argv[2] == "compiled" else step
    for at in range(5):
        with samebits.ignore() if how == "resumes" and at < 2 else contextlib.nullcontext():
            _, state, params = step(params, state, 0.01 * (how == "changes" and at >= 3))
"""
KERAS = """
    import os, sys
    how, os.environ["KERAS_BACKEND"] = sys.argv[1], sys.argv[2].removeprefix("eager ")
    import keras, numpy as np
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(3, name="a"), keras.layers.Dense(1, name="b")]
    model = keras.Sequential([keras.Input([3]), *layers], name="net")
    model.compile("adam", "mse", metrics=["mae"] if how == "logs" else [], run_eagerly="eager" in sys.argv[2])
    for at in range(5):
        if how == "changes" and at == 3:
            model.layers[1].bias.assign_add([0.01])
        model.train_on_batch(np.eye(3, dtype="f"), np.ones((3, 1), "f"))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "mode", "name"),
    [(JAX, mode, "scale") for mode in ("compiled", "eager")]
    + [(KERAS, mode, "net/b/bias") for mode in ("tensorflow", "eager tensorflow", "jax")],
    ids=lambda value: "" if "\n" in value else value,
)
def test_the_steps_of_other_frameworks(project, script, mode, name):
    pytest.importorskip("optax" if script is JAX else "keras")
    pytest.importorskip("tensorflow" if "tensorflow" in mode else "jax")
    project.write(script)

    def recorded(how):
        finished = project.samebits("record", "-o", how, "train.py", how, mode)
        assert finished.code == 0, finished.err
        return closing(Trace(str(project.folder / how)))

    with recorded("plain") as plain, recorded("logs") as logs, recorded("changes") as changes:
        same, change = compare_traces(plain, logs), compare_traces(plain, changes).change
        assert (same.verdict, same.steps_compared) == (Verdict.SAME, 5)
        assert (change.step, change.parameter) == (3, name)
        assert change.parameter_distance > 0
        assert plain.parameters(plain.streams()["main"], START)
        if script is JAX:
            with recorded("resumes") as resumes:
                found = compare_traces(plain, resumes)
            assert (found.verdict, found.joined_at) == (Verdict.SAME, 2)
