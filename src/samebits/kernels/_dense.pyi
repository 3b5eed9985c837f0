# `_native.dense`: the kernels of portable mode on a framework's CPU tensors. docs/arithmetic.md defines their results.
#
# An input is a tensor of any real type and strides, a number, or a window. A window is a tuple
# (tensor, offset, shape, strides), counted in elements; its strides may be negative, and it stays within the tensor.
#
# A destination is a tensor or a window to write, or the dtype of a new tensor, which is a float or bool. A formula
# with several outputs takes a list of destinations, and gives a list.
#
# A call computes in float64 if one of its tensors is of that type, and otherwise in float32.

from collections.abc import Callable, Iterable, Sequence
from typing import Any

def connect(
    tensor_class: type,
    exchange: object,
    describe: Callable[[Any], tuple[int, int, tuple[int, ...], tuple[int, ...]] | None],
    allocate: Callable[[tuple[int, ...], tuple[int, ...], Any], Any],
    count_threads: Callable[[], int],
    dtypes: tuple[Any, ...],
    working_type: object,
    /,
) -> None:
    """Name the framework. Where `exchange` fails, `describe` gives an address, type code, shape and strides.

    As a destination, `working_type` stands for float64 if the call reads a tensor of that, and otherwise for float32.
    """

def apply(formula: str, out: Any, /, *inputs: Any) -> Any:
    """A formula as one of PyTorch's elementwise ops, into `out` or if that is None a new tensor.

    It returns None, having written nothing, unless the call is valid and needs no cast, resizing or care for overlap.
    """

def apply_mixed(formula: str, out: Any, /, *inputs: Any) -> Any:
    """The same, for an op that promotes tensors of integers and bools to the type of its other tensors."""

def apply_complex(formula: str, out: Any, /, *inputs: Any) -> Any:
    """The same for a formula that takes the two parts of each input, and gives a real result or two parts.

    It also returns None unless some input is complex, and the tensors' parts are all float32 or all float64. It does
    not see a lazy conjugate.
    """

def map(formula: str, outs: Any, /, *inputs: Any) -> Any:
    """A formula on broadcast inputs. A new tensor follows their layout. A destination may be one of them, whole."""

def sum(formula: str, outs: Any, axes: Iterable[int] | None, keeps_axes: bool, /, *inputs: Any) -> Any:
    """The exact sums of a formula's outputs over some axes, or over all. It returns None if the axes are invalid.

    With None for `outs`, the result has the first input's type, or is None if that is no float.
    """

def maximum(formula: str, outs: Any, axes: Iterable[int] | None, keeps_axes: bool, /, *inputs: Any) -> Any:
    """Likewise the maxima. NaN propagates, -0 is below +0, and the maximum of nothing is -inf."""

def matmul(rank: int, a: Any, b: Any, addend: Any = None, /) -> Any:
    """a @ b + addend for two matrices, or with a rank of 3 two batches. It returns None if shapes or types disagree."""

def contract(out: Any, a: Any, b: Any, batch: int, m: int, k: int, addend: Any = None, continues: bool = False) -> Any:
    """a b + addend, where `a` has the axes [batch, m, k], `b` has [batch, k, n], and the result has [batch, m, n].

    Each name stands for as many axes as its argument says, and n for the rest. With `continues`, the chains go on from
    what `out` holds.
    """

def fourier(out: Any, x: Any, roots: Any, scale: float, /) -> None:
    """The Fourier transforms, times `scale`, of lines whose length has no prime factor above 127. `out` may be `x`.

    Both have the axes [part, place, lines...]. Where one has a place more, it is half of a spectrum, which comes out
    doubled, and the other is a real line in pairs. `roots` is [power, part], for the count of complex or real numbers.
    """

def scan(dtype: Any, x: Any, axis: int, /) -> Any:
    """The exact running sums along an axis."""

def uniform(shape: Sequence[int], key: int, stream: int = 0, first: int = 0) -> Any:
    """Multiples of 2**-24 from 0 up to 1, as float32: those of a key's stream, from number `first` on."""

def empty(shape: Sequence[int], dtype: Any = ..., order: Sequence[int] | None = None, /) -> Any:
    """A new tensor, by default of float32, and not filled. `order` lists its axes from the outermost in memory."""

def kinds(values: Iterable[object], /) -> int:
    """What is among the values, and in their lists, as bits.

    1 is for tensors that are read as floats of at most 32 bits, 2 for those of integers or bools, 16 for those of
    float64, 4 for any other tensor, and 8 for a float or a complex number.
    """
