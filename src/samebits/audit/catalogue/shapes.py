"""The ops of `samebits.tfops` that only move values, and `tensordot`."""

from types import EllipsisType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samebits.arrays.adapter import Array
from samebits.audit.cases import TENSORFLOW, Case, Inputs, floats, integers
from samebits.audit.catalogue.segments import ROWS, SEGMENTS, WIDTH
from samebits.audit.op import EXACT, MULTIPLIED, Op
from samebits.kernels.codes import Buffer

_IMAGES = 8, 32, 32, 16
_NOT_TORCH = "tensorflow", "jax", "numpy"


def _slice_cases(make: Inputs) -> list[Case]:
    def case(
        about: str, shape: tuple[int, ...], begin: list[int], end: list[int], strides: list[int], **more: Any
    ) -> Case:
        return Case(about, input=make.normal(*shape), begin=begin, end=end, strides=strides, **more)

    masks = {"shrink_axis_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4, "begin_mask": 8, "end_mask": 8}
    return [
        case("many values", _IMAGES, [0, 30, 1], [8, 0, 99], [1, -2, 1]),
        case("every mask", (3, 2, 4), [1, 0, 0, 2], [0, 0, 0, 1], [1, 1, 1, -1], **masks),
        case("an empty result", (3, 2), [2], [1], [1]),
        case("a shrunk axis with a zero stride", (3, 2), [-1], [0], [0], shrink_axis_mask=1, stock=()),
    ]


def _sliced(a: SimpleNamespace) -> Buffer:
    def part(at: int) -> slice | int | EllipsisType | None:
        on = {name for name, mask in vars(a).items() if name.endswith("_mask") and mask >> at & 1}
        if on & {"ellipsis_mask", "new_axis_mask"}:
            return ... if "ellipsis_mask" in on else None
        bounds = None if "begin_mask" in on else a.begin[at], None if "end_mask" in on else a.end[at]
        return a.begin[at] if "shrink_axis_mask" in on else slice(*bounds, a.strides[at])

    return np.asarray(a.input[tuple(map(part, range(len(a.begin))))])


def _sliced_in_tensorflow(tf: ModuleType, a: SimpleNamespace) -> Array:
    return tf.strided_slice(a.input, **{name: value for name, value in vars(a).items() if name != "input"})


def _places(block_shape: list[int]) -> list[tuple[slice, ...]]:
    """Return, for each place in a block, the slice that takes it from every block."""
    return [(slice(None), *map(slice, place, [None] * len(place), block_shape)) for place in np.ndindex(*block_shape)]


def _to_batch(a: SimpleNamespace) -> Buffer:
    padded = np.pad(a.input, [(0, 0), *a.paddings, *[(0, 0)] * (a.input.ndim - 1 - len(a.paddings))])
    return np.concatenate([padded[place] for place in _places(a.block_shape)])


def _to_space(a: SimpleNamespace) -> Buffer:
    places = _places(a.block_shape)
    parts = np.split(a.input, len(places))
    out = np.empty(np.multiply(parts[0].shape, [1, *a.block_shape, *[1] * (a.input.ndim - 1 - len(a.crops))]))
    for place, part in zip(places, parts, strict=True):
        out[place] = part
    return out[(slice(None), *(slice(before, -after or None) for before, after in a.crops))]


def _mirror_cases(make: Inputs) -> list[Case]:
    return [
        Case("many images", input=make.normal(*_IMAGES), paddings=[[0, 0], [0, 0], [20, 20], [9, 9]], mode="REFLECT"),
        Case("the widest padding", input=make.normal(3), paddings=[[3, 3]], mode="SYMMETRIC", stock=_NOT_TORCH),
    ]


def _gather_cases(make: Inputs) -> list[Case]:
    batched: dict[str, Any] = {"axis": 2, "batch_dims": 1, "stock": TENSORFLOW}
    return [
        Case("many reads", params=make.normal(SEGMENTS, WIDTH), indices=make.ids(SEGMENTS, ROWS), axis=0),
        Case("a scalar index", params=make.normal(3, 2), indices=np.array(1), axis=1, stock=_NOT_TORCH),
        Case("batch_dims", params=make.normal(2, 2, 3), indices=integers([2, 2], [0, 1]), **batched),
    ]


def _gathered(a: SimpleNamespace) -> Buffer:
    if hasattr(a, "batch_dims"):
        return np.stack([np.take(x, ids, a.axis - 1) for x, ids in zip(a.params, a.indices, strict=True)])
    return np.asarray(np.take(a.params, a.indices, a.axis))


OPS = [
    Op(
        "broadcast_dynamic_shape",
        cases=lambda make: [
            Case("unequal ranks", shape_x=integers(5, 1, 0, 1), shape_y=integers(3, 1, 6)),
            Case("a scalar", shape_x=integers(), shape_y=integers(2)),
        ],
        reference=lambda a: integers(*np.broadcast_shapes(tuple(a.shape_x), tuple(a.shape_y))),
        tolerance=EXACT,
        tensorflow=("broadcast_dynamic_shape", lambda tf, a: tf.broadcast_dynamic_shape(**vars(a))),
    ),
    Op(
        "strided_slice",
        cases=_slice_cases,
        reference=_sliced,
        gradients=("input",),
        tolerance=EXACT,
        tensorflow=("strided_slice", _sliced_in_tensorflow),
    ),
    Op(
        "space_to_batch",
        cases=lambda make: [
            Case("many images", input=make.normal(*_IMAGES), block_shape=[2, 3], paddings=[[0, 0], [1, 0]]),
            Case("one block axis", input=make.normal(2, 4), block_shape=[3], paddings=[[0, 2]]),
        ],
        reference=_to_batch,
        gradients=("input",),
        tolerance=EXACT,
        tensorflow=("space_to_batch_nd", lambda tf, a: tf.space_to_batch_nd(**vars(a))),
    ),
    Op(
        "batch_to_space",
        cases=lambda make: [
            Case("many images", input=make.normal(*_IMAGES), block_shape=[2, 2], crops=[[0, 0], [1, 2]]),
            Case("one block axis", input=make.normal(6, 2), block_shape=[3], crops=[[0, 2]]),
        ],
        reference=_to_space,
        gradients=("input",),
        tolerance=EXACT,
        tensorflow=("batch_to_space", lambda tf, a: tf.batch_to_space(**vars(a))),
    ),
    Op(
        "mirror_pad",
        cases=_mirror_cases,
        reference=lambda a: np.pad(a.input, a.paddings, a.mode.lower()),
        gradients=("input",),
        tolerance=EXACT,
        rows=("input", "result"),
        torch=("F.pad", lambda torch, a: torch.nn.functional.pad(a.input, a.paddings[3] + a.paddings[2], "reflect")),
        tensorflow=("pad", lambda tf, a: tf.pad(a.input, a.paddings, a.mode)),
        jax=("numpy.pad", lambda jax, a: jax.numpy.pad(a.input, a.paddings, a.mode.lower())),
        numpy=("pad", lambda np, a: np.pad(a.input, a.paddings, a.mode.lower())),
    ),
    Op(
        "reverse",
        cases=lambda make: [
            Case("many images", input=make.normal(*_IMAGES), axis=[2, -1]),
            Case("a vector", input=make.normal(3), axis=[0]),
        ],
        reference=lambda a: np.flip(a.input, a.axis),
        gradients=("input",),
        tolerance=EXACT,
        torch=("flip", lambda torch, a: torch.flip(a.input, a.axis)),
        tensorflow=("reverse", lambda tf, a: tf.reverse(a.input, a.axis)),
        jax=("numpy.flip", lambda jax, a: jax.numpy.flip(a.input, a.axis)),
        numpy=("flip", lambda np, a: np.flip(a.input, a.axis)),
    ),
    Op(
        "gather",
        cases=_gather_cases,
        reference=_gathered,
        gradients=("params",),
        tolerance=EXACT,
        rows=("indices", "result"),
        torch=("index_select", lambda torch, a: a.params.index_select(a.axis, a.indices)),
        tensorflow=("gather", lambda tf, a: tf.gather(**vars(a))),
        jax=("numpy.take", lambda jax, a: jax.numpy.take(a.params, a.indices, a.axis)),
        numpy=("take", lambda np, a: np.take(a.params, a.indices, a.axis)),
    ),
    Op(
        "where",
        cases=lambda make: [
            Case(
                "many values", condition=make.normal(ROWS, WIDTH) > 0, x=make.normal(ROWS, WIDTH), y=make.normal(WIDTH)
            ),
            Case("a hidden NaN", condition=integers(1, 0) > 0, x=floats(1, np.nan), y=floats(np.inf, 2), smooth=False),
        ],
        reference=lambda a: np.where(a.condition, a.x, a.y),
        gradients=("x", "y"),
        tolerance=EXACT,
        rows=("condition", "x", "result"),
        torch=("where", lambda torch, a: torch.where(a.condition, a.x, a.y)),
        tensorflow=("where", lambda tf, a: tf.where(a.condition, a.x, a.y)),
        jax=("numpy.where", lambda jax, a: jax.numpy.where(a.condition, a.x, a.y)),
        numpy=("where", lambda np, a: np.where(a.condition, a.x, a.y)),
    ),
    Op(
        "where/coordinates",
        cases=lambda make: [
            Case("many values", condition=np.round(make.normal(ROWS, WIDTH))),
            Case("NaN and -0", condition=floats(0, np.nan, -0.0, 2)),
            Case("a scalar", condition=np.array(True), stock=("torch", "numpy")),
        ],
        reference=lambda a: np.argwhere(a.condition),
        tolerance=EXACT,
        constants=("condition",),
        torch=("argwhere", lambda torch, a: torch.argwhere(a.condition)),
        tensorflow=("where", lambda tf, a: tf.where(a.condition)),
        numpy=("argwhere", lambda np, a: np.argwhere(a.condition)),
    ),
    Op(
        "tensordot",
        cases=lambda make: [
            Case("a long sum", a=make.normal(512, 8, 24), b=make.normal(8, 512, 16), axes=([0, 1], [1, 0])),
            Case("an outer product", a=make.normal(2), b=make.normal(1, 3), axes=0),
        ],
        reference=lambda a: np.tensordot(a.a, a.b, a.axes),
        gradients=("a", "b"),
        tolerance=MULTIPLIED,
        torch=("tensordot", lambda torch, a: torch.tensordot(a.a, a.b, a.axes)),
        tensorflow=("tensordot", lambda tf, a: tf.tensordot(a.a, a.b, a.axes)),
        jax=("numpy.tensordot", lambda jax, a: jax.numpy.tensordot(a.a, a.b, a.axes)),
        numpy=("tensordot", lambda np, a: np.tensordot(a.a, a.b, a.axes)),
    ),
]
