"""Reading and writing the elements of any type, inside a kernel. `TYPE` is the name of PyTorch's type."""

import triton.language as tl

from samebits.kernels.triton.floats import narrow
from samebits.kernels.triton.launch import inlined


@inlined
def pointer_to(base: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    if TYPE == "bfloat16" or TYPE == "float16":
        base = base.to(tl.pointer_type(tl.int16))
    elif TYPE == "bool":
        base = base.to(tl.pointer_type(tl.int8))
    return base


@inlined
def widened(x: tl.tensor, TYPE: tl.constexpr, REAL: tl.constexpr) -> tl.tensor:
    if TYPE == "bfloat16":
        x = (x.to(tl.int32) << 16).to(tl.float32, bitcast=True)
    elif TYPE == "float16":
        x = x.to(tl.float16, bitcast=True).to(tl.float32)
    return x.to(REAL)


@inlined
def number_of(bits: tl.tensor, REAL: tl.constexpr) -> tl.tensor:
    """A Python number, from the bits of its double. Triton itself would pass a float32."""
    return tl.cast(bits, tl.int64).to(tl.float64, bitcast=True).to(REAL)


@inlined
def narrowed(x: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    """A float or a double, rounded once to what is stored."""
    if TYPE == "bool":
        stored = (x != 0).to(tl.int8)
    elif TYPE == "float64":
        stored = x.to(tl.float64)
    elif TYPE == "float32":
        stored = x.to(tl.float32)
    elif x.dtype == tl.float64:
        nothing = tl.full(x.shape, 0, tl.int64)
        stored = narrow(x, nothing, nothing, 10 if TYPE == "float16" else 7, 16).to(tl.int16)
    elif TYPE == "float16":
        stored = x.to(tl.float16).to(tl.int16, bitcast=True)
    else:
        bits = x.to(tl.int32, bitcast=True)
        stored = tl.where(x != x, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to(tl.int16)
    return stored
