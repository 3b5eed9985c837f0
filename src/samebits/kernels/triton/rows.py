"""The core on a device: source rows reduced into destination rows, with the same bits as `kernels/rows.py` gives."""

from typing import Any

import torch
from torch import Tensor

from samebits.kernels.codes import Buffer, Negative, Start
from samebits.kernels.indices import BadIndex
from samebits.kernels.triton import states
from samebits.kernels.triton.complex_products import multiply_groups
from samebits.kernels.triton.groups import group_rows
from samebits.kernels.triton.hard_products import redo_products
from samebits.kernels.triton.hard_sums import redo_sums
from samebits.kernels.triton.launch import is_capturing, raw, scratch, tiles, tiling
from samebits.kernels.triton.means import divide_groups
from samebits.kernels.triton.overwrite import overwrite
from samebits.kernels.triton.slots import BAD, HARD, find_slots
from samebits.kernels.triton.table import reduce_by_table
from samebits.kernels.triton.tree import reduce_groups

_MEANS = ("mean", "sqrt_n", "truncated_mean")
# From this width on, a row fills a 32-byte sector of float32s, and is worth sorting.
_WIDE = 8
_EXTENTS = ("width", "dst_step", "src_step", "src_column_step")
_forms: set[tuple[object, ...]] = set()


def reduce_rows(
    dst: Tensor,
    ids: Tensor,
    src: Tensor,
    reduction: str,
    start: int,
    negative: int,
    empty: bytes = b"",
    trusted: bool = False,
    scales: Tensor | None = None,
) -> None:
    """As on the CPU, for two matrices. The host waits once, after all is launched, to learn whether an id was bad.

    It does not wait if the ids are `trusted`, because they have been checked before. A product of doubles is written as
    `dst * 2**scales`, if those are given.
    """
    op = "sum" if reduction in _MEANS else reduction
    if start == Start.FRESH and dst.numel():
        _fill(dst, op, empty)
    if not (dst.numel() and src.numel()):
        if not trusted:
            check_range(ids, len(dst), negative)
        return
    arguments = prepare(dst, ids, src, op, start, negative)
    arguments["scales"] = scales
    is_grouped = op == "prod" or reduction in _MEANS or arguments["width"] >= _WIDE
    if op == "overwrite":
        overwrite(arguments)
    elif not is_grouped:
        reduce_by_table(arguments)
    else:
        group_rows(arguments)
        (multiply_groups if op == "prod" and dst.is_complex() else reduce_groups)(arguments)

    may_be_hard = arguments.get("ROUNDS", False)
    if trusted or is_capturing(dst):
        _assert_in_range(arguments["status"][BAD.value] == 0)
    else:
        status = arguments["status"].tolist()
        if status[BAD.value]:
            check_range(ids, len(dst), negative)
        may_be_hard = may_be_hard and (_is_new_form(arguments) or status[HARD.value] > 0)
    if may_be_hard:
        if not is_grouped:
            group_rows(arguments, only_if_hard=True)
        (redo_sums if op == "sum" else redo_products)(arguments)
    if reduction in _MEANS:
        divide_groups(tiles(arguments["most_groups"], arguments), arguments, KIND=reduction)


def prepare(dst: Tensor, ids: Tensor, src: Tensor, op: str, start: int, negative: int) -> dict[str, Any]:
    """The arguments that a call's kernels share."""
    arguments = find_slots(ids.contiguous().view(-1), len(dst), negative)
    width, is_in_order = dst.shape[1], op == "prod" and dst.is_complex()
    if dst.is_complex():
        dst, src = torch.view_as_real(dst).view(len(dst), -1), _parts(src)
        width *= 1 if is_in_order else 2
    if op != "overwrite" and not is_in_order:
        arguments |= states.describe(dst.dtype, op)
        most_hard = min(arguments["rows"], arguments["slots"]) * width
        arguments["hard"] = scratch(dst.device, most_hard) if arguments["ROUNDS"] else None
    if not is_in_order:
        dst, src = raw(dst), raw(src)
    arguments.update(dst=dst, dst_step=dst.stride(0), src=src, src_step=src.stride(0), keeps=int(start == Start.KEEP))
    return arguments | tiling(width) | {"src_column_step": src.stride(1) if src.shape[1] > 1 else 1}


def _is_new_form(arguments: dict[str, Any]) -> bool:
    """The first call of each form launches the kernels for hard results, since a graph's capture cannot load them."""
    tensors = [(x.device, x.dtype, x.data_ptr() % 16) for x in (arguments[name] for name in ("dst", "ids", "src"))]
    extents = [(n == 1, n % 16 == 0, n < 2**31) for n in (arguments[name] for name in _EXTENTS)]
    form = *tensors, *extents, *(arguments[name] for name in ("OP", "FRACTION", "HASHED")), arguments["width"] < _WIDE
    is_new = form not in _forms
    _forms.add(form)
    return is_new


def _parts(src: Tensor) -> Tensor:
    return torch.view_as_real(src if src.stride(1) == 1 else src.contiguous()).view(len(src), -1)


def _fill(dst: Tensor, op: str, empty: bytes) -> None:
    if dst.is_complex():
        dst.fill_(op == "prod")
    elif empty or op == "overwrite":
        raw(dst).fill_(int.from_bytes(empty, "little", signed=True))
    else:
        raw(dst).fill_(states.describe(dst.dtype, op)["START"])


def strays(index: Tensor, limit: int, negative: int) -> Tensor:
    wide = index.long()
    return (
        wide >= limit
        if negative == Negative.DROP
        else (wide >= limit) | (wide < (-limit if negative == Negative.WRAP else 0))
    )


def is_any_wrong(is_wrong: Tensor) -> bool:
    """Waits for the device, unless a graph is being captured."""
    if is_capturing(is_wrong):
        _assert_in_range(~is_wrong.any())
        return False
    return bool(is_wrong.any())


def check_range(index: Tensor, limit: int, negative: int) -> None:
    """Waits for the device, and copies the index to the host only to name what is wrong with it."""
    is_stray = strays(index, limit, negative)
    if is_any_wrong(is_stray):
        raise BadIndex(on_host(index), int(on_host(is_stray).argmax()), limit)


def on_host(index: Tensor) -> Buffer:
    """A copy, since `numpy` would stop a CPU tensor from ever being resized."""
    return index.to("cpu", copy=True).numpy()


def _assert_in_range(is_in_range: Tensor) -> None:
    """Where the host does not wait, it cannot raise. The device stops instead, as in PyTorch's own kernels."""
    torch._assert_async(is_in_range, "samebits: an index is out of range")
