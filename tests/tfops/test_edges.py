"""Where TensorFlow is itself wrong, exact gradients, types, and what every framework must agree on."""

import math
import warnings

import numpy as np
import pytest
import torch
from hard_inputs import as_numpy, assert_same_bytes, hard_values
from scipy import special, stats

from samebits import ops, tfops
from samebits.arrays.lookup import adapter_of
from samebits.audit.callers.lookup import FRAMEWORKS, caller_for
from samebits.frameworks.jax.arrays.graph_ops import with_64_bits
from samebits.kernels.codes import DTYPES, TYPE_NAMES

differentiable = pytest.mark.parametrize("name", FRAMEWORKS[:3])
everywhere = pytest.mark.parametrize("name", FRAMEWORKS)
INF, NAN = math.inf, math.nan


def run(name, op, wanted=(), cotangent=None, constants=(), **args):
    arrays = {key: x for key, x in args.items() if isinstance(x, np.ndarray)}

    def function(**given):
        found = getattr(tfops, op)(**args | given)
        return tuple(found) if isinstance(found, tuple) else (found,)

    with with_64_bits():
        results, grads = caller_for(name).prepare(function, arrays, wanted, cotangent, constants)()
    return results + grads


def converted(name, array):
    module = caller_for(name).module
    own = {"numpy": np.zeros, "torch": torch.zeros}.get(name) or (module.numpy if name == "jax" else module).zeros
    found = adapter_of(own(())).from_numpy(array)
    return found.tensor if name == "tensorflow" else found


@differentiable
def test_softmax_cross_entropy_with_a_masked_class_and_labels_that_do_not_sum_to_1(name):
    labels, logits = np.array([[1.0, 2.0, 0.0]]), np.array([[0.0, 0.0, -INF]])
    loss, grad = run(name, "softmax_cross_entropy_with_logits", ["logits"], np.ones(1), labels=labels, logits=logits)
    np.testing.assert_allclose(loss, [3 * math.log(2)], 1e-15)
    np.testing.assert_allclose(grad, [[0.5, -0.5, 0]], 1e-15)
    assert run(name, "softmax_cross_entropy_with_logits", labels=labels[:, ::-1].copy(), logits=logits)[0] == INF


@everywhere
def test_other_right_answers_where_tensorflow_is_wrong(name):
    x = np.arange(6.0).reshape(2, 3)
    with pytest.raises(ValueError, match="tensordot: axes"):
        run(name, "tensordot", a=x, b=x.reshape(3, 2), axes=2)
    for stride in (0, -2):
        (row,) = run(name, "strided_slice", input=x, begin=[1], end=[-9], strides=[stride], shrink_axis_mask=1)
        assert row.tolist() == [3, 4, 5]
    shapes = [run(name, "where", constants=["condition"], condition=np.array(value))[0].shape for value in (2.0, False)]
    assert shapes == [(1, 0), (0, 0)]
    found = run(
        name, "log_matrix_determinant", input=np.array([[[NAN, 1], [1, 1]], [[INF, 0], [0, 1]], [[0, 0], [0, 1]]])
    )
    np.testing.assert_array_equal(found, [[NAN, NAN, 0], [NAN, NAN, -INF]])
    assert [part.tolist() for part in run(name, "log_matrix_determinant", input=np.zeros((1, 0, 0)))] == [[1], [0]]


@everywhere
def test_float64_keeps_its_accuracy(name):
    x = np.array([0.1, 0.7]).reshape(1, 1, 2, 1)
    for found, right in [
        (run(name, "resize_bilinear", images=x, size=[1, 3]), [0.1, 0.1 + 0.6 * 2 / 3, 0.7]),
        (run(name, "local_response_normalization", input=x, alpha=0.3, beta=0.7), x / (1 + 0.3 * x**2) ** 0.7),
        (run(name, "huber_loss", labels=x * 0, predictions=x, weights=0.1, delta=0.3), 0.1 * (0.005 + 0.165) / 2),
        (run(name, "absolute_difference", labels=x * 0, predictions=x), 0.4),
        (run(name, "sigmoid_cross_entropy", labels=x, logits=x), np.mean(np.logaddexp(0, x) - x * x)),
    ]:
        assert found[0].dtype == np.float64
        np.testing.assert_allclose(found[0].ravel(), np.ravel(right), 1e-14)


@everywhere
def test_zeta_far_below_zero_and_at_its_limits(name):
    x, q = (
        np.array([2, 3, 3, 2, 2.5, INF, INF, INF, 2, NAN, 2]),
        np.array([-1e9 - 0.5, -40.25, -2, -2, -0.5, 0.5, 1, 2, INF, 1, NAN]),
    )
    right = [math.pi**2 - 1e-9, special.zeta(3, -40.25), NAN, INF, NAN, INF, 1, 0, 0, NAN, NAN]
    np.testing.assert_allclose(run(name, "zeta", x=x, q=q)[0], right, 1e-12)


READS = {
    "gather": {"indices": np.array([[0, 1, 0, 0, 1, 0] * 5] * 2), "axis": 2, "batch_dims": 1},
    "mirror_pad": {"paddings": [[0, 0], [3, 3], [4, 2], [1, 1]], "mode": "SYMMETRIC"},
    "extract_image_patches": {"sizes": [1, 3, 3, 1], "strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"},
    "choice": {"probabilities": [0.9, 0.1], "n": 40, "seed": 3},
}


@differentiable
@pytest.mark.parametrize("op", READS)
def test_a_gradient_that_accumulates_by_index_is_the_exact_sum(name, op):
    first = {"gather": "params", "mirror_pad": "input", "choice": "source"}.get(op, "images")
    places = getattr(tfops, op)(np.arange(1, 49).reshape(2, 3, 4, 2), **READS[op]) - 1
    cotangent = hard_values(np.random.default_rng(0), "cancelling", places.shape, "float32") / 2**40
    cotangent = np.where(abs(cotangent) > 1e-30, cotangent, 1 / 3).astype(np.float32)
    grad = run(name, op, [first], cotangent, **{first: np.ones((2, 3, 4, 2), np.float32)}, **READS[op])[1]
    exact, stock = ops.unsorted_segment_sum(cotangent, places, 48), np.zeros(49, np.float32)
    assert_same_bytes(grad.ravel(), exact)
    np.add.at(stock, places, cotangent)
    assert stock[:48].tobytes() != exact.tobytes()


@differentiable
def test_the_gradient_of_a_resize_is_summed_exactly(name):
    cotangent = np.float32([2.0**60, 1, 2, -(2.0**60)]).reshape(1, 1, 4, 1)
    images = np.ones((1, 1, 1, 1), np.float32)
    assert run(name, "resize_bilinear", ["images"], cotangent, images=images, size=[1, 4])[1].item() == 3


@differentiable
def test_nth_element_shares_its_gradient_among_infinities_and_keeps_its_zero(name):
    x = np.array([[INF, 1, INF], [-0.0, 0.0, -1], [NAN, 2, NAN]])
    values, grad = run(name, "nth_element", ["input"], np.ones(3), input=x, n=1)
    assert_same_bytes(values, tfops.nth_element(x, 1))
    assert grad.tolist() == [[0.5, 0, 0.5], [0.5, 0.5, 0], [0.5, 0, 0.5]]


MOVES = {
    "strided_slice": {"begin": [1, 2], "end": [-9, 0], "strides": [-1, -1]},
    "space_to_batch": {"block_shape": [2], "paddings": [[1, 0]]},
    "batch_to_space": {"block_shape": [2], "crops": [[1, 0]]},
    "reverse": {"axis": [1]},
    **READS,
}


@pytest.mark.parametrize("name", FRAMEWORKS[:3])
@pytest.mark.parametrize(
    "type_name",
    [pytest.param(kind, marks=[] if kind in ("bool", "uint32") else pytest.mark.slow) for kind in TYPE_NAMES],
)
def test_every_type_is_moved_unchanged(name, type_name):
    x = hard_values(np.random.default_rng(0), "wide", (2, 3, 4, 2), type_name)
    with with_64_bits():
        for op, args in MOVES.items():
            assert_same_bytes(getattr(tfops, op)(converted(name, x), **args), getattr(tfops, op)(x, **args), op)
        assert_same_bytes(tfops.where([True, False], converted(name, x), x[:1]), np.where([True, False], x, x[:1]))
        assert as_numpy(tfops.where(converted(name, x))).tolist() == np.argwhere(x).tolist()


@everywhere
@pytest.mark.parametrize("type_name", ["float16", "bfloat16"])
def test_16_bit_types_are_computed_in_float32(name, type_name):
    x = np.linspace(1.5, 400, 8).astype(DTYPES[type_name]).reshape(1, 2, 2, 2)
    for call in [
        tfops.local_response_normalization,
        lambda x: tfops.zeta(x[..., :1, :1] / 100 + 2, x),
        lambda x: tfops.linspace(x, 0, 5),
        lambda x: tfops.log_matrix_determinant(x)[1],
        lambda x: tfops.sigmoid_cross_entropy(x * 0, x),
        lambda x: tfops.softmax_cross_entropy_with_logits(x / 512, x),
    ]:
        found = as_numpy(call(converted(name, x)))
        assert found.dtype == x.dtype
        np.testing.assert_allclose(found.astype(np.float32), call(x.astype(np.float32)), 0.05, 1e-6)


@everywhere
def test_counts_and_settings_may_be_arrays(name):
    def own(value, dtype="int32"):
        return converted(name, np.array(value, dtype))

    found = tfops.linspace(0.0, 1.0, own(3))
    assert type(found) is type(own(3))
    assert_same_bytes(found, np.array([0, 0.5, 1], "float64" if name == "numpy" else "float32"))
    assert as_numpy(ops.bincount(own([1, 1, 5]), minlength=own(2), maxlength=own(4))).tolist() == [0, 2, 0, 0]
    assert as_numpy(tfops.mirror_pad(own([1, 2]), own([[1, 0]]), "reflect")).tolist() == [2, 1, 2]
    assert tfops.resize_bilinear(own([[[[1]]]]), [own(2), 3]).shape == (1, 2, 3, 1)
    assert as_numpy(tfops.tensordot(own([[1, 2]]), [3, 4], own([[1], [0]]))).tolist() == [11]
    assert as_numpy(tfops.huber_loss([0], own([4], "float32"), delta=own(2, "float32"))) == 6


def test_a_count_may_be_known_only_when_a_graph_runs():
    import tensorflow as tf

    def spaced(num):
        return tfops.linspace(tf.constant([0.0, 4.0]), 8.0, num), tfops.choice([5, 6], [1, 1], num, seed=num)

    graph = tf.function(spaced, [tf.TensorSpec([], tf.int32)])
    for num in (0, 1, 2, 5):
        assert graph(num)[0].numpy().tolist() == np.linspace([0, 4], 8, num).tolist()
        assert graph(num)[1].numpy().tolist() == tfops.choice([5, 6], [1, 1], num, seed=num).tolist()


def test_a_result_never_shares_memory_with_its_input(framework):
    x = framework(np.ones((1, 1, 2, 1)))
    for found in [
        tfops.strided_slice(x, [0], [1]),
        tfops.reverse(x, []),
        tfops.reverse(x, [0]),
        tfops.mirror_pad(x, [[0, 0]] * 4),
        tfops.space_to_batch(x, [1], [[0, 0]]),
        tfops.batch_to_space(x, [1], [[0, 0]]),
        tfops.resize_bilinear(x, [1, 2]),
        tfops.linspace(x, x, 1),
    ]:
        found += 1
        assert (x == 1).all()


def test_numpy_gets_arrays_and_no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for found in [
            tfops.zeta(0.5, -1),
            tfops.gather([1], 0),
            tfops.huber_loss([INF], [INF]),
            tfops.softmax_cross_entropy_with_logits([0, 1], [-INF, 0]),
            *tfops.log_matrix_determinant([[0]]),
        ]:
            assert type(found) is np.ndarray


@everywhere
@pytest.mark.parametrize(
    ("source_type", "probability_type"), [("float32", "float64"), ("float64", "float16"), ("float16", "float32")]
)
def test_choice_follows_its_distribution_with_the_same_draws_everywhere(name, source_type, probability_type):
    source, weights = np.arange(6).astype(source_type), np.array([4, 0, 1, 2, 0.5, 0.5], probability_type)
    (found,) = run(name, "choice", source=source, probabilities=weights, n=40_000, seed=7)
    assert_same_bytes(found, tfops.choice(source, weights.tolist(), 50_000, seed=7)[:40_000])
    counts, possible = np.bincount(found.astype(int), minlength=6), weights > 0
    assert counts[1] == 0
    assert stats.chisquare(counts[possible], 5000.0 * weights[possible].astype(float)).pvalue > 0.01
    assert (
        stats.chi2_contingency(np.histogram2d(found[1:].astype(int) > 1, found[:-1].astype(int) > 1, 2)[0]).pvalue
        > 0.01
    )


def test_choices_draws_are_the_same_in_every_release():
    assert tfops.choice(range(10), [1] * 10, 8, seed=0).tolist() == [6, 2, 0, 0, 8, 9, 6, 7]
    assert tfops.choice(range(10), [1] * 10, 8, seed=1).tolist() == [5, 9, 1, 9, 3, 4, 8, 4]
