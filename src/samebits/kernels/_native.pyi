from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeVar

from numpy.typing import NDArray

from samebits.kernels import _dense, _factor

dense = _dense
factor = _factor

_T = TypeVar("_T")

# Not really a bytearray, but NumPy's annotations know no other kind of buffer before Python 3.12.
class Memory(bytearray):
    def __init__(self, address: int, size: int, owner: object, /) -> None: ...

def address_of(array: NDArray[Any], /) -> int: ...
def scatter_rows(
    dst: NDArray[Any],
    ids: NDArray[Any],
    src: NDArray[Any],
    type: int,
    reduction: int,
    start: int,
    negative: int,
    threads: int,
    empty: bytes,
    strategy: int,
    /,
) -> int: ...
def scatter_dense(
    exchange_api: object,
    dst: object,
    dst_offset: SupportsIndex,
    ids: object,
    ids_offset: SupportsIndex,
    src: object,
    src_offset: SupportsIndex,
    flat: bool,
    reduction: int,
    wrap: bool,
    threads: int,
    /,
) -> bool: ...
def combine_indices(
    out: NDArray[Any],
    steps: Sequence[int],
    indices: list[NDArray[Any]],
    limits: Sequence[int],
    index_steps: Sequence[int],
    wrap: bool,
    threads: int,
    /,
) -> bool: ...
def multiply_others(out: NDArray[Any], ids: NDArray[Any], src: NDArray[Any], type: int, threads: int, /) -> None: ...
def select(out: NDArray[Any], rows: NDArray[Any], type: int, k: int, nans: int, threads: int, /) -> None: ...
def in_ieee_mode(function: Callable[[], _T], /) -> _T: ...
def moments(address: int, count: int, itemsize: int, threads: int, /) -> tuple[float, float, float]: ...
def hash_memory(address: int, size: int, threads: int, /) -> int: ...
def all_finite(address: int, count: int, type: int, /) -> bool: ...
def xla_handler(minor_version: int, /) -> object: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def set_work_per_thread(work: int, /) -> int: ...
def take_scratch_peak() -> int: ...
def usable_threads(wanted: int, /) -> int: ...
