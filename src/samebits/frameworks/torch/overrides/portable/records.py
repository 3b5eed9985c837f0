"""How a kernel of ours says which op it stands for."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

from samebits.frameworks.torch.overrides.portable import core

# It takes the arguments of the op's schema, with the defaults of the schema. It returns None to decline a call, which
# then gets PyTorch's own error if it is invalid, and is otherwise refused, unless `safe.py` lets it through.
Kernel = Callable[..., Any]
_Kernel = TypeVar("_Kernel", bound=Kernel)


class Entry(Enum):
    """What is done for a kernel before it is called."""

    # It gets only valid calls, of the kind that CHECKED describes: PyTorch's own kernel runs first, once for each new
    # set of shapes and types. Its results are then given the types and strides that PyTorch's had.
    REHEARSED = auto()
    # It gets only ordinary tensors, none of them complex, and among them or as `dtype` one of `core.FLOATS`.
    CHECKED = auto()
    # Nothing. It checks everything, and calls PyTorch only inside `internals.without_torch_function`.
    DIRECT = auto()
    # It takes a destination or None first, and ends in `core.apply`. Casts and other rare cases are seen to.
    ELEMENTWISE = auto()
    # It replaces a composite op above autograd, and takes PyTorch's kernel first. It must not call `core`.
    COMPOSITE = auto()


def _module_being_imported() -> str:
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


@dataclass(frozen=True)
class Record:
    # An overload of `aten`, such as "sum.dim_IntList".
    op: str
    kernel: Kernel
    entry: Entry
    # Whether the kernel serves this overload alone, with its very arguments, and not the op's other forms too.
    is_alone: bool = False
    # It gives the op's family in docs/portable-ops.md.
    module: str = field(default_factory=_module_being_imported)


RECORDS: list[Record] = []
COMPLEX_RECORDS: list[Record] = []
# What a kernel returns for an op that has no result.
DONE = object()


def covers(*ops: str, entry: Entry = Entry.REHEARSED, alone: bool = False) -> Callable[[_Kernel], _Kernel]:
    """Make a function the kernel of these overloads, in their functional, in-place and `out=` forms."""

    def add(kernel: _Kernel) -> _Kernel:
        RECORDS.extend(Record(op, kernel, entry, alone) for op in ops)
        return kernel

    return add


def covers_complex(*ops: str, entry: Entry = Entry.REHEARSED) -> Callable[[_Kernel], _Kernel]:
    """The same for the calls that read or give complex numbers. The kernel takes a destination first.

    If it is REHEARSED, that is a new tensor like PyTorch's result, or the first argument of an in-place overload, and
    the kernel may return another tensor instead. If it is ELEMENTWISE, it ends in `core.apply_complex`.
    """

    def add(kernel: _Kernel) -> _Kernel:
        COMPLEX_RECORDS.extend(Record(op, kernel, entry) for op in ops)
        return kernel

    return add


def elementwise(*ops: str) -> Callable[[_Kernel], _Kernel]:
    return covers(*ops, entry=Entry.ELEMENTWISE)


def by_formula(formula: str, *ops: str) -> None:
    """Cover overloads whose arguments are a formula's inputs, none with a default. Or else, its namesake."""
    elementwise(*ops or (formula,))(partial(core.apply, formula))
