"""Runs an op of a device on the CPU, and copies its results back. That gives the same bits, and is slow."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.base import let_through
from samebits.base.user_line import describe_user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in
from samebits.frameworks.torch.overrides.destinations import deliver


def note(name: str) -> None:
    let_through.note_on_cpu(name, describe_user_line())


def names_written_by(schema: internals.Schema) -> set[str]:
    # The running statistics are written although the schema of `native_batch_norm` does not say so.
    return {x.name for x in schema.arguments if x.alias_info and x.alias_info.is_write} | {
        "running_mean",
        "running_var",
    }


def run(op: internals.Operator, kernel: Callable[..., Any], device: torch.device, /, *args: Any, **kwargs: Any) -> Any:
    """Call an op's kernel from below autograd."""
    schema = internals.schema_of(op)
    assert schema is not None
    given = dict(zip((x.name for x in schema.arguments), args, strict=False)) | kwargs
    written = [given.get(name) for name in names_written_by(schema)]
    # By identity, so that an argument that is given twice stays one tensor.
    copies: dict[int, Tensor] = {}
    originals: dict[int, Tensor] = {}

    def copy_of(x: Tensor) -> Tensor:
        if x.is_cuda and x.device != device:
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {device} and {x.device}")
        if id(x) not in copies:
            copies[id(x)] = x.cpu()
        return copies[id(x)]

    def write_back(x: Tensor) -> None:
        originals[id(copy := copies[id(x)])] = x
        if copy is not x:
            deliver(copy, x) if x.layout is torch.strided else x.copy_(copy)

    args, kwargs = each_tensor(copy_of, (args, kwargs))
    result = kernel(*args, **(kwargs | {"device": torch.device("cpu")} if kwargs.get("device") else kwargs))
    each_tensor(write_back, written)
    return each_tensor(lambda x: originals[id(x)] if id(x) in originals else x.to(device), result)


def run_composite(name: str, kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call an op that takes other steps on a GPU. Autograd sees the copies, and goes the same way.

    It adds up the gradients of a copy's uses before any from outside the op. So on the CPU, views stand for the copies.
    """
    if (device := next((x.device for x in tensors_in(args) if x.is_cuda), None)) is None:
        return kernel(*each_tensor(lambda x: x.view_as(x) if x.requires_grad else x, args), **kwargs)
    note(name)
    is_cast = torch.is_autocast_enabled("cuda")
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda") if is_cast else None, is_cast):
        return each_tensor(lambda x: x.to(device), kernel(*each_tensor(lambda x: x.cpu(), args), **kwargs))
