"""Seeded random arguments give what live TensorFlow gives: results, gradients and refusals."""

import numpy as np
import pytest
import random_calls
from modes import MODES

from samebits import tfops
from samebits.audit.callers.lookup import caller_for

OPS = [name for name in tfops.__all__ if name != "choice"]


def split(name, args):
    arrays = {key: x for key, x in args.items() if isinstance(x, np.ndarray)}
    fixed = ("condition", "x") if name == "zeta" else ("condition",)
    wanted = [key for key, x in arrays.items() if x.dtype.kind == "f" and key not in fixed]
    return arrays, {key: x for key, x in args.items() if key not in arrays}, wanted


def as_tuple(found):
    return tuple(found) if isinstance(found, tuple) else (found,)


def calls(name, count):
    """Each with TensorFlow's results and gradients, or None if it refuses."""
    import tensorflow as tf

    caller, theirs = caller_for("tensorflow"), random_calls.in_tensorflow(name)
    for seed in range(count):
        draw = random_calls.Draw(seed)
        arrays, settings, wanted = split(name, getattr(random_calls, name)(draw))

        def function(settings=settings, **given):
            return as_tuple(theirs(**given, **settings))

        try:
            last = caller.prepare(function, arrays)()[0][-1]
        except (tf.errors.InvalidArgumentError, ValueError):
            yield arrays, settings, wanted, None, None
            continue
        cotangent, wanted = draw.array(last.shape), wanted if np.isfinite(last).all() else []
        yield arrays, settings, wanted, cotangent, caller.prepare(function, arrays, wanted, cotangent)()


def assert_near(found, right, note):
    for ours, theirs in zip(found, right, strict=True):
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind), note
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, err_msg=str(note))


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize(
    ("frameworks", "count"),
    [
        pytest.param(("numpy", "torch", "tensorflow"), 30, id="eager"),
        pytest.param(("jax",), 3, id="jax"),
        pytest.param(("numpy", "torch", "tensorflow"), 400, id="eager-many", marks=pytest.mark.slow),
        pytest.param(("jax",), 40, id="jax-many", marks=pytest.mark.slow),
    ],
)
def test_random_arguments(name, frameworks, count):
    answered = 0
    for arrays, settings, wanted, cotangent, right in calls(name, count):
        answered += right is not None
        for caller in map(caller_for, frameworks):

            def function(settings=settings, **given):
                return as_tuple(getattr(tfops, name)(**given, **settings))

            constants = [key for key in arrays if key not in wanted and key not in ("x", "q")]
            prepared = caller.prepare(function, arrays, wanted * (right is not None), cotangent, constants)
            if right is None:
                with pytest.raises(
                    (ValueError, IndexError), match=rf"{name}: .*\b({'|'.join([*arrays, *settings])})\b"
                ):
                    prepared()
                continue
            results, grads = prepared()
            assert_near(results, right[0], (caller.name, arrays, settings))
            assert_near(grads, right[1] * (caller.name != "numpy"), (caller.name, "gradient", arrays, settings))
    assert answered >= count // 3


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize(
    ("how", "count"),
    [("dynamic", 2), *(pytest.param(how, 12, marks=pytest.mark.slow) for how in ("dynamic", "function", "xla"))],
)
def test_in_tensorflows_graphs(name, how, count):
    mode, answered = MODES[f"tensorflow-{how}"], [call for call in calls(name, 4 * count) if call[-1]][:count]
    assert len(answered) == count

    def check(arrays, settings, wanted, cotangent, right):
        def function(cotangent, *given):
            named = dict(zip(arrays, given, strict=True))
            results = as_tuple(getattr(tfops, name)(**named, **settings))

            def last(*inputs):
                return as_tuple(getattr(tfops, name)(**named | dict(zip(wanted, inputs, strict=True)), **settings))[-1]

            return results, mode.pull(last, cotangent, *(named[key] for key in wanted))[1] if wanted else []

        for found, theirs in zip(mode(function, cotangent, *arrays.values()), right, strict=True):
            assert_near(found, theirs, (arrays, settings))

    for call in answered:
        check(*call)
