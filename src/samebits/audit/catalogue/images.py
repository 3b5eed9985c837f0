"""The image ops of `samebits.tfops`."""

from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import TENSORFLOW, Case, Inputs
from samebits.audit.op import EXACT, Op
from samebits.kernels.codes import Buffer

_IMAGES = "images", "result"


def _resize_cases(make: Inputs) -> list[Case]:
    aligned = "tensorflow", "torch"
    return [
        Case("many images", images=make.normal(8, 16, 16, 4), size=[64, 48], half_pixel_centers=True),
        Case("aligned corners", images=make.normal(1, 3, 2, 1), size=[1, 4], align_corners=True, stock=aligned),
        Case("TensorFlow 1's places", images=make.normal(1, 1, 5, 2), size=[2, 3], stock=TENSORFLOW),
    ]


def _resized(a: SimpleNamespace) -> Buffer:
    def weights(length: int, count: int) -> Buffer:
        """Return the matrix that interpolates `length` pixels to `count`."""
        offset = 0.5 if hasattr(a, "half_pixel_centers") else 0.0
        places = (np.arange(count) + offset) * length / count - offset
        places = np.linspace(0, length - 1, count) if hasattr(a, "align_corners") else places.clip(0, length - 1)
        return np.asarray(np.maximum(1 - abs(places[:, None] - np.arange(length)), 0))

    down, across = weights(a.images.shape[1], a.size[0]), weights(a.images.shape[2], a.size[1])
    return np.asarray(np.einsum("yh,xw,bhwc->byxc", down, across, a.images, optimize=True))


def _resized_in_torch(torch: ModuleType, a: SimpleNamespace) -> Array:
    options = {"mode": "bilinear", "align_corners": hasattr(a, "align_corners")}
    return torch.nn.functional.interpolate(a.images.permute(0, 3, 1, 2), a.size, **options).permute(0, 2, 3, 1)


def _resized_in_jax(jax: ModuleType, a: SimpleNamespace) -> Array:
    return jax.image.resize(a.images, (len(a.images), *a.size, a.images.shape[3]), "bilinear", antialias=False)


def _patch_cases(make: Inputs) -> list[Case]:
    def case(about: str, shape: tuple[int, ...], *settings: tuple[int, int], **more: Any) -> Case:
        sizes, strides, rates = ([1, *pair, 1] for pair in settings)
        return Case(about, images=make.normal(*shape), sizes=sizes, strides=strides, rates=rates, **more)

    return [
        case("many images", (4, 24, 24, 8), (3, 3), (1, 1), (1, 1), padding="VALID"),
        case("rates, strides and padding", (1, 5, 4, 2), (2, 3), (2, 3), (2, 2), padding="SAME", stock=TENSORFLOW),
    ]


def _patches(a: SimpleNamespace) -> Buffer:
    strides, rates, lengths = (np.array(x[1:3]) for x in (a.strides, a.rates, a.images.shape))
    reach = (np.array(a.sizes[1:3]) - 1) * rates + 1
    missing = np.maximum(reach - 1 - (lengths - 1) % strides, 0) if a.padding == "SAME" else (0, 0)
    padded = np.pad(a.images, [(0, 0), *((gap // 2, gap - gap // 2) for gap in missing), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(reach), (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: rates[0], :: rates[1]]
    return np.moveaxis(windows, 3, -1).reshape(*windows.shape[:3], -1)


def _patches_in_torch(torch: ModuleType, a: SimpleNamespace) -> Array:
    (batch, height, _, depth), (rows, columns) = a.images.shape, a.sizes[1:3]
    found = torch.nn.functional.unfold(a.images.permute(0, 3, 1, 2), (rows, columns))
    return found.reshape(batch, depth, rows * columns, height - rows + 1, -1).permute(0, 3, 4, 2, 1).flatten(3)


def _normalization_cases(make: Inputs) -> list[Case]:
    return [
        Case("many images", input=make.normal(4, 16, 16, 32), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
        Case("a radius past the depth", input=make.normal(1, 1, 2, 3), depth_radius=5, bias=0.5, alpha=0.5, beta=0.2),
    ]


def _normalized(a: SimpleNamespace) -> Buffer:
    channels = np.arange(a.input.shape[3])
    near = abs(channels[:, None] - channels) <= a.depth_radius
    return np.asarray(a.input / (a.bias + a.alpha * (a.input**2 @ near)) ** a.beta)


def _normalized_in_torch(torch: ModuleType, a: SimpleNamespace) -> Array:
    size, images = 2 * a.depth_radius + 1, a.input.permute(0, 3, 1, 2)
    return torch.nn.functional.local_response_norm(images, size, a.alpha * size, a.beta, a.bias).permute(0, 2, 3, 1)


OPS = [
    Op(
        "resize_bilinear",
        cases=_resize_cases,
        reference=_resized,
        gradients=("images",),
        rows=_IMAGES,
        torch=("F.interpolate", _resized_in_torch),
        tensorflow=("v1.image.resize_bilinear", lambda tf, a: tf.compat.v1.image.resize_bilinear(**vars(a))),
        jax=("image.resize", _resized_in_jax),
    ),
    Op(
        "extract_image_patches",
        cases=_patch_cases,
        reference=_patches,
        gradients=("images",),
        tolerance=EXACT,
        rows=_IMAGES,
        torch=("F.unfold", _patches_in_torch),
        tensorflow=("image.extract_patches", lambda tf, a: tf.image.extract_patches(**vars(a))),
    ),
    Op(
        "local_response_normalization",
        cases=_normalization_cases,
        reference=_normalized,
        gradients=("input",),
        rows=("input", "result"),
        torch=("F.local_response_norm", _normalized_in_torch),
        tensorflow=("nn.lrn", lambda tf, a: tf.nn.local_response_normalization(**vars(a))),
    ),
]
