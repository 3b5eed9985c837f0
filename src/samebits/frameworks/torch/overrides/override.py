"""The record of one overridden op."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch import Tensor

# What an op returns. A gradient that was not asked for is None.
Result = Tensor | tuple[Tensor | None, ...]

# It takes the arguments of the op's schema, less any `out=` ones, and they differ from op to op. It returns None to
# decline a call, which then goes to the override below it, and in the end to PyTorch's own kernel.
Kernel = Callable[..., Result | None]


class When(Enum):
    """When an override's kernel is tried."""

    # Before PyTorch's kernel, which gets only the calls that ours declines.
    ALWAYS = auto()
    # The same, but only while PyTorch's deterministic switch is on. For a kernel that races and raises no alert.
    SWITCH_ON = auto()
    # After PyTorch's kernel has refused the call as nondeterministic. If ours declines, PyTorch's runs after all.
    REFUSED = auto()


@dataclass(frozen=True)
class Override:
    """One kernel for an op of `aten`. It serves the op's functional, in-place and `out=` forms: see forms.py."""

    # An overload, such as "median.dim". The kernel of an in-place one, such as "index_add_", writes its first tensor
    # and returns it. Any other kernel returns new tensors.
    op: str
    kernel: Kernel
    when: When = When.ALWAYS
    # The dispatch keys to serve. A form that PyTorch has no kernel for under a key is left alone.
    keys: tuple[str, ...] = ("CPU", "CUDA")
    # Whether the kernel takes a `Backend` first. It is then tried only if all the tensors are on a device that has one.
    takes_backend: bool = True
    # For an op that takes some arguments from the CPU whatever its device. Given the device and the arguments, it
    # returns them all on the device.
    move_arguments: Callable[[torch.device, tuple[Any, ...]], tuple[Any, ...]] | None = None
    # Whether PyTorch refuses an `out=` tensor that shares memory with an input.
    refuses_overlap: bool = False

    @property
    def name(self) -> str:
        """The op's name in all its forms, such as "index_add"."""
        return self.op.partition(".")[0].removesuffix("_")

    @property
    def is_in_place(self) -> bool:
        return self.op.partition(".")[0].endswith("_")
