"""`samebits.ops` on TensorFlow and JAX arrays gives NumPy's bytes, which other tests hold to the reference."""

import numpy as np
import pytest
from hard_inputs import FLOATS, KINDS, assert_same_bytes, hard_values
from modes import MODES

from samebits import ops
from samebits.kernels import reference
from samebits.kernels.codes import Start

every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def hard_columns(rng, rows, type_name):
    return np.concatenate([hard_values(rng, kind, (rows, 6), type_name) for kind in KINDS], 1)


def sweep(type_names, few, slow=()):
    """Run a test on every type in one mode that uses plain ops, and on `few` types in the others.

    Those others share the kernels that NumPy's arrays test.
    """
    full = "tensorflow-xla" if "tensorflow-xla" in MODES else "jax-export"
    cases = [(name, kind) for name in MODES for kind in type_names if name == full or kind in few]
    rows = [pytest.param(MODES[n], k, id=f"{n}-{k}", marks=pytest.mark.slow if k in slow else ()) for n, k in cases]
    return pytest.mark.parametrize(("mode", "type_name"), rows)


@sweep(FLOATS, FLOATS[1:])
def test_hard_sums_equal_the_reference(mode, type_name):
    rng = np.random.default_rng(0)
    # Segments of every length from none to dozens.
    src, ids = hard_columns(rng, 90, type_name), (rng.random(90) ** 3 * 23).astype(np.int32)
    base, dropping = hard_columns(rng, 200, type_name), np.where(ids == 1, -1, ids)

    def sums(base, src, ids, dropping):
        return ops.unsorted_segment_sum(src, dropping, 24), ops.index_add(base, 0, ids, src)

    fresh, kept = mode(sums, base, src, ids, dropping)
    assert_same_bytes(fresh, reference.reduce_rows(base[:24], dropping, src, "sum", Start.FRESH))
    assert_same_bytes(kept, reference.reduce_rows(base, ids, src, "sum", Start.KEEP))


@pytest.mark.parametrize("name", [name for name in MODES if name in ("tensorflow-xla", "jax-export")])
def test_constants_that_xla_folds_give_the_same_bytes(name):
    """Left to itself, XLA skips the loop that sums ones, and forgets that a constant was transposed."""
    square, ids = np.arange(36, dtype="float32").reshape(6, 6), np.array([0, 1, 1, 3, 5, 1])

    def calls(x):
        return (
            ops.unsorted_segment_sum(x[0, 1:2], ids[:1], 2),
            ops.index_add(x, 1, ids, x, alpha=2),
            ops.kthvalue(x * x - 20 * x, 2, 0).values,
        )

    def constant():
        if "jax" in name:
            import jax.numpy as jnp

            return jnp.asarray(square)
        from tensorflow.compiler.tf2xla.python import xla

        # Only XLA can fold this op.
        return xla.pad(square, 0.0, [0, 0], [0, 0], [0, 0])

    for found, expected in zip(MODES[name](lambda: calls(constant())), calls(square), strict=True):
        assert_same_bytes(found, expected)


@sweep([*FLOATS, "complex64", "int8", "uint64", "bool"], ["bfloat16", "uint64"], ["float16", "float64", "complex64"])
def test_the_other_reductions_equal_numpys(mode, type_name):
    rng = np.random.default_rng(1)
    base, src, ids = hard_columns(rng, 12, type_name), hard_columns(rng, 40, type_name), rng.integers(0, 11, 40)
    is_inexact, is_real = "float" in type_name or "complex" in type_name, "complex" not in type_name
    calls = {"copy": lambda base, src, ids: ops.index_copy(base, 0, ids, src)}
    by_segment = ["mean", "sqrt_n"] if is_inexact else ["sum", "prod"]
    by_scatter = [] if type_name == "bool" else ["mean"]
    if is_real:
        by_segment += ["min", "max"]
        by_scatter.append("amax")
    for how in by_segment:
        calls[how] = lambda base, src, ids, how=how: getattr(ops, f"unsorted_segment_{how}")(src, ids, 12)
    for how in by_scatter:
        calls[f"scatter {how}"] = lambda base, src, ids, how=how: ops.scatter_reduce(
            base[:, 7], 0, ids, src[:, 30], how
        )
    if is_real:
        calls["kthvalue"] = lambda base, src, ids: ops.kthvalue(src, 17, 0).indices
        calls["median"] = lambda base, src, ids: ops.median(src, 0).values
        calls["alpha"] = lambda base, src, ids: ops.index_add(base, 0, ids, src, alpha=0.3 if is_inexact else 3)
    found = mode(lambda *arrays: {name: call(*arrays) for name, call in calls.items()}, base, src, ids)
    for name, call in calls.items():
        pair = found[name], call(base, src, ids)
        if type_name == "bfloat16" and name in ("copy", "median") and not mode.is_eager:
            # On some CPUs, XLA's code drops the payload of a NaN that it only copies.
            pair = [np.where(x != x, x.dtype.type("nan"), x) for x in pair]
        assert_same_bytes(*pair, name)


INDEXING = {
    "index_add": lambda x, y, i: ops.index_add(x, 1, i[0], y, alpha=2),
    "scatter_add": lambda x, y, i: ops.scatter_add(x, 1, i, y),
    "scatter": lambda x, y, i: ops.scatter(x, 1, i[:2, :5], y),
    "index_put": lambda x, y, i: ops.index_put(x, (i[0] // 2, i[1] - 4), y[0], True),
    "broadcast": lambda x, y, i: ops.index_put(x, (None, i), y[0, :1], True),
    "put": lambda x, y, i: ops.put(x, i * 3 - 5, y, True),
    "take": lambda x, y, i: ops.take(y, i - 2) + ops.take(x, i),
}


@every_mode
def test_index_ops_and_their_gradients_have_the_bytes_that_pytorch_gets(mode):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(2)
    x, y = (hard_values(rng, "wide", shape, "float32") for shape in ((3, 4), (3, 20)))
    index, weights = rng.integers(0, 4, (3, 20)), hard_values(rng, "wide", (3, 20), "float32")

    def everything(x, y, index, weights):
        return {
            name: mode.pull(
                lambda x, y, call=call: call(x, y, index), weights if name == "take" else weights[:, :4], x, y
            )
            for name, call in INDEXING.items()
        }

    for name, (out, grads) in mode(everything, x, y, index, weights).items():
        inputs = [torch.tensor(array, requires_grad=True) for array in (x, y)]
        expected = INDEXING[name](*inputs, torch.tensor(index))
        assert_same_bytes(out, expected, name)
        pulled = torch.autograd.grad(expected, inputs, torch.tensor(weights[:, : expected.shape[1]]))
        for grad, other in zip(grads, pulled, strict=True):
            assert_same_bytes(grad, other, name)


@every_mode
def test_an_index_out_of_range_is_refused_or_under_xla_dropped(mode):
    x, index = np.ones((2, 3), np.float32), np.array([[0, 3], [-1, 1]])
    for call, dropped in [
        (lambda x, i: ops.scatter_add(x, 1, i, x), [[2, 1, 1], [1, 2, 1]]),
        (lambda x, i: ops.unsorted_segment_sum(x, i[0], 2), [[1, 1, 1], [0, 0, 0]]),
        (lambda x, i: ops.take(x, i * 2), [[1, 0], [1, 1]]),
    ]:
        if mode.raises:
            with pytest.raises(Exception, match=r"out of range|num_segments is 2"):
                mode(call, x, index)
        else:
            assert mode(call, x, index).tolist() == dropped


@pytest.mark.parametrize("name", [name for name in MODES if not name.endswith(("xla", "export"))])
def test_products_are_exact_wherever_our_kernels_run(name):
    rng = np.random.default_rng(3)
    data, ids = np.exp(0.02 * rng.standard_normal((500, 4))), rng.integers(0, 3, 500)
    found = MODES[name](lambda data, ids: ops.unsorted_segment_prod(data, ids, 4), data, ids)
    assert_same_bytes(found, ops.unsorted_segment_prod(data, ids, 4))
