"""Portable mode refuses TensorFlow and JAX when they compute, and lets them be imported."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from modes import FRAMEWORKS

import samebits
from samebits.base import let_through

CALLS = {
    "eager": ("tensorflow", lambda tf: lambda x: tf.constant(x) * 2),
    "graph": ("tensorflow", lambda tf: tf.function(lambda x: x * 2, autograph=False)),
    "jit": ("jax", lambda jax: jax.jit(lambda x: x * 2)),
}
ONES = np.ones(2, np.float32)


def imported(name):
    if name not in FRAMEWORKS:
        pytest.skip(f"this run has no {name}")
    return importlib.import_module(name)


@pytest.mark.parametrize("kind", CALLS)
def test_a_computation_is_refused_in_any_thread_and_only_in_the_mode(kind, monkeypatch):
    monkeypatch.setattr(let_through, "ops", [])
    name, make = CALLS[kind]
    double = make(imported(name))
    samebits.enable_determinism()
    # Once it has run, a framework has a faster way to it.
    for _ in range(2):
        double(ONES)
    with samebits.deterministic(portable=True):
        with pytest.raises(samebits.NondeterministicError, match=r"test_unportable.py:\d+, but portable mode covers"):
            double(ONES)
        with ThreadPoolExecutor(1) as pool:
            assert isinstance(pool.submit(double, ONES).exception(), samebits.NondeterministicError)
        assert not let_through.ops
        with samebits.deterministic(allow=[name]) as record:
            assert list(double(ONES)) == [2, 2]
        assert record.let_through[0].lower().startswith(f"{name} at ")
        with samebits.deterministic(on_nondeterministic="warn"), pytest.warns(UserWarning, match="only PyTorch"):
            double(ONES)
    assert list(double(ONES)) == [2, 2]


def test_tensorflow_may_still_write_logs_and_keep_its_generators(tmp_path):
    tf = imported("tensorflow")
    pytest.importorskip("tensorboard")
    tf.random.get_global_generator(), importlib.import_module("keras").random.normal([1])
    with samebits.deterministic(0, portable=True):
        samebits.set_rng_state(samebits.get_rng_state())
        writer = tf.summary.create_file_writer(str(tmp_path))
        with writer.as_default():
            tf.summary.scalar("the loss", 0.5, step=1)
        writer.close()
    assert b"the loss" in next(tmp_path.iterdir()).read_bytes()


@pytest.mark.slow
def test_a_traced_script_may_import_and_start_both(project):
    project.write("""
        import jax, keras, tensorflow as tf, torch
        from torch.utils.tensorboard import SummaryWriter
        jax.devices(), tf.constant(1.0)
        with SummaryWriter("logs") as writer:
            writer.add_scalar("loss", (torch.ones(3) * 2)[0], 1)
    """)
    project.check("--portable", "--ignore", "logs", "train.py").assert_identical()
