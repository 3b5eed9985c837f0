"""The zeta function, and evenly spaced values."""

import math

from samebits.arrays.adapter import Adapter, Array
from samebits.ops._public import public
from samebits.tfops._arguments import TfArguments, working_type


@public
def zeta(x: Array, q: Array) -> Array:
    """The Hurwitz zeta function: the sum of `(q + k) ** -x` over k from 0. As in TensorFlow, only `q` has a gradient.

    It is infinite at `x == 1`, and NaN below. Where `q <= 0`, it is NaN unless `x` is whole. If such a `q` is whole
    too, an even `x` gives infinity and an odd one NaN.

    >>> zeta([2.0, 1.0, 0.5], 1.0)
    array([1.64493407,        inf,        nan])
    """
    args = TfArguments("zeta", x, q)
    x, q = args.arrays_of_one_type(x=x, q=q, floating=True)
    args.check_broadcastable(x=x, q=q)
    dense = args.adapter.dense
    is_unusual = dense.may_be_true(~((x > 1) & (x < math.inf))) or dense.may_be_true(~((q > 0) & (q < math.inf)))
    return args.run(_zeta, x, q, is_unusual=is_unusual)


def _zeta(x: Array, q: Array, *, adapter: Adapter, is_unusual: bool) -> Array:
    kind = adapter.type_name(x)
    x, q = adapter.astype(adapter.dense.stop_gradient(x), working_type(kind)), adapter.astype(q, working_type(kind))
    return adapter.astype(_zeta_anywhere(x, q, adapter) if is_unusual else adapter.dense.zeta(x, q), kind)


def _zeta_anywhere(x: Array, q: Array, adapter: Adapter) -> Array:
    """Return the zeta function for any x and q, from the framework's own for finite x > 1 and q > 0.

    Frameworks disagree at the poles. For a negative q, some add up every term down to it, and some only nine.
    """
    dense, xp = adapter.dense, adapter.xp
    usable_x, floor = (x > 1) & (x < math.inf), xp.floor(dense.stop_gradient(q))
    positive = (q > 0) & (q < math.inf)
    # A negative q gives a finite sum between the poles at the integers, if x is whole.
    between = (q < 0) & (q > floor) & (x == xp.floor(x))
    is_even = x == 2 * xp.floor(x * 0.5)

    # What is not chosen must stay finite, or its gradient would spoil the one that is.
    def at(wanted: Array, place: Array) -> Array:
        return dense.zeta(xp.where(usable_x & wanted, x, 2), xp.where(usable_x & wanted, place, 1))

    # The terms below zero are those from 1 - fraction up to -q, mirrored.
    rising = at(positive | between, xp.where(between, q - floor, q))
    mirrored = at(between, floor + 1 - q)
    beyond = at(between, 1 - q)
    found = xp.where(between, xp.where(is_even, rising + (mirrored - beyond), (rising - mirrored) + beyond), rising)
    found = xp.where(usable_x & (positive | between), found, math.nan)
    found = xp.where(
        (x == math.inf) & positive, xp.where(q < 1, math.inf, adapter.astype(q == 1, adapter.type_name(x))), found
    )
    found = xp.where((x > 1) & (q == math.inf), 0, found)
    return xp.where((x == 1) | (usable_x & is_even & (q == floor) & ~(q > 0)), math.inf, found)


@public
def linspace(start: Array, stop: Array, num: int, axis: int = 0) -> Array:
    """`num` evenly spaced values along a new `axis`, whose ends are `start` and `stop` exactly. Integers give float64.

    `start` and `stop` may be arrays that broadcast, and `num` an array that holds one integer.

    >>> linspace(0, [1, 10], 3, axis=-1)
    array([[ 0. ,  0.5,  1. ],
           [ 0. ,  5. , 10. ]])
    """
    args = TfArguments("linspace", start, stop, num)
    start, stop = args.arrays_of_one_type(start=start, stop=stop)
    adapter, num = args.adapter, args.count("num", num)
    if (kind := adapter.type_name(start)) == "bool":
        raise TypeError("linspace: start and stop must hold numbers, but their type is bool")
    args.check_broadcastable(start=start, stop=stop)
    rank, axis = max(start.ndim, stop.ndim) + 1, args.static_integer("axis", axis)
    if not -rank <= axis < rank:
        raise IndexError(f"linspace: axis is {axis}, but the result has {rank} axes")
    args.check_result_size("num", (num, *(start if start.ndim > stop.ndim else stop).shape), start)
    return args.run(_linspace, start, stop, num=num, axis=axis % rank, kind="float64" if "int" in kind else kind)


def _linspace(start: Array, stop: Array, *, adapter: Adapter, num: int, axis: int, kind: str) -> Array:
    dense, xp, wide = adapter.dense, adapter.xp, working_type(kind)
    start, stop, steps = adapter.astype(start, wide), adapter.astype(stop, wide), dense.max_size(num - 1, 1)
    step = (stop - start) / steps
    counts = adapter.astype(adapter.arange(steps, start)[1:], wide).reshape((steps - 1, *[1] * step.ndim))
    first, last = (xp.broadcast_to(end, step.shape)[None] for end in (start, stop))
    found = adapter.astype(xp.concatenate([first, start + step * counts, last])[:num], kind)
    return adapter.contiguous(adapter.moveaxis(found, 0, axis))
