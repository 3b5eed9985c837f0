from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, TypeVar

from numpy.typing import NDArray

from samebits.kernels import _dense, _factor

dense = _dense
factor = _factor

_T = TypeVar("_T")

# Not really a bytearray, but NumPy's annotations know no other kind of buffer before Python 3.12.
def Memory(address: int, size: int, owner: object, /) -> bytearray: ...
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

# A tensor's hash as a trace stores it, its label, its size in bytes, and whether it is contiguous.
# Hashes ordinary CPU tensors. It passes over one that is empty, freed, complex, of a rare type, or large with gaps, and
# over all unless `exchange` is the `__dlpack_c_exchange_api__` of their class.
class TensorHasher:
    # `forms` gives the label and its hash for 64-bit integers that are a type's code and a shape.
    def __init__(
        self,
        exchange: object,
        forms: dict[bytes, Any],
        tensor_types: frozenset[type],
        scalar_types: frozenset[type],
        hash_note: str,
        hashed_note: str,
        weight_note: str,
        exposed_note: str,
        special_notes: tuple[str, ...],
        tiny_bytes: int,
        small_bytes: int,
        /,
    ) -> None: ...
    # Its hash, label, size and whether it is contiguous; then its storage's notes and size.
    def hash(self, value: object, threads: int, /) -> tuple[tuple[int, str, int, bool], dict[str, Any], int] | None: ...
    # Hashes what an op wrote, unless its storage has a special note, and notes a write of all of that storage. Gives
    # the hash, the label, and whether the notes are then up to date: they are not for a part of a storage, or a weight.
    def note_result(self, value: object, threads: int, may_be_negated: bool, /) -> tuple[int, str, bool] | None: ...
    # Appends scalars as they are and tensors as their hashes. Returns the first value that needs more, or None.
    def add_inputs(
        self, into: list[object], values: Iterator[object], may_be_negated: bool, is_all_exposed: bool, /
    ) -> object: ...

# The list's `repr` in UTF-8, or None if an item has the type `refused`.
def text_of_list(items: list[object], refused: type, /) -> bytes | None: ...

# For `count` floats or doubles, gives the sum of the squares and eight doubles: see native/hash/sketch.hpp. There is
# one byte in `bins` and one double in `signs` for each column. The 61 doubles at the address `totals` are added to.
def sketch(
    address: int, count: int, itemsize: int, bins: bytes, signs: bytes, totals: int, /
) -> tuple[float, bytes]: ...
def all_finite(address: int, count: int, type: int, /) -> bool: ...
def xla_handler(minor_version: int, /) -> object: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...
def set_work_per_thread(work: int, /) -> int: ...
def take_scratch_peak() -> int: ...
def usable_threads(wanted: int, /) -> int: ...
