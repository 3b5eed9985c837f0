"""Saves an op's inputs and outputs for `--dump`, as data that `torch.load` opens with `weights_only`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from samebits.base.patches import unpatched
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.tensor_hashes import packed, plain_parts, plain_tensors_in
from samebits.kernels.codes import Buffer
from samebits.trace import dumps
from samebits.trace.stream import Stream

_LOADABLE = (bool, int, float, complex, str, type(None), torch.dtype, torch.device)


class OpDump:
    """Copies an op's inputs before the op can write to them, and saves them once it has run."""

    def __init__(
        self, stream: Stream, op: internals.Operator | None, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        self._stream = stream
        self._inputs = {name: _copy_of(value) for name, value in _by_name(op, args, kwargs).items()}

    def save(self, name: str, outputs: Iterable[object]) -> None:
        # An op without results has no row, and the next may be the one.
        if self._stream.position == self._stream.dump_at:
            return
        copies = [_copy_of(output) for output in outputs]
        write = partial(unpatched(torch.save), {"op": name, "inputs": self._inputs, "outputs": copies})
        dumps.save(self._stream, ".pt", write, _arrays(copies))


def _by_name(op: internals.Operator | None, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
    """An op's arguments with their defaults, by the names in its schema. Without a schema, positions are the names."""
    schema = None if op is None else internals.schema_of(op)
    if schema is None:
        return {str(position): value for position, value in enumerate(args)} | dict(kwargs)
    return {
        argument.name: args[i] if i < len(args) else kwargs.get(argument.name, argument.default_value)
        for i, argument in enumerate(schema.arguments)
    }


def _copy_of(value: object) -> object:
    """A copy on the CPU that holds only plain tensors, numbers, text and lists."""
    if isinstance(value, (list, tuple)):
        return [_copy_of(item) for item in value]
    if not isinstance(value, Tensor):
        return value if type(value) in _LOADABLE else str(value)
    if type(value) is Tensor and value.is_sparse:
        return value.detach().to("cpu", copy=True)
    # FSDP frees the storage under a live tensor.
    parts = [part for part in plain_parts(value) if internals.address_of(part) or not part.numel()]
    copies = [packed(part).detach().as_subclass(Tensor).clone() for part in parts]
    return copies[0] if len(copies) == 1 else copies


def _arrays(outputs: list[object]) -> list[Buffer]:
    numbers = [torch.tensor(x, dtype=torch.float64) if isinstance(x, (int, float)) else x for x in outputs]
    return [_widened(tensor).numpy() for tensor in plain_tensors_in(numbers)]


def _widened(tensor: Tensor) -> Tensor:
    """The tensor in a type that NumPy has."""
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor
