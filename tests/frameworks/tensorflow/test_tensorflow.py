"""TensorFlow's own functions while determinism is on."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hard_inputs import assert_same_bytes, hard_values
from modes import MODES
from tensorflow.python.framework.config import is_op_determinism_enabled
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import samebits
from samebits import fingerprint, ops, tfops

every_mode = pytest.mark.parametrize("mode", [name for name in MODES if "tensorflow" in name])
RNG = np.random.default_rng(0)
DATA = np.concatenate([hard_values(RNG, kind, (60, 2), "float32") for kind in ("cancelling", "ties", "subnormal")], 1)
IDS = np.sort(RNG.integers(0, 5, 60)).astype(np.int32)
BASE, ROWS = DATA[:5], RNG.permutation(60)
SUMS = ops.unsorted_segment_sum(DATA, IDS, 5)


def gradient_of(read, table, cotangent):
    with tf.GradientTape() as tape:
        tape.watch(table)
        out = read(table)
    return tf.convert_to_tensor(tape.gradient(out, table, cotangent))


def changed(variable, change):
    variable.assign(BASE)
    change(variable)
    return variable.read_value()


def calls(variable, is_xla):
    """Return functions of the data and the ids, by name, each with the result that it must give."""
    added, taken = ops.index_add(BASE, 0, IDS, DATA), ops.index_add(BASE, 0, IDS, DATA, alpha=-1)
    found = {
        "sum": (lambda x, i: tf.math.unsorted_segment_sum(x, i, tf.reduce_max(IDS) + 1), SUMS),
        "raw": (lambda x, i: tf.raw_ops.UnsortedSegmentSum(data=x, segment_ids=i, num_segments=5), SUMS),
        "mean": (lambda x, i: tf.math.unsorted_segment_mean(x, i, 5), ops.segment_mean(DATA, IDS)),
        "sqrt_n": (lambda x, i: tf.math.unsorted_segment_sqrt_n(x, i, 5), ops.unsorted_segment_sqrt_n(DATA, IDS, 5)),
        "sorted": (tf.math.segment_sum, SUMS),
        "sorted mean": (tf.compat.v1.segment_mean, ops.segment_mean(DATA, IDS)),
        "sparse": (lambda x, i: tf.sparse.segment_sum(x, ROWS, i), ops.segment_sum(DATA[ROWS], IDS)),
        "gather": (lambda x, i: gradient_of(lambda t: tf.gather(t, i), x[:5], x), SUMS),
        "columns": (
            lambda x, i: gradient_of(lambda t: tf.gather(t, i, axis=1), tf.ones((6, 5)), tf.transpose(x)),
            SUMS.T,
        ),
        "gather_nd": (
            lambda x, i: gradient_of(lambda t: tf.gather_nd(t, tf.stack([i, i * 0], 1)), x[:5, :1], x[:, 0]),
            SUMS[:, :1],
        ),
        "bincount": (lambda x, i: tf.math.bincount(i, x[:, 1], minlength=5, maxlength=5), SUMS[:, 1]),
        "rows": (lambda x, i: tf.math.bincount(i[None], x[None, :, 0], 5, 5, axis=-1), SUMS[None, :, 0]),
        "tensor": (lambda x, i: tf.tensor_scatter_nd_sub(BASE, i[:, None], x), taken),
        "add": (lambda x, i: changed(variable, lambda v: v.scatter_add(tf.IndexedSlices(x, i))), added),
        "sub": (lambda x, i: changed(variable, lambda v: v.scatter_sub(tf.IndexedSlices(x, i))), taken),
        "nd": (lambda x, i: changed(variable, lambda v: v.scatter_nd_add(i[:, None], x)), added),
    }
    if is_xla and tf.__version__ < "2.14":
        del found["bincount"], found["rows"]
    return found


@every_mode
def test_sums_are_exact_in_every_form(mode):
    cases = calls(tf.Variable(BASE), mode.endswith("xla"))

    def everything(x, i):
        return {name: call(x, i) for name, (call, _) in cases.items()}

    if mode.endswith("eager"):
        for name, found in MODES[mode](everything, DATA, IDS).items():
            assert found.tobytes() != cases[name][1].tobytes(), f"stock passes {name} too"
    samebits.enable_determinism()
    for name, found in MODES[mode](everything, DATA, IDS).items():
        assert_same_bytes(found, cases[name][1], name)


@pytest.mark.slow
def test_a_graph_that_was_traced_earlier_is_exact_under_xla_and_without_samebits(project):
    samebits.enable_determinism()
    module = tf.Module()
    module.table = tf.Variable(BASE)
    cases = {
        name: case for name, case in calls(module.table, False).items() if name in ("sum", "mean", "gather", "sub")
    }
    specs = tf.TensorSpec([None, 6], name="x"), tf.TensorSpec([None], tf.int32, name="i")
    module.run = tf.function(lambda x, i: {name: call(x, i) for name, (call, _) in cases.items()}, autograph=False)
    traced = module.run.get_concrete_function(*specs)
    module.sum = tf.function(lambda x, i: tf.math.unsorted_segment_sum(x, i, 5), specs)
    earlier = module.sum.get_concrete_function()
    convert_variables_to_constants_v2(earlier)
    assert_same_bytes(tf.function(lambda x, i: earlier(x, i), jit_compile=True)(DATA, IDS), SUMS)

    tf.saved_model.save(module, str(project.folder / "saved"), signatures=traced)
    np.savez(project.folder / "given.npz", x=DATA, i=IDS)
    project.write("""
        import sys
        sys.modules["samebits"] = None
        import numpy as np, tensorflow as tf
        saved, given = tf.saved_model.load("saved"), {k: tf.constant(v) for k, v in np.load("given.npz").items()}
        with tf.GradientTape() as tape:
            tape.watch(given["x"])
            sums = saved.sum(given["x"], given["i"])
        gradient = tape.gradient(sums, given["x"], sums)
        np.savez("found", gradient=gradient, **saved.signatures["serving_default"](**given))
    """)
    finished = project.call("python", "train.py")
    assert finished.code == 0, finished.err
    found = np.load(project.folder / "found.npz")
    assert_same_bytes(found["gradient"], SUMS[IDS])
    for name, (_, expected) in cases.items():
        assert_same_bytes(found[name], expected, name)


def test_calls_of_every_kind_give_what_stock_gives():
    x, ids, table = tf.reshape(tf.range(1.0, 13), (4, 3)), [0, 0, 1, 3], tf.Variable(tf.ones((5, 3)))
    words = tf.sparse.from_dense([[1, 2], [3, 0]])

    def second_derivative():
        return gradient_of(lambda t: gradient_of(lambda u: tf.math.segment_prod(u, ids), t, None), x, None)

    def jacobian():
        with tf.GradientTape() as tape:
            tape.watch(x)
            out = tf.math.unsorted_segment_mean(x, ids, 4)
        return tape.jacobian(out, x)

    def forward():
        with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
            out = 2 * tf.math.unsorted_segment_sum(x * x, ids, 4)
        return accumulator.jvp(out)

    def masked_gradient():
        return gradient_of(lambda t: tf.boolean_mask(t, table[:4, 0] * x[:, 0] > 1) ** 2, x, None)

    def named_in_a_session():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.math.unsorted_segment_sum([1.0, 2.0], [0, 0], 1, name="out")
            return session.run("out:0")

    def from_several_threads():
        total = tf.Variable([0.0])
        with ThreadPoolExecutor(4 if samebits.is_enabled() else 1) as pool:
            list(pool.map(lambda _: total.scatter_add(tf.IndexedSlices([1.0], [0])), range(300)))
        return total

    @tf.function
    def with_autograph(data):
        return tf.math.segment_sum(data, ids) if data[0, 0] > 0 else data

    unranked = [tf.TensorSpec(None), tf.TensorSpec(None, tf.int32)]
    cases = [
        lambda: tf.math.unsorted_segment_sum(
            tf.ragged.constant([[1.0], [2.0, 3.0]]), tf.ragged.constant([[0], [1, 0]]), 2
        ),
        lambda: tf.math.unsorted_segment_sum([[1, 2]], [0], 1),
        lambda: tf.math.unsorted_segment_sum(table, [[0, 1, -1]] * 5, np.int64(2), name="named"),
        lambda: tf.math.segment_sum(tf.zeros((0, 3)), tf.zeros(0, tf.int64)),
        lambda: tf.function(lambda d, i: tf.math.unsorted_segment_sum(d, i, 4), unranked)(x, ids),
        lambda: tf.function(lambda d, i: tf.math.bincount(i, d), unranked)(x[:, 0], ids),
        lambda: tf.math.bincount(ids, dtype=tf.float32),
        lambda: tf.scatter_nd([[[0, 1]], [[0, 1]]], [[1.0], [2.0]], [2, 2]),
        lambda: tf.Variable(x).scatter_add(tf.IndexedSlices(tf.constant(1.0), tf.constant([[0, 0]]))),
        lambda: tf.nn.embedding_lookup_sparse(table, words, None, combiner="sqrtn"),
        lambda: gradient_of(lambda t: tf.sparse.segment_mean(t, [0, 0, 2], [0, 1, 1], num_segments=3), x, None),
        lambda: tf.vectorized_map(lambda row: tf.math.unsorted_segment_sum(row, [1, 0, 1], 2), x),
        lambda: next(iter(tf.data.Dataset.from_tensors(x).map(lambda d: tf.math.segment_mean(d, ids)))),
        lambda: with_autograph.python_function(x) + tf.function(with_autograph.python_function)(x),
        tf.function(masked_gradient, jit_compile=True) if tf.__version__ >= "2.14" else masked_gradient,
        *(second_derivative, jacobian, forward, tf.function(forward), named_in_a_session, from_several_threads),
    ]
    expected = [np.asarray(case()) if case is not second_derivative else None for case in cases]
    samebits.enable_determinism()
    for number, (case, stock) in enumerate(zip(cases, expected, strict=True)):
        if stock is None:
            np.testing.assert_allclose(case(), [[1] * 3] * 2 + [[0] * 3] * 2, 1e-6)
        else:
            found = np.asarray(case())
            assert (found.shape, found.dtype) == (stock.shape, stock.dtype), number
            np.testing.assert_allclose(found, stock, 1e-6, err_msg=str(number))


@pytest.mark.parametrize("op", [ops.unsorted_segment_sum, ops.unsorted_segment_prod, lambda x, i, _: ops.take(x, i)])
def test_a_vectorized_map_keeps_the_gradient(op):
    rng = np.random.default_rng(0)
    x, ids = tf.constant(rng.integers(1, 4, (3, 5)), tf.float32), tf.constant(rng.integers(0, 2, (3, 5)))

    def member(row, own):
        return op(row, own, 2) * op(x[0], own, 2)

    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        looped = tf.stack([member(*pair) for pair in zip(x, ids, strict=True)])
        mapped = tf.vectorized_map(lambda pair: member(*pair), (x, ids))
    found, expected = (tape.gradient(out, x, looped).numpy() for out in (mapped, looped))
    assert expected.any()
    np.testing.assert_allclose(found, expected, 1e-6)


def test_forward_mode_follows_an_op_that_has_a_kernel_of_tensorflows():
    x, tangent = tf.zeros((1, 2, 3, 1)), tf.reshape(tf.range(6.0), (1, 2, 3, 1))
    with tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
        out = tfops.resize_bilinear(x, [3, 5])
    np.testing.assert_allclose(accumulator.jvp(out), tfops.resize_bilinear(tangent, [3, 5]), 1e-6)


def test_a_bad_call_gets_tensorflows_exception_and_writes_nothing():
    samebits.enable_determinism()
    variable, ones = tf.Variable(tf.zeros((2, 3))), tf.ones((2, 3))
    for call in [
        lambda: tf.math.unsorted_segment_sum(ones, [0, 2], 2),
        lambda: tf.math.unsorted_segment_sum(ones, [0], 2),
        lambda: tf.function(lambda i: tf.math.unsorted_segment_sum(ones, i, 2))(tf.constant([0, 2])),
        lambda: tf.math.segment_sum(ones, [1, 0]),
        lambda: tf.scatter_nd([[0], [2]], ones, [2, 3]),
        lambda: variable.scatter_add(tf.IndexedSlices(ones, tf.constant([0, 2]))),
        lambda: variable.scatter_add(tf.IndexedSlices(tf.ones((3, 2)), tf.constant([0, 1]))),
        lambda: variable.scatter_nd_sub([[0], [-1]], ones),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            call()
    assert not variable.numpy().any()


def test_cross_entropy_and_bias_add_repeat():
    samebits.enable_determinism(0)
    logits, bias, labels = tf.random.normal((4000, 100)), tf.random.normal((100,)), tf.range(4000) % 100

    def everything():
        with tf.GradientTape() as tape:
            tape.watch([logits, bias])
            shifted = tf.nn.bias_add(logits, bias)
            dense = tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(logits), shifted)
            losses = [dense, tf.nn.sparse_softmax_cross_entropy_with_logits(labels, shifted)]
        return losses, tape.gradient(losses, [logits, bias])

    for run in (everything, tf.function(everything)):
        assert len({fingerprint(run()) for _ in range(10)}) == 1


def test_settings_come_and_go():
    def state():
        variables = {name: value for name, value in os.environ.items() if name.startswith("TF_")}
        return is_op_determinism_enabled(), variables, fingerprint(tf.math.unsorted_segment_sum(DATA, IDS, 5))

    before, exceptions = state(), "TF_DISABLE_SEGMENT_REDUCTION_OP_DETERMINISM_EXCEPTIONS"
    with samebits.deterministic(allow=["tf.math.unsorted_segment_sum"]) as record:
        assert state()[0]
        assert (
            state()[1].items() >= {"TF_DETERMINISTIC_OPS": "1", "TF_CUDNN_DETERMINISTIC": "1", exceptions: "1"}.items()
        )
        assert ("A GPU keeps" in str(record), record.unavailable) == (True, ())
        with samebits.deterministic():
            assert exceptions not in os.environ
    for settings in ({"allow": ["tf.nn.depthwise_conv2d"]}, {"on_nondeterministic": "warn"}):
        with samebits.deterministic(**settings):
            assert os.environ["TF_DISABLE_DEPTHWISE_CONV_DETERMINISM_EXCEPTIONS"] == "1"
    assert state() == before
    assert not before[0]


def test_a_seed_reaches_tensorflow_and_keras():
    def draws():
        layer = tf.keras.layers.Dense(3)
        layer.build((None, 2))
        shuffled = list(tf.data.Dataset.range(20).shuffle(20))
        generators = tf.random.get_global_generator(), tf.random.Generator.from_non_deterministic_state()
        return list(map(fingerprint, [tf.random.normal([3]), layer, shuffled, *(g.normal([3]) for g in generators)]))

    found = []
    for seed in (1, 1, 1, 2):
        with samebits.deterministic(seed):
            found.append(draws())
    assert found[0] == found[1] == found[2]
    assert not set(found[2]) & set(found[3])


def test_a_missing_hook_is_named(monkeypatch):
    monkeypatch.delattr(sys.modules["tensorflow.python.ops.gen_math_ops"], "segment_mean")
    with pytest.warns(UserWarning, match="keeps its own deterministic kernels for segment_mean"):
        assert "segment_mean" in samebits.enable_determinism().unavailable[0]


@pytest.mark.slow
def test_a_private_module_that_has_moved_costs_only_the_feature_that_needs_it(project):
    project.write("""
        import sys, tensorflow as tf, samebits
        for moved in ("eager.forwardprop_util", "lib.io.file_io"):
            sys.modules[f"tensorflow.python.{moved}"] = None
        draws = []
        for _ in range(2):
            record = samebits.enable_determinism(0)
            draws.append(tf.random.normal([3]).numpy().tolist())
        assert draws[0] == draws[1]
        assert tf.math.segment_sum([1.0, 2.0], [0, 0]).numpy().tolist() == [3]
        print(*record.unavailable)
    """)
    finished = project.call("python", "train.py")
    assert finished.code == 0, finished.err
    assert "keeps its own deterministic kernels for any op" in finished.out
    assert "unseeded generators and listings stay as they are" in finished.err


def test_fingerprints():
    assert fingerprint(DATA) == fingerprint(tf.constant(DATA)) == fingerprint(tf.Variable(DATA))
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(3), tf.keras.layers.BatchNormalization()])
    assert fingerprint(model) == fingerprint(model.get_weights()) == fingerprint(model.weights)
    module, layer = tf.Module(), tf.keras.layers.Layer()
    module.parts, layer.scale = [model], tf.Variable(2.0)
    assert (fingerprint(module) != fingerprint([]), fingerprint(layer)) == (True, fingerprint([np.float32(2)]))
    optimizer = tf.keras.optimizers.Adam()
    optimizer.build(model.trainable_weights)
    odd = [optimizer, tf.constant(["a", "b"]), tf.constant(["ab", ""]), tf.ragged.constant([[1], []]), tf.sparse.eye(2)]
    assert len({*map(fingerprint, odd), fingerprint(tf.ragged.constant([[], [1]]))}) == 6
    with pytest.raises(ValueError, match="part of a graph"):
        tf.function(fingerprint, autograph=False)(tf.ones(1))
    assert isinstance(ops.take(model.weights[0], [0]), tf.Tensor)
