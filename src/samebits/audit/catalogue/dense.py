"""The common dense ops, which stay with the framework."""

from types import ModuleType, SimpleNamespace

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import Case, Inputs, floats
from samebits.audit.op import MULTIPLIED, Op
from samebits.kernels.codes import Buffer

_EPSILON = 1e-3


def softmax(x: Buffer) -> Buffer:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _terms(count: int, make: Inputs) -> list[Case]:
    """Return the cases of a sum."""
    # A total near zero would make its rounding look large.
    return [Case("many terms", x=make.normal(count) + 1), Case("one term", x=make.normal(1))]


def _convolved(a: SimpleNamespace) -> Buffer:
    windows = np.lib.stride_tricks.sliding_window_view(a.images, a.filters.shape[:2], (1, 2))
    return np.tensordot(windows, a.filters, ([4, 5, 3], [0, 1, 2]))


def _convolved_in_torch(torch: ModuleType, a: SimpleNamespace) -> Array:
    images, filters = a.images.permute(0, 3, 1, 2).contiguous(), a.filters.permute(3, 2, 0, 1).contiguous()
    return torch.nn.functional.conv2d(images, filters).permute(0, 2, 3, 1)


def _convolved_in_jax(jax: ModuleType, a: SimpleNamespace) -> Array:
    return jax.lax.conv_general_dilated(
        a.images, a.filters, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _features(make: Inputs) -> list[Case]:
    """Return the cases of a normalization."""
    return [
        Case(about, x=make.normal(rows, width), scale=make.normal(width), shift=make.normal(width))
        for about, rows, width in (("many rows", 2048, 64), ("a few rows", 4, 5))
    ]


def _normalized(a: SimpleNamespace, axis: int) -> Buffer:
    spread = np.sqrt(a.x.var(axis, keepdims=True) + _EPSILON)
    return np.asarray((a.x - a.x.mean(axis, keepdims=True)) / spread * a.scale + a.shift)


def _layer_norm_in_tensorflow(tf: ModuleType, a: SimpleNamespace) -> Array:
    return tf.nn.batch_normalization(a.x, *tf.nn.moments(a.x, [1], keepdims=True), a.shift, a.scale, _EPSILON)


def _batch_norm_in_tensorflow(tf: ModuleType, a: SimpleNamespace) -> Array:
    return tf.compat.v1.nn.fused_batch_norm(a.x[:, None, None], a.scale, a.shift, epsilon=_EPSILON)[0][:, 0, 0]


def _standardized(jax: ModuleType, a: SimpleNamespace, axis: int) -> Array:
    return jax.nn.standardize(a.x, axis, epsilon=_EPSILON) * a.scale + a.shift


OPS = [
    Op(
        "sum",
        cases=lambda make: _terms(200_003, make),
        reference=lambda a: a.x.sum(),
        gradients=("x",),
        rows=("x",),
        torch=("sum", lambda torch, a: a.x.sum()),
        tensorflow=("reduce_sum", lambda tf, a: tf.reduce_sum(a.x)),
        jax=("numpy.sum", lambda jax, a: a.x.sum()),
        numpy=("sum", lambda np, a: a.x.sum()),
    ),
    Op(
        "cumsum",
        cases=lambda make: _terms(50_003, make),
        reference=lambda a: a.x.cumsum(),
        gradients=("x",),
        torch=("cumsum", lambda torch, a: a.x.cumsum(0)),
        tensorflow=("cumsum", lambda tf, a: tf.cumsum(a.x)),
        jax=("numpy.cumsum", lambda jax, a: a.x.cumsum()),
        numpy=("cumsum", lambda np, a: a.x.cumsum()),
    ),
    Op(
        "matmul",
        cases=lambda make: [
            Case("many rows", a=make.normal(4096, 48), b=make.normal(48, 24)),
            Case("an empty product", a=make.normal(2, 0), b=make.normal(0, 3)),
            Case("a few rows", a=make.normal(2, 3), b=make.normal(3, 1)),
        ],
        reference=lambda a: a.a @ a.b,
        gradients=("a", "b"),
        tolerance=MULTIPLIED,
        rows=("a", "result"),
        torch=("matmul", lambda torch, a: a.a @ a.b),
        tensorflow=("matmul", lambda tf, a: a.a @ a.b),
        jax=("numpy.matmul", lambda jax, a: a.a @ a.b),
        numpy=("matmul", lambda np, a: a.a @ a.b),
    ),
    Op(
        "conv2d",
        cases=lambda make: [
            Case("many images", images=make.normal(16, 24, 24, 8), filters=make.normal(3, 3, 8, 16)),
            Case("a filter as large as the image", images=make.normal(1, 2, 3, 2), filters=make.normal(2, 3, 2, 1)),
        ],
        reference=_convolved,
        gradients=("images", "filters"),
        tolerance=MULTIPLIED,
        rows=("images", "result"),
        torch=("F.conv2d", _convolved_in_torch),
        tensorflow=("nn.conv2d", lambda tf, a: tf.nn.conv2d(a.images, a.filters, 1, "VALID")),
        jax=("lax.conv_general_dilated", _convolved_in_jax),
    ),
    Op(
        "layer_norm",
        cases=_features,
        reference=lambda a: _normalized(a, 1),
        gradients=("x", "scale", "shift"),
        rows=("x", "result"),
        torch=(
            "F.layer_norm",
            lambda torch, a: torch.nn.functional.layer_norm(a.x, a.scale.shape, a.scale, a.shift, _EPSILON),
        ),
        tensorflow=("nn.moments", _layer_norm_in_tensorflow),
        jax=("nn.standardize", lambda jax, a: _standardized(jax, a, 1)),
    ),
    Op(
        "batch_norm",
        cases=_features,
        reference=lambda a: _normalized(a, 0),
        gradients=("x", "scale", "shift"),
        rows=("x", "result"),
        torch=(
            "F.batch_norm",
            lambda torch, a: torch.nn.functional.batch_norm(a.x, None, None, a.scale, a.shift, True, eps=_EPSILON),
        ),
        tensorflow=("nn.fused_batch_norm", _batch_norm_in_tensorflow),
        jax=("nn.standardize", lambda jax, a: _standardized(jax, a, 0)),
    ),
    Op(
        "softmax",
        cases=lambda make: [
            Case("many rows", x=make.normal(512, 257)),
            Case("extreme values", x=floats([1000, 999, -1000], [0, 0, 0])),
        ],
        reference=lambda a: softmax(a.x),
        gradients=("x",),
        rows=("x", "result"),
        torch=("softmax", lambda torch, a: a.x.softmax(-1)),
        tensorflow=("nn.softmax", lambda tf, a: tf.nn.softmax(a.x)),
        jax=("nn.softmax", lambda jax, a: jax.nn.softmax(a.x)),
    ),
]
