from contextlib import closing

import numpy as np
import pytest
from made_traces import shifted, trace_of, training

from samebits.base.errors import UsageError
from samebits.check import weights
from samebits.trace import stream
from samebits.trace.weights import sketch


@pytest.mark.parametrize("shape", [(7,), (768,), (50, 64), (300, 256)])
@pytest.mark.parametrize("kind", ["noise", "one bit", "a shift", "rows that cancel"])
def test_a_parameters_distance_is_estimated_within_a_small_factor(tmp_path, shape, kind):
    chance = np.random.default_rng(0)
    a, noise = chance.standard_normal(shape, "f"), chance.standard_normal(shape, "f") / 1000
    b = {"noise": a + noise, "one bit": a.copy(), "a shift": a + 0.001, "rows that cancel": a + noise - noise.mean(0)}[
        kind
    ]
    b.flat[5] = np.nextafter(b.flat[5], np.float32(9))
    with closing(trace_of(tmp_path / "a", [{"w": a}] * 2)) as x, closing(trace_of(tmp_path / "b", [{"w": b}] * 2)) as y:
        estimate = weights.first_weight_difference(x, y).parameters["w"]
    ratio = estimate * np.linalg.norm(a) / np.linalg.norm(a - b)
    # A shift adds up within each of the sketch's columns.
    assert 1 / 3 < ratio < (10 if kind == "a shift" and a.size > 10_000 else 3)


def test_the_sketch_of_all_weights_is_still_their_sums_in_61_bins():
    arrays = [np.arange(size, dtype="f") for size in (5, 10_000)]
    expected = sum(np.bincount(np.arange(x.size) % 61, x, 61) for x in arrays)
    assert sketch(arrays).sums == expected.tobytes()


def test_a_long_run_keeps_fewer_sketches_and_still_gives_the_step_and_the_parameter(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_DENSE_STEPS", 8)
    monkeypatch.setattr(weights, "_MOST_POINTS", 4)
    states = training(32)
    with closing(trace_of(tmp_path / "a", states)) as a:
        with closing(trace_of(tmp_path / "b", shifted(states, "head.bias", 13))) as b:
            steps, difference = weights.weight_distances(a, b), weights.first_weight_difference(a, b)
        kept = [step for (step,) in a.query("SELECT step FROM parameters WHERE sketches NOTNULL ORDER BY step")]
    assert kept == [*range(8), 8, 10, 12, 14, 16, 20, 24, 28]
    assert (difference.step, difference.parameters) == (13, {"head.bias": None})
    assert difference.distance > 0
    assert [step.step for step in steps if step.differs] == [13, 16, 24, 31]
    assert [step.step for step in steps if step.parameters] == [16, 24]


def test_a_run_that_asks_for_no_sketches_has_a_few(tmp_path):
    with closing(trace_of(tmp_path / "a", training(9), sketches=False)) as trace:
        assert trace.query("SELECT step FROM steps WHERE sketch NOTNULL") == [(0,), (1,), (3,), (7,)]


@pytest.mark.parametrize(
    "damage",
    ["parameters SET hashes = x'00'", "parameters SET sketches = zeroblob(72)", "layouts SET parameters = '[1]'"],
)
def test_damaged_parameters_are_reported(tmp_path, damage):
    with closing(trace_of(tmp_path / "a", training(1))) as trace:
        trace.query(f"UPDATE {damage}")
        with pytest.raises(UsageError, match="damaged"):
            trace.parameters(trace.streams()["main"], 0)
