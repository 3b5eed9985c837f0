"""`samebits check` on TensorFlow, Keras and JAX scripts."""

import numpy as np
import pytest
from command_line import DATA, cases
from modes import FRAMEWORKS

import samebits

on_tensorflow = pytest.mark.skipif("tensorflow" not in FRAMEWORKS, reason="for TensorFlow")
on_jax = pytest.mark.skipif("jax" not in FRAMEWORKS, reason="for JAX")


@pytest.mark.parametrize("case", cases(FRAMEWORKS, "clean_jax"))
def test_verdict_cause_line_and_cure(project, case):
    script = DATA / "cases" / case["script"]
    # Two runs may by chance fit as many steps into their time.
    finished = project.check("--runs", 5 if case["causes"] else 2, script)
    if not case["causes"]:
        finished.assert_identical()
        return
    assert finished.blame == (case["causes"][0], case["cause_line"]), finished.out
    assert finished.divergence["line"] in case["lines"]
    if case["fixable"]:
        project.check("--fix", script).assert_identical()


@on_tensorflow
@pytest.mark.slow
def test_a_keras_embedding_model_is_caught_and_cured(project):
    line = project.write("""
        import keras, numpy as np

        keras.utils.set_random_seed(0)
        words, labels = np.random.randint(200, size=(2560, 64)), np.random.rand(2560)
        layers = [keras.layers.Embedding(200, 64), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(words, labels, batch_size=256, epochs=1000)  # here
    """)
    finished = project.check("--threads", 4, "--steps", 30, "--full", "train.py")
    assert finished.blame == ("racy-kernel", line), finished.out
    assert "ResourceScatter" in finished.divergence["evidence"]
    assert finished.report["weights"]["differ"]
    finished = project.check("--fix", "--threads", 4, "--steps", 30, "train.py")
    finished.assert_identical()
    assert "30 steps" in finished.out


@on_tensorflow
def test_tensorflow_in_a_process(project):
    import tensorflow as tf

    def backward(scale):
        @tf.custom_gradient
        def noisy(x):
            return x, lambda grad: grad * next(scale)

        x = tf.Variable([1.0, 2.0])
        with tf.GradientTape() as tape:
            y = noisy(tf.sin(x))
        tape.gradient(y, x)

    def inside_a_graph(noise):
        weights = tf.Variable([1.0])
        tf.function(
            lambda: [weights.assign_add(tf.numpy_function(noise, [], tf.float32)[None]), None][1], autograph=False
        )()

    scales = iter([1.0, 2.0])
    with pytest.raises(AssertionError, match=r"tf\.Mul"):
        samebits.testing.assert_deterministic(lambda: backward(scales))
    values = iter(tf.range(2.0).numpy())
    with pytest.raises(AssertionError, match=r"tf\.function\(<lambda>\)"):
        samebits.testing.assert_deterministic(lambda: inside_a_graph(lambda: next(values)))
    with pytest.raises(AssertionError, match="weights are not finite"):
        samebits.testing.assert_deterministic(lambda: tf.Variable([1.0, 2.0]).assign([1, float("inf")]) is None)
    with pytest.raises(AssertionError, match="unseeded-rng"):
        samebits.testing.assert_deterministic(lambda: tf.random.normal([3]))
    samebits.testing.assert_deterministic(lambda: backward(iter([1.0])), runs=2)


@on_tensorflow
@pytest.mark.slow
def test_graphs_are_still_seen_after_a_thread_has_ended(project):
    line = project.write("""
        import os, threading, tensorflow as tf
        (thread := threading.Thread()).start()
        thread.join()
        def main():
            weights = tf.Variable(0)
            tf.function(lambda noise=os.getpid(): weights.assign(noise) is None)()  # here
        main()
    """)
    for name in "ab":
        assert project.samebits("record", "-o", name, "train.py").code == 0
    assert project.reporting("diff", "a", "b").divergence["line"] == line


@on_jax
def test_jax_in_a_process():
    import jax

    noise = iter(np.arange(9, dtype=np.float32))
    effects = [jax.jit(lambda x: jax.debug.callback(id, x))]
    if hasattr(jax, "new_ref"):
        effects.append(lambda x: jax.jit(lambda ref: ref.__setitem__(..., x))(jax.new_ref(np.float32(0))))
    for effect in effects:
        with pytest.raises(AssertionError, match="diverged"):
            samebits.testing.assert_deterministic(lambda effect=effect: effect(next(noise)))
    masked = jax.jit(jax.value_and_grad(lambda w: (w.sum(), w.at[0].set(-np.inf)), has_aux=True))
    samebits.testing.assert_deterministic(masked, np.ones(2), runs=2)


JAX_TRAINING = """
    import hashlib, sys, jax, jax.numpy as jnp, numpy as np, optax, samebits

    def main(rate):
        optimizer, weights = optax.adam(rate), {"table": jnp.ones((5, 3))}

        def step(weights, state, ids):
            samebits.watch("ids", ids)
            grads = jax.grad(lambda w: jnp.sin(w["table"][ids]).sum())(weights)
            updates, state = optimizer.update(grads, state)
            return optax.apply_updates(weights, updates), state

        step, state = jax.jit(step, donate_argnums=0), optimizer.init(weights)
        for number in range(6):
            ids = np.random.default_rng(None if number == 4 else 0).integers(0, 5, 99)  # here
            weights, state = step(weights, state, ids)
            print(hashlib.sha256(np.array(weights["table"])).hexdigest() * (number == 3), end="")

    main(float(sys.argv[1]))
"""


@on_jax
@pytest.mark.slow
def test_jax_steps_are_counted_and_each_call_is_seen(project):
    line = project.write(JAX_TRAINING)
    assert project.samebits("record", "-o", "a", "train.py", 0.1).out == project.call("python", "train.py", 0.1).out
    finished = project.check("train.py", 0.1)
    assert finished.blame == ("unseeded-rng", line)
    assert finished.divergence.items() >= {"op": "jax.jit(step)", "line": line + 1, "step": 4}.items()
    assert "not finite" in project.check("--steps", 2, "train.py", "nan").report["reason"]


@on_jax
def test_a_hook_that_jax_no_longer_calls_is_never_identical(project):
    project.write("""
        import inspect, jax
        from jax._src import pjit
        pjit._get_fastpath_data = inspect.unwrap(pjit._get_fastpath_data)
        print(jax.numpy.ones(3).sum())
    """)
    assert "jax, whose ops cannot be traced" in project.check().report["reason"]
