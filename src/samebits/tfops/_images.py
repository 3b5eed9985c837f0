"""Ops on images of shape [batch, height, width, depth]."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits.arrays.adapter import Adapter, Array
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, working_type
from samebits.tfops._lookup import look_up

_AXES = "batch, height, width, depth"


@public
def resize_bilinear(
    images: Array, size: Sequence[int], align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    """Images resized to `size`, a height and a width. The result is float64 for float64, and else float32.

    By default the first pixels coincide, as in TensorFlow 1. `half_pixel_centers` is what `tf.image.resize` does.

    >>> resize_bilinear([[[[0.0], [4.0]]]], [1, 4], half_pixel_centers=True).ravel()
    array([0., 1., 3., 4.])
    """
    args = TfArguments("resize_bilinear", images)
    images, size = args.array("images", images), args.integers("size", size, 2, least=1)
    args.check_ordered("images", images)
    args.check_rank("images", images, _AXES)
    if images.shape[1] < 1 or images.shape[2] < 1:
        raise ValueError(f"resize_bilinear: images has shape {tuple(images.shape)}, with no pixels")
    aligned, centred = args.flag("align_corners", align_corners), args.flag("half_pixel_centers", half_pixel_centers)
    if aligned and centred:
        raise ValueError("resize_bilinear: align_corners and half_pixel_centers cannot both be true")
    args.check_result_size("size", (images.shape[0], *size, images.shape[3]), images)
    return args.run(_resize, images, size=size, aligned=aligned, centred=centred)


def _resize(x: Array, *, adapter: Adapter, size: tuple[int, int], aligned: bool, centred: bool) -> Array:
    dense, xp = adapter.dense, adapter.xp
    kind = "float64" if adapter.type_name(x) == "float64" else "float32"
    height, width, depth = x.shape[1:]

    def neighbours(length: int, count: int) -> tuple[Array, Array]:
        """Return the two pixels around each of `count` places along an axis, and the second's weight.

        Places are rounded as TensorFlow rounds them.
        """
        # With aligned corners, it is the gaps between pixels that are scaled, and there is one fewer of them.
        fewer = 1 if aligned and count > 1 else 0
        places = adapter.astype(adapter.arange(count, x), kind)
        scale = dense.quotient(length - fewer, count - fewer, kind)
        places = (places + 0.5) * scale - 0.5 if centred else places * scale
        below = xp.floor(places)
        both = adapter.astype(xp.concatenate([below, below + adapter.astype(places > below, kind)]), "int64")
        return dense.clipped(both, 0, length - 1).reshape((2, count)), (places - below)[:, None]

    def blended(images: Array, axis: int, positions: Array, weights: Array) -> Array:
        """Interpolate along one axis between the pixels that `neighbours` gave."""
        if adapter.needs_gradient(images):
            # Read together, so that the gradient is one exact sum.
            both = look_up(images, positions, adapter=adapter, start=axis, stop=axis + 1)
            low, high = (both[:, side] if axis == 1 else both[:, :, side] for side in (0, 1))
        else:
            low, high = (
                look_up(images, positions[side], adapter=adapter, start=axis, stop=axis + 1) for side in (0, 1)
            )
        blend = high - low
        blend *= weights
        blend += low
        return blend

    def resized(x: Array) -> Array:
        (rows, down), (columns, across) = neighbours(height, size[0]), neighbours(width, size[1])
        # Broadcasting along a few channels would make the innermost loop short.
        across = dense.copied(xp.broadcast_to(across, (size[1], depth)))
        return dense.by_rows(lambda some: blended(blended(some, 2, columns, across), 1, rows, down[..., None]), x)

    settings = {"size": size, "align_corners": aligned, "half_pixel_centers": centred}
    return dense.by_own_kernel("resize_bilinear", resized, adapter.astype(x, kind), **settings)


@public
def extract_image_patches(
    images: Array, sizes: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str
) -> Array:
    """Each window of the images, flattened into the last axis by row, column and depth. The gradient is exact.

    `sizes`, `strides` and `rates` are each `[1, rows, columns, 1]`. `padding` is "VALID", or "SAME" to pad with zeros.

    >>> extract_image_patches([[[[1], [2], [3]]]], [1, 1, 2, 1], [1, 1, 1, 1], [1, 1, 1, 1], "SAME")[0, 0]
    array([[1, 2],
           [2, 3],
           [3, 0]])
    """
    args = TfArguments("extract_image_patches", images)
    images = args.array("images", images)
    same = args.one_of("padding", padding, ("VALID", "SAME")) == "SAME"
    args.check_rank("images", images, _AXES)
    sizes = _read_window_setting(args, "sizes", sizes)
    strides = _read_window_setting(args, "strides", strides)
    rates = _read_window_setting(args, "rates", rates)
    rows, columns = (_Window(sizes[axis], strides[axis], rates[axis]) for axis in (1, 2))
    batch, height, width, depth = images.shape
    down, row_padding = _count_windows(args.adapter, height, rows, same)
    across, column_padding = _count_windows(args.adapter, width, columns, same)
    args.check_result_size("sizes", (batch, down, across, rows.size * columns.size * depth), images)
    args.check_result_size("rates", (batch, height + sum(row_padding), width + sum(column_padding), depth), images)
    return args.run(_patches, images, rows=rows, columns=columns, same=same)


class _Window(NamedTuple):
    """A sliding window along one axis: its number of pixels, the step between windows, and that between its pixels."""

    size: int
    stride: int
    rate: int


def _read_window_setting(args: TfArguments, name: str, value: object) -> tuple[int, ...]:
    found = args.integers(name, value, 4, least=1)
    if (found[0], found[3]) != (1, 1):
        raise ValueError(f"{args.op}: {name} is {list(found)}, but must start and end with 1")
    return found


def _count_windows(adapter: Adapter, length: int, window: _Window, same: bool) -> tuple[int, tuple[int, int]]:
    """Return how many windows there are along an axis, and the padding before and after it."""
    size, stride, rate = window
    reach = (size - 1) * rate + 1
    if not same:
        return adapter.dense.max_size((length - reach) // stride + 1, 0), (0, 0)
    count = (length + stride - 1) // stride
    missing = adapter.dense.max_size((count - 1) * stride + reach - length, 0)
    return count, (missing // 2, missing - missing // 2)


def _patches(x: Array, *, adapter: Adapter, rows: _Window, columns: _Window, same: bool) -> Array:
    down, row_padding = _count_windows(adapter, x.shape[1], rows, same)
    across, column_padding = _count_windows(adapter, x.shape[2], columns, same)

    def places(count: int, window: _Window) -> Array:
        """Return a row for each window, with the coordinates of its pixels."""
        return adapter.arange(count, x)[:, None] * window.stride + adapter.arange(window.size, x) * window.rate

    shape = x.shape[0], down, across, rows.size * columns.size * x.shape[3]
    if same:
        x = adapter.dense.padded(x, [(0, 0), row_padding, column_padding, (0, 0)])
    positions = (places(down, rows) * x.shape[2])[:, None, :, None] + places(across, columns)[None, :, None, :]
    return look_up(x, positions, adapter=adapter, start=1, stop=3).reshape(shape)


@public
def local_response_normalization(
    input: Array, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Array:
    """`input / (bias + alpha * squares) ** beta`, where `squares` sums the channels within `depth_radius` of each.

    >>> local_response_normalization([[[[3.0, 4.0]]]], bias=0.0).ravel()
    array([0.6, 0.8])
    """
    args = TfArguments("local_response_normalization", input)
    (input,) = args.arrays_of_one_type(input=input, floating=True)
    radius = args.static_integer("depth_radius", depth_radius)
    args.check_rank("input", input, _AXES)
    if radius < 0:
        raise ValueError(f"{args.op}: depth_radius is {radius}, but it cannot be negative")
    if isinstance(input.shape[3], int):
        radius = min(radius, input.shape[3])
    numbers = {
        "bias": args.number("bias", bias),
        "alpha": args.number("alpha", alpha),
        "beta": args.number("beta", beta),
    }
    return args.run(_normalized, input, radius=radius, **numbers)


def _normalized(x: Array, *, adapter: Adapter, radius: int, bias: float, alpha: float, beta: float) -> Array:
    dense, xp, kind, depth = adapter.dense, adapter.xp, adapter.type_name(x), x.shape[3]

    def normalized_rows(rows: Array) -> Array:
        # A window is put together from runs of 1, 2, 4... squares. Differences of a running sum would cancel.
        window = 2 * radius + 1
        runs, length = dense.padded(rows * rows, [(0, 0), (radius, radius)]), 1
        squares, covered = runs[:, :depth], 1
        while covered < window:
            runs, length = runs[:, :-length] + runs[:, length:], 2 * length
            if window & length:
                squares, covered = squares + runs[:, covered : covered + depth], covered + length
        base = squares * alpha + bias
        if beta not in (0.5, 0.75):
            return rows * base**-beta
        # The usual powers are much faster as roots.
        root = xp.sqrt(base)
        return rows / (root if beta == 0.5 else root * xp.sqrt(root))

    def normalized(x: Array) -> Array:
        return dense.by_rows(normalized_rows, x.reshape((math.prod(x.shape[:3]), depth))).reshape(x.shape)

    settings = {"depth_radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
    found = dense.by_own_kernel(
        "local_response_normalization", normalized, adapter.astype(x, working_type(kind)), **settings
    )
    return adapter.astype(found, kind)
