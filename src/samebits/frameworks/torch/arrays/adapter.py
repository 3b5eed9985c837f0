"""The adapter through which the ops work on PyTorch's tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits.arrays.adapter import Adapter
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.arrays import gradients
from samebits.frameworks.torch.arrays.dense import TorchDense
from samebits.frameworks.torch.arrays.operators import reduce_for_op
from samebits.frameworks.torch.backends import memory
from samebits.kernels.codes import DTYPES, TYPE_NAMES, Buffer
from samebits.kernels.cpu.arithmetic import cast
from samebits.kernels.reductions import Reduce

_TYPES = {name: getattr(torch, name) for name in TYPE_NAMES}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_RAW_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _can_skip_dispatcher(*tensors: Tensor | None) -> bool:
    """Whether a kernel may be called directly, which saves most of a small call's time.

    It may if the tensors are plain, and neither autograd, a transform nor a tracer needs to see the call.
    """
    if internals.count_dispatch_modes() or internals.is_in_func_transform():
        return False
    if internals.is_in_forward_mode() or internals.jit_tracing_state():
        return False
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) is not Tensor or tensor.requires_grad or not (tensor.is_cpu or tensor.is_cuda):
            return False
        if not internals.has_storage(tensor):
            return False
    return True


class TorchAdapter(Adapter):
    xp = torch
    dense = TorchDense()

    def owns(self, value: object) -> bool:
        return isinstance(value, Tensor)

    def type_name(self, array: Tensor) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype)

    def is_dense(self, array: Tensor) -> bool:
        return array.layout == torch.strided and not array.is_nested

    def to_numpy(self, array: Tensor) -> Buffer:
        return memory.values(array)

    def from_numpy(self, array: Buffer) -> Tensor:
        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view("int16").copy()).view(torch.bfloat16)
        return torch.from_numpy(array.copy())

    def fingerprint_parts(self, array: Tensor, name: str) -> tuple[str, Buffer] | dict[str, object]:
        if internals.is_func_wrapper(array):
            raise ValueError(f"fingerprint: {name} is inside a torch.func transform, where it has no one value")
        if hasattr(array, "full_tensor"):
            array = array.full_tensor()
        if array.is_meta or torch.nn.parameter.is_lazy(array):
            raise ValueError(f"fingerprint: {name} has no values yet: it is a meta tensor or a lazy parameter")
        if array.is_nested:
            return {"nested": array.unbind()}
        if array.is_quantized:
            return {"quantized": array.int_repr(), "values": array.dequantize()}
        if array.is_mkldnn:
            array = array.to_dense()
        if array.layout != torch.strided:
            entries = array.detach().to_sparse_coo().coalesce()
            return {"shape": array.shape, "indices": entries.indices(), "values": entries.values()}
        if type(array).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            if not hasattr(array, "__tensor_flatten__"):
                raise TypeError(f"fingerprint: {name} is a {type(array).__name__}, which does not show its memory")
            return {part: getattr(array, part) for part in array.__tensor_flatten__()[0]}
        raw = array if array.dtype in _NAMES else array.detach().resolve_conj().view(_RAW_TYPES[array.itemsize])
        return str(array.dtype).removeprefix("torch."), memory.values(raw)

    def astype(self, array: Tensor, type_name: str) -> Tensor:
        return array.to(_TYPES[type_name])

    def arange(self, count: int, like: Tensor) -> Tensor:
        return torch.arange(count, device=like.device)

    def scalar(self, value: complex, type_name: str, like: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return torch.scalar_tensor(value, dtype=_TYPES[type_name], device=like.device)
        return self.from_numpy(cast(value, DTYPES[type_name])).to(like.device)

    def is_compiling(self) -> bool:
        return torch.compiler.is_compiling()

    def moveaxis(self, array: Tensor, source: Any, destination: Any) -> Tensor:
        return array.movedim(source, destination)

    def to_device_of(self, array: Tensor, like: Tensor) -> Tensor:
        return array if array.device == like.device else array.to(like.device)

    def contiguous(self, array: Tensor) -> Tensor:
        return array.contiguous()

    def is_constant_along(self, array: Tensor, axis: int) -> bool:
        return array.shape[axis] == 1 or array.stride(axis) == 0

    def size_after(self, largest: Tensor) -> int:
        # Under a compiler this is a symbol, which `int` would force to a value.
        value: int = largest.item()  # type: ignore[assignment]
        internals.assume(value >= 0)
        return value + 1

    def needs_gradient(self, array: Tensor) -> bool:
        # Under `vmap`, a tensor does not show that the one inside it does.
        return array.requires_grad or internals.is_in_func_transform()

    def reduce_rows(self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce) -> Tensor:
        if not torch.compiler.is_compiling() and _can_skip_dispatcher(base, ids, src):
            return reduce_for_op(base, ids, src, segments, how)
        return gradients.reduce_rows(base, ids, src, segments, how)

    def take_rows(self, rows: Tensor, ids: Tensor, some_negative: bool = False) -> Tensor:
        return gradients.take_rows(rows, ids, some_negative)

    def product_of_others(self, ids: Tensor, src: Tensor, segments: int) -> Tensor:
        return gradients.product_of_others(ids, src, segments)

    def index_step(self, step: str, x: Tensor, numbers: Sequence[int], op: str, argument: str = "") -> Tensor:
        index: Tensor = torch.ops.samebits.index_step(x.detach(), step, list(numbers), op, argument)
        return index


ADAPTER = TorchAdapter()
