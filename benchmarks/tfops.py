"""Each op of `samebits.tfops`, on each framework's arrays, beside TensorFlow's own. All run eagerly."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.timing import heading, race, row
from samebits import tfops


class Workload(NamedTuple):
    """An op's input in words, TensorFlow's own function, and the arguments."""

    size: str
    theirs: Callable[..., object]
    args: dict[str, object]


def workloads() -> dict[str, Workload]:
    import tensorflow as tf

    rng = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def loss(name: str) -> Callable[..., object]:
        return lambda **args: getattr(tf.compat.v1.losses, name)(*args.values(), loss_collection=None)

    def choice(source: tf.Tensor, probabilities: tf.Tensor, n: int, seed: int) -> tf.Tensor:
        return tf.gather(source, tf.random.stateless_categorical(tf.math.log(probabilities[None]), n, [seed, 0])[0])

    photos, maps, rows, logits = normal(16, 224, 224, 3), normal(16, 56, 56, 64), normal(4096, 256), normal(1024, 1000)
    labels, weights = rng.random(rows.shape, np.float32), abs(normal(4096, 1))
    soft = tf.nn.softmax(normal(1024, 1000)).numpy()
    in_photos, in_maps, in_rows = "16 x 224 x 224 x 3", "16 x 56 x 56 x 64", "4,096 x 256"
    window = {"sizes": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "rates": [1, 1, 1, 1], "padding": "SAME"}
    return {
        "broadcast_dynamic_shape": Workload(
            "ranks 4 and 3",
            tf.broadcast_dynamic_shape,
            {"shape_x": np.int32([8, 1, 6, 1]), "shape_y": np.int32([7, 1, 5])},
        ),
        "strided_slice": Workload(
            f"{in_maps}, every other pixel",
            lambda input, **args: tf.strided_slice(input, **args),
            {"input": maps, "begin": [0, 1, 1], "end": [16, 56, 56], "strides": [1, 2, 2]},
        ),
        "space_to_batch": Workload(
            f"{in_maps}, blocks of 2",
            tf.space_to_batch_nd,
            {"input": maps, "block_shape": [2, 2], "paddings": [[2, 2], [2, 2]]},
        ),
        "batch_to_space": Workload(
            f"{in_maps}, blocks of 2",
            tf.batch_to_space,
            {"input": maps, "block_shape": [2, 2], "crops": [[2, 2], [2, 2]]},
        ),
        "mirror_pad": Workload(
            f"{in_photos}, by 4",
            tf.raw_ops.MirrorPad,
            {"input": photos, "paddings": [[0, 0], [4, 4], [4, 4], [0, 0]], "mode": "REFLECT"},
        ),
        "reverse": Workload(
            f"{in_photos}, left to right",
            lambda input, axis: tf.reverse(input, axis),
            {"input": photos, "axis": [2]},
        ),
        "gather": Workload(
            "16,384 rows of 50,000 x 256",
            tf.gather,
            {"params": normal(50_000, 256), "indices": rng.integers(0, 50_000, 16_384)},
        ),
        "where": Workload(in_rows, tf.where, {"condition": rows > 0, "x": rows, "y": labels}),
        "tensordot": Workload(
            "32 x 128 x 512 by 512 x 512",
            tf.tensordot,
            {"a": normal(32, 128, 512), "b": normal(512, 512), "axes": 1},
        ),
        "zeta": Workload("100,000", tf.math.zeta, {"x": 1.5 + abs(normal(100_000)), "q": 0.5 + abs(normal(100_000))}),
        "linspace": Workload("1,000,000", tf.linspace, {"start": normal(), "stop": normal(), "num": 1_000_000}),
        "log_matrix_determinant": Workload("256 x 64 x 64", tf.linalg.slogdet, {"input": normal(256, 64, 64)}),
        "nth_element": Workload("1,024 x 1,000", tf.raw_ops.NthElement, {"input": logits, "n": 100}),
        "choice": Workload(
            "100,000 of 10,000",
            choice,
            {"source": normal(10_000), "probabilities": abs(normal(10_000)), "n": 100_000, "seed": 0},
        ),
        "resize_bilinear": Workload(
            f"{in_photos} to 299",
            tf.compat.v1.image.resize_bilinear,
            {"images": photos, "size": [299, 299], "half_pixel_centers": True},
        ),
        "extract_image_patches": Workload(
            f"{in_maps}, 3 x 3 by 2", tf.image.extract_patches, {"images": maps, **window}
        ),
        "local_response_normalization": Workload(
            f"{in_maps}, radius 2",
            tf.nn.local_response_normalization,
            {"input": maps, "depth_radius": 2, "bias": 2.0, "alpha": 1e-4, "beta": 0.75},
        ),
        "absolute_difference": Workload(
            f"{in_rows}, weighted",
            loss("absolute_difference"),
            {"labels": labels, "predictions": rows, "weights": weights},
        ),
        "huber_loss": Workload(
            f"{in_rows}, weighted",
            loss("huber_loss"),
            {"labels": labels, "predictions": rows, "weights": weights},
        ),
        "sigmoid_cross_entropy": Workload(
            f"{in_rows}, weighted",
            loss("sigmoid_cross_entropy"),
            {"labels": labels, "logits": rows, "weights": weights},
        ),
        "softmax_cross_entropy_with_logits": Workload(
            "1,024 x 1,000",
            tf.nn.softmax_cross_entropy_with_logits,
            {"labels": soft, "logits": logits},
        ),
        "sparse_softmax_cross_entropy_with_logits": Workload(
            "1,024 x 1,000",
            tf.nn.sparse_softmax_cross_entropy_with_logits,
            {"labels": rng.integers(0, 1000, 1024), "logits": logits},
        ),
    }


def measure(name: str, workload: Workload) -> None:
    """Time one op on every framework, and print its row."""
    import jax
    import tensorflow as tf

    def call(
        op: Callable[..., object], convert: Callable[[np.ndarray], object], wait: Callable[[object], object] = id
    ) -> Callable[[], object]:
        given = {key: convert(x) if isinstance(x, np.ndarray) else x for key, x in workload.args.items()}
        return lambda: wait(op(**given))

    ours = getattr(tfops, name)
    rivals = {
        "theirs": call(workload.theirs, tf.constant),
        "TensorFlow": call(ours, tf.constant),
        "PyTorch": call(ours, torch.tensor),
        "JAX": call(ours, jax.numpy.array, jax.block_until_ready),
        "NumPy": call(ours, np.array),
    }
    own, *times = race(rivals).values()
    row(f"`{name}`", workload.size, 1e3 * own, *(time / own for time in times))


def main() -> None:
    columns = ["Op", "Input", "TensorFlow's own, ms", "TensorFlow", "PyTorch", "JAX", "NumPy"]
    heading("`samebits.tfops`: time over that of TensorFlow's own op", columns)
    for name, workload in workloads().items():
        if name in os.environ.get("OPS", name).split(","):
            measure(name, workload)
