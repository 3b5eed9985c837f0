"""The backend that runs Triton kernels. Importing it imports Triton."""

from collections.abc import Sequence

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.backend import Backend, View
from samebits.frameworks.torch.backends.cpu import CPU
from samebits.frameworks.torch.backends.memory import NUMPY_TYPES, check_has_memory, uninitialized
from samebits.kernels import repeats
from samebits.kernels.codes import Negative, Start
from samebits.kernels.cpu.arithmetic import scaled
from samebits.kernels.indices import BadIndex
from samebits.kernels.layout import Rows
from samebits.kernels.reductions import SELECTIONS, Reduce, check_fits, empty_element, id_error
from samebits.kernels.triton import others, rows, selection, strided
from samebits.kernels.triton.launch import raw

_NANS = {torch.float16: 0x7E00, torch.bfloat16: 0x7FC0, torch.float32: 0x7FC0 << 16, torch.float64: 0x7FF8 << 48}


class TritonBackend(Backend):
    """Works on the tensors themselves. Elementwise steps are PyTorch's own ops, one IEEE operation to each."""

    xp = torch
    on_host = staticmethod(rows.on_host)
    is_any_wrong = staticmethod(rows.is_any_wrong)
    as_rows = staticmethod(strided.as_rows)
    as_flat_rows = staticmethod(strided.as_flat_rows)

    def reduce(
        self, base: Tensor | None, ids: Tensor, src: Tensor, segments: int, how: Reduce, trusted: bool
    ) -> Tensor:
        if src.is_cpu:
            check_fits(segments, src.shape[1] * src.itemsize, how)
        out, start, empty = uninitialized((segments, src.shape[1]), src.dtype, src.device), Start.FRESH, b""
        if base is None:
            empty = empty_element(NUMPY_TYPES[src.dtype], how)
        else:
            out.copy_(base.detach())
            start = Start.KEEP if how.include_self else Start.RESET
        src = _plain(src) if how.alpha == 1 else self.scaled(_plain(src), how.alpha)
        try:
            rows.reduce_rows(out, _plain(ids), src, how.reduction, start, Negative.DROP, empty, trusted)
        except BadIndex as bad:
            raise id_error(bad, how) from None
        return out

    def product_of_others(self, ids: Tensor, src: Tensor) -> Tensor:
        return others.product_of_others(_plain(ids), _plain(src))

    def index_step(self, step: str, x: Tensor, numbers: Sequence[int], op: str, argument: str) -> Tensor:
        if step in SELECTIONS:
            return selection.select(_plain(x), step, numbers[0])
        index = x.to(torch.int64, memory_format=torch.contiguous_format, copy=True)
        if step in ("within", "wrapped"):
            is_wrong = rows.strays(index, numbers[0], Negative.WRAP if step == "wrapped" else Negative.REFUSE)
        elif step == "unique":
            is_wrong = _repeats(index)
        else:
            is_wrong = index < 0 if step == "natural" else torch.cat([index[:1] < 0, index[1:] < index[:-1]])
        if self.is_any_wrong(is_wrong):
            # The host words the error.
            return CPU.index_step(step, x, numbers, op, argument)
        return torch.where(index < 0, index + numbers[0], index) if step == "wrapped" else index

    def scalar(self, value: Tensor, like: Tensor) -> Tensor:
        # It is filled in as bits, since a copy would wait for the device.
        out = like.new_empty(1)
        size = min(value.itemsize, 8)
        words = [raw(x.view(torch.uint8).view(torch.int64) if size == 8 else x) for x in (out, value.reshape(1))]
        for word, bits in zip(words[0], words[1].tolist(), strict=True):
            word.fill_(bits)
        return out[0]

    def view(self, tensor: Tensor) -> Tensor:
        check_has_memory(tensor)
        return tensor.detach()

    def copy(self, x: Tensor) -> Tensor:
        return x.clone()

    def first_repeat(self, scatter: Rows) -> tuple[int, int] | None:
        ids, limit = scatter.ids.long(), len(scatter.dst)
        if not self.is_any_wrong(rows.strays(ids, limit, scatter.negative).any() | _repeats(ids % limit).any()):
            return None
        rows.check_range(ids, limit, scatter.negative)
        return repeats.first_repeat(self.on_host(ids % limit))

    def reduce_rows(
        self, dst: View, ids: View, src: View, reduction: str, start: Start, negative: Negative, trusted: bool
    ) -> None:
        rows.reduce_rows(dst, ids, src, reduction, start, negative, trusted=trusted)

    def scaled(self, x: Tensor, alpha: complex) -> Tensor:
        # The host casts `alpha`, as it does for its own kernels.
        one = torch.ones(1, dtype=x.dtype, device="cpu")
        factor = scaled(CPU.view(one), alpha)
        if x.dtype is torch.bool:
            return x & bool(factor[0])
        if not (x.is_floating_point() or x.is_complex()):
            return (raw(x) * int(factor.view(f"i{x.itemsize}")[0])).view(x.dtype)
        if not x.is_complex():
            return x * float(factor[0])
        real, imag = (float(scaled(CPU.view(one).real, part)[0]) for part in (alpha.real, alpha.imag))
        if not alpha.imag:
            return torch.complex(x.real * real, x.imag * real)
        return torch.complex(x.real * real - x.imag * imag, x.imag * real + x.real * imag)

    def as_double(self, x: Tensor) -> Tensor:
        return x.double()

    def multiply(self, x: Tensor, factors: Tensor) -> None:
        x.mul_(factors)

    def divide(self, matrix: Tensor, counts: Tensor) -> None:
        wide = torch.promote_types(matrix.dtype, torch.float32)
        matrix.copy_(matrix.to(wide) / counts.to(wide)[:, None])
        self.write_nan(matrix, matrix.isnan())

    def write_nan(self, x: Tensor, where: Tensor) -> None:
        raw(x).masked_fill_(where, _NANS[x.dtype])


def _plain(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.clone() if internals.is_zero_tensor(tensor) else tensor


def _repeats(ids: Tensor) -> Tensor:
    ordered = ids.reshape(-1).sort().values
    return ordered[1:] == ordered[:-1]


TRITON = TritonBackend()
