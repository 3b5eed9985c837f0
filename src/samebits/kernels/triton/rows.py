"""Reducing source rows into destination rows on a device, with the same bits as `kernels/cpu/rows.py` gives."""

import torch
from torch import Tensor

from samebits.kernels.codes import Buffer, Negative, Start
from samebits.kernels.indices import BadIndex
from samebits.kernels.triton import internals, states
from samebits.kernels.triton.arguments import Arguments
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
# The forms of call whose kernels for hard results have been launched.
_forms: set[tuple[object, ...]] = set()


def reduce_rows(
    dst: Tensor,
    ids: Tensor,
    src: Tensor,
    reduction: str,
    start: Start,
    negative: Negative,
    empty: bytes = b"",
    trusted: bool = False,
    scales: Tensor | None = None,
) -> None:
    """Reduce row `r` of the matrix `src` into row `ids[r]` of the matrix `dst`, as on the CPU.

    The host waits once, after all is launched, to learn whether an id was bad. It does not wait if the ids are
    `trusted`, because they have been checked before. A product of doubles is written as `dst * 2**scales`, if those are
    given.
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
    elif op == "prod" and dst.is_complex():
        group_rows(arguments)
        multiply_groups(arguments)
    else:
        group_rows(arguments)
        reduce_groups(arguments)

    may_be_hard = arguments.get("ROUNDS", False)
    if trusted or is_capturing(dst):
        _assert_in_range(arguments["status"][BAD.value] == 0)
    else:
        status = arguments["status"].tolist()
        if status[BAD.value]:
            check_range(ids, len(dst), negative)
        if may_be_hard:
            # A graph's capture cannot load kernels, so the first call of each form launches them, needed or not.
            may_be_hard = _note_form(arguments) or status[HARD.value] > 0
    if may_be_hard:
        if not is_grouped:
            group_rows(arguments, only_if_hard=True)
        redo = redo_sums if op == "sum" else redo_products
        redo(arguments)
    if reduction in _MEANS:
        divide_groups(tiles(arguments["most_groups"], arguments), arguments, KIND=reduction)


def prepare(dst: Tensor, ids: Tensor, src: Tensor, op: str, start: Start, negative: Negative) -> Arguments:
    """The arguments that a call's kernels share."""
    arguments = find_slots(ids.contiguous().view(-1), len(dst), negative)
    width = dst.shape[1]
    # A complex product needs both parts at once. For any other reduction they are only two columns.
    is_complex_product = op == "prod" and dst.is_complex()
    if dst.is_complex():
        dst, src = torch.view_as_real(dst).view(len(dst), -1), _parts(src)
        if not is_complex_product:
            width *= 2
    if op != "overwrite" and not is_complex_product:
        arguments |= states.describe(dst.dtype, op)
        most_hard = min(arguments["rows"], arguments["slots"]) * width
        arguments["hard"] = scratch(dst.device, most_hard) if arguments["ROUNDS"] else None
    if not is_complex_product:
        dst, src = raw(dst), raw(src)
    arguments |= tiling(width)
    arguments |= {
        "dst": dst,
        "dst_step": dst.stride(0),
        "src": src,
        "src_step": src.stride(0),
        "src_column_step": src.stride(1) if src.shape[1] > 1 else 1,
        "keeps": int(start == Start.KEEP),
    }
    return arguments


def _note_form(arguments: Arguments) -> bool:
    """Note a call's form, which is all that Triton compiles a kernel anew for, and return whether it is new."""
    tensors = arguments["dst"], arguments["ids"], arguments["src"]
    extents = arguments["width"], arguments["dst_step"], arguments["src_step"], arguments["src_column_step"]
    form = (
        *[(x.device, x.dtype, x.data_ptr() % 16) for x in tensors],
        *[(n == 1, n % 16 == 0, n < 2**31) for n in extents],
        arguments["OP"],
        arguments["FRACTION"],
        arguments["HASHED"],
        arguments["width"] < _WIDE,
    )
    is_new = form not in _forms
    _forms.add(form)
    return is_new


def _parts(src: Tensor) -> Tensor:
    """A complex matrix as a real one of twice the width."""
    return torch.view_as_real(src if src.stride(1) == 1 else src.contiguous()).view(len(src), -1)


def _fill(dst: Tensor, op: str, empty: bytes) -> None:
    """Fill `dst` with what an empty segment holds: the element `empty`, or else the reduction's identity."""
    if dst.is_complex():
        dst.fill_(1 if op == "prod" else 0)
    elif empty or op == "overwrite":
        raw(dst).fill_(int.from_bytes(empty, "little", signed=True))
    else:
        raw(dst).fill_(states.describe(dst.dtype, op)["START"])


def strays(index: Tensor, limit: int, negative: Negative) -> Tensor:
    """Which elements of an index are out of range."""
    wide = index.long()
    if negative == Negative.DROP:
        return wide >= limit
    least = -limit if negative == Negative.WRAP else 0
    return (wide >= limit) | (wide < least)


def is_any_wrong(is_wrong: Tensor) -> bool:
    """Whether any element is true, which waits for the device. While a graph is captured, the device checks instead."""
    if is_capturing(is_wrong):
        _assert_in_range(~is_wrong.any())
        return False
    return bool(is_wrong.any())


def check_range(index: Tensor, limit: int, negative: Negative) -> None:
    """Raise `BadIndex` if an index is out of range.

    It waits for the device, and copies the index to the host only to name what is wrong with it.
    """
    is_stray = strays(index, limit, negative)
    if is_any_wrong(is_stray):
        raise BadIndex(on_host(index), int(on_host(is_stray).argmax()), limit)


def on_host(index: Tensor) -> Buffer:
    """An index as a NumPy array. It is a copy, since `numpy` would stop a CPU tensor from ever being resized."""
    return index.to("cpu", copy=True).numpy()


def _assert_in_range(is_in_range: Tensor) -> None:
    """Stop the device if an index is out of range, as PyTorch's kernels do. A host that does not wait cannot raise."""
    internals.assert_on_device(is_in_range, "samebits: an index is out of range")
