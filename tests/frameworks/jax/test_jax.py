"""JAX's own scatters while determinism is on, and ours under its transforms."""

import dataclasses
import os

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest
from hard_inputs import assert_same_bytes, hard_values
from jax import lax
from jax.test_util import check_grads
from modes import MODES

import samebits
from samebits import fingerprint, ops, tfops
from samebits.frameworks.jax import xla_flags
from samebits.frameworks.jax.arrays.graph_ops import with_64_bits

RNG = np.random.default_rng(0)
DATA = np.concatenate([hard_values(RNG, kind, (60, 2), "float32") for kind in ("cancelling", "ties", "subnormal")], 1)
IDS, BASE = RNG.integers(0, 5, 60).astype(np.int32), DATA[:5]
SUMS, ADDED = ops.unsorted_segment_sum(DATA, IDS, 5), ops.index_add(BASE, 0, IDS, DATA)

CALLS = {
    "segment_sum": (lambda x, i: jax.ops.segment_sum(x, i, 5), SUMS),
    "add": (lambda x, i: x[:5].at[i - 5].add(x), ADDED),
    "columns": (lambda x, i: x[:5].T.at[:, i].add(x.T), ADDED.T),
    "gradient": (lambda x, i: jax.vjp(lambda table: table[i], x[:5])[1](x)[0], SUMS),
    "vmap": (lambda x, i: jax.vmap(lambda c, j: jax.ops.segment_sum(c, j, 5), (1, 0))(x, jnp.stack([i] * 6)), SUMS.T),
    "scan": (lambda x, i: lax.scan(lambda _, c: (0, jax.ops.segment_sum(c, i, 5)), 0, x.T)[1], SUMS.T),
    "bincount": (lambda x, i: jnp.bincount(i, x[:, 4], length=5), SUMS[:, 4]),
}


@pytest.mark.parametrize("mode", [name for name in MODES if "jax" in name])
def test_sums_are_exact_in_every_form(mode):
    def everything(x, i):
        return {name: call(x, i) for name, (call, _) in CALLS.items()}

    with samebits.deterministic():
        for name, found in MODES[mode](everything, DATA, IDS).items():
            assert_same_bytes(found, CALLS[name][1], name)
    for name, found in MODES[mode](everything, DATA, IDS).items():
        assert found.tobytes() != CALLS[name][1].tobytes(), f"stock passes {name} too"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "complex64", "complex128"])
def test_a_sum_into_zeros_is_exact_in_every_type(dtype):
    data = (RNG.normal(size=(60, 2)) * (1 + 2j if "complex" in dtype else 1)).astype(jnp.dtype(dtype))
    with samebits.deterministic(), with_64_bits():
        found = jax.jit(lambda x: jax.ops.segment_sum(x, IDS, 5))(data)
    assert_same_bytes(np.asarray(found), ops.unsorted_segment_sum(data, IDS, 5))


def test_other_primitives_compile_as_before():
    """They pass through our hook with their parameters, such as `lower` of a triangular solve."""

    def run():
        matrix = np.eye(3, dtype="float32") + 1
        return fingerprint(jax.jit(lambda a: (jnp.linalg.inv(a), jnp.linalg.eigh(a), jnp.fft.fft(a)))(matrix))

    with samebits.deterministic():
        found = run()
    assert found == run()


def test_zeta_broadcasts_arrays_of_two_ranks():
    x, q = np.float32([2, 3, 4]), np.float32([[1], [2]])
    np.testing.assert_allclose(tfops.zeta(jnp.asarray(x), jnp.asarray(q)), tfops.zeta(x, q), 1e-5)


def test_an_exported_function_needs_no_64_bit_mode_and_none_of_our_code():
    samebits.enable_determinism()
    rows = jax.export.symbolic_shape("rows")[0]
    specs = jax.ShapeDtypeStruct((rows, 6), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
    both = jax.jit(lambda x, i: (jax.ops.segment_sum(x, i, 5), ops.unsorted_segment_mean(x, i, 5)))
    exported = jax.export.export(both, platforms=["cpu", "cuda"])(*specs)
    assert "custom_call @samebits" not in exported.mlir_module()
    sums, means = exported.call(DATA, IDS)
    assert_same_bytes(sums, SUMS)
    assert_same_bytes(means, ops.unsorted_segment_mean(DATA, IDS, 5))


def test_scatters_of_every_shape_and_mode_give_what_stock_gives():
    rng = np.random.default_rng(1)
    x, i, j = rng.integers(1, 4, (4, 5, 3)).astype(np.float32), rng.integers(-6, 7, 9), rng.integers(-1, 4, (2, 1))
    windows = lax.ScatterDimensionNumbers((0, 2, 3), (), (1, 0))

    def everything(x, i, j):
        found = [x.at[1].add(2), x.at[i[:0]].add(1), x.astype(jnp.complex64).at[i].add(1j), x.astype(int).at[i].add(1)]
        for mode in ("drop", "clip"):
            found += [
                x.at[key].add(x.at[key].get(mode="clip"), mode=mode)
                for key in (i, (i, j), (j, slice(1, 4), i), (..., i))
            ]
            found.append(x.at[:, i].multiply(2, mode=mode))
            found.append(
                lax.scatter_add(x, jnp.stack([i, i[::-1] // 2], 1), jnp.ones((2, 9, 3, 2)), windows, mode=mode)
            )
            found.append(jax.vmap(lambda a, k, mode=mode: a.at[k].add(a[0], mode=mode), (1, 0))(x, i[:5]))
        return [*found, jax.grad(lambda a: jnp.take_along_axis(a, jnp.argsort(x, 1) // 2, 1).sum())(x)]

    expected = jax.jit(everything)(x, i, j)
    samebits.enable_determinism()
    for number, (found, stock) in enumerate(zip(jax.jit(everything)(x, i, j), expected, strict=True)):
        assert_same_bytes(found, stock, number)


@pytest.mark.parametrize("how", ["sum", "mean", "prod", "amax"])
def test_our_ops_have_two_derivatives_and_map_over_a_batch(how):
    rng = np.random.default_rng(2)
    x, src, ids = (
        jnp.asarray(a) for a in (rng.uniform(1, 2, (2, 3)), rng.uniform(1, 2, (2, 6)), rng.integers(0, 3, (2, 6)))
    )

    def op(x, src, ids):
        return ops.scatter_reduce(x, -1, ids, src, how)

    check_grads(jax.jit(lambda x, src: op(x, src, ids)), (x, src), order=2, eps=1e-3, atol=0.05, rtol=0.05)
    assert_same_bytes(jax.vmap(op)(x, src, ids), op(x, src, ids))


def test_what_cannot_be_traced_or_held_says_why():
    for call, message in [
        (lambda: jax.jit(ops.segment_sum)(DATA, IDS), "which JAX is tracing; use unsorted_segment_sum"),
        (lambda: jax.jit(ops.unsorted_segment_sum)(DATA, IDS, 5), "num_segments must be an integer that is known"),
        (lambda: ops.take(jnp.ones(2), np.array([2**32])), "index cannot be converted: 4294967296"),
        (lambda: jax.jit(fingerprint)(DATA), "inside a JAX transform"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_xla_gets_the_flags_that_it_knows_and_keeps_the_users(project, monkeypatch):
    assert not xla_flags.is_known("xla_gpu_no_such_flag")
    monkeypatch.setenv(
        "XLA_FLAGS", theirs := "--xla_force_host_platform_device_count=2 --xla_gpu_deterministic_ops=false"
    )
    with samebits.deterministic():
        assert os.environ["XLA_FLAGS"] == f"{theirs} --xla_gpu_exclude_nondeterministic_ops=true"
    assert os.environ["XLA_FLAGS"] == theirs
    project.environment["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    project.write("""
        import os, jax, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        x = jax.device_put(np.float32([1e30, 1, 1, -1e30]), NamedSharding(Mesh(jax.devices(), "d"), PartitionSpec("d")))
        print(jax.jit(lambda x: jax.ops.segment_sum(x, np.zeros(4, int), 1))(x), os.environ["XLA_FLAGS"])
        if hasattr(jax, "set_mesh"):
            with jax.set_mesh(jax.make_mesh((2,), ("d",))):
                scores, labels = (jax.device_put(a, jax.P("d")) for a in (np.ones((2, 1)), np.zeros((2, 3), int)))
                assert jax.grad(lambda s: jax.numpy.take_along_axis(s, labels, 1).sum())(scores).tolist() == [[3], [3]]
    """)
    finished = project.samebits("run", "train.py")
    assert finished.code == 0, finished.err
    assert finished.out.startswith("[2.] --xla_force_host_platform_device_count=2 --xla_gpu_deterministic_ops=true")


def test_fingerprints_of_pytrees():
    @dataclasses.dataclass
    class State:
        weights: object
        apply: object

    jax.tree_util.register_dataclass(State, ["weights"], ["apply"])
    assert fingerprint(State({"w": jnp.asarray(DATA)}, len)) == fingerprint({"weights": {"w": DATA}})
    assert fingerprint(jax.random.key(0)) != fingerprint(jax.random.key(1))
