"""The exact sum over the ranks. Each rank is sent one slice by all the others, sums it, and shares the result."""

import math

import torch
import torch.distributed as dist
from torch import Tensor

from samebits.frameworks.torch.backends.devices import backend_for
from samebits.frameworks.torch.backends.memory import is_expanded, uninitialized
from samebits.frameworks.torch.distributed.marks import mark_received, mark_sent, unobserved
from samebits.frameworks.torch.distributed.ranks import Ranks
from samebits.kernels.codes import TYPE_NAMES, Negative, Start

# A slice travels in pieces, so that one is summed while the next arrives. A round is one piece from each other rank.
ROUND_BYTES = {"cpu": 1 << 22, "cuda": 1 << 26}
_LEAST_PIECE_BYTES = 1 << 16
# What one sum of rows may allocate.
_SCRATCH_BYTES = 1 << 26


def all_reduce(tensor: Tensor, group: dist.ProcessGroup | None = None) -> None:
    """Replace `tensor` on every rank of `group` by the exact sum over those ranks, rounded once.

    The result does not depend on which rank holds which tensor. Every rank must call this with the same shape and type,
    or all raise and nothing is written. With no process group, this process is the only rank.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"all_reduce: tensor must be a torch.Tensor, but it is a {type(tensor).__name__}")
    ranks, fault = Ranks("all_reduce", group), fault_of(tensor)
    if not fault:
        mark_sent(tensor)
    with unobserved():
        # A rank that cannot go on still tells the others.
        ranks.agree(fault or describe(tensor), tensor.device)
        if fault:
            raise TypeError(f"all_reduce: tensor must be dense, with memory of its own, but it is {fault}")
        reduce_in_place(ranks, tensor.detach())
    torch.autograd.graph.increment_version(tensor)
    mark_received(tensor)


def describe(tensor: Tensor) -> str:
    """A tensor's type and shape, such as "float32[2, 3]"."""
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def fault_of(tensor: Tensor) -> str | None:
    """What keeps a tensor from being summed in place, worded to follow "it is", or None."""
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return f"a {type(tensor).__name__}"
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_meta:
        return "a sparse, nested or meta tensor"
    if str(tensor.dtype).removeprefix("torch.") not in TYPE_NAMES:
        return f"of the unsupported type {tensor.dtype}"
    if is_expanded(tensor):
        return "an expanded tensor"
    return None


def reduce_in_place(ranks: Ranks, tensor: Tensor, divisor: int = 1) -> None:
    """Sum a tensor over ranks that agree on its shape and type. The sum is divided as the contract's mean is."""
    packed = tensor.to(ranks.carrier(tensor.device)).resolve_conj().resolve_neg().contiguous()
    _reduce_flat(ranks, (torch.view_as_real(packed) if packed.is_complex() else packed).view(-1), divisor)
    if packed is not tensor:
        tensor.copy_(packed)


def _reduce_flat(ranks: Ranks, flat: Tensor, divisor: int) -> None:
    """Do `reduce_in_place` for a contiguous vector of real numbers on the carrier."""
    if ranks.size == 1:
        if flat.is_floating_point():
            flat.masked_fill_(flat.isnan(), math.nan)
        return
    peers, round_bytes = ranks.peers, ROUND_BYTES["cpu" if flat.is_cpu else "cuda"]
    if ranks.size == 2 and flat.nbytes <= 2 * round_bytes:
        # Two ranks that swap everything move the same bytes, and wait for each other once less.
        theirs = uninitialized((1, len(flat)), flat.dtype, flat.device)
        ranks.exchange({peers[0]: [flat]}, {peers[0]: [theirs]})
        add_rows(flat, theirs, divisor)
    else:
        _reduce_in_rounds(ranks, flat, divisor, round_bytes)


def _reduce_in_rounds(ranks: Ranks, flat: Tensor, divisor: int, round_bytes: int) -> None:
    """Sum this rank's slice a piece at a time, and share each piece as soon as it is done."""
    peers = ranks.peers
    size = max(round_bytes // len(peers), _LEAST_PIECE_BYTES) // flat.itemsize
    longest = -(-len(flat) // ranks.size)
    rounds = -(-longest // size)
    slices = [flat[ranks.share(len(flat), rank)] for rank in range(ranks.size)]
    inboxes = uninitialized((min(rounds, 2), len(peers), min(size, longest)), flat.dtype, flat.device)

    def piece(rank: int, turn: int) -> Tensor:
        return slices[rank][turn * size : (turn + 1) * size]

    def inbox(turn: int) -> Tensor:
        return inboxes[turn % 2, :, : len(piece(ranks.rank, turn))]

    def collect(turn: int) -> "list[dist.Work]":
        if turn == rounds:
            return []
        sends = {peer: [piece(peer, turn)] for peer in peers}
        return ranks.start(sends, {peer: [row] for peer, row in zip(peers, inbox(turn), strict=True)})

    arriving, sharing = collect(0), []
    for turn in range(rounds):
        coming = collect(turn + 1)
        ranks.wait(arriving)
        arriving, mine = coming, piece(ranks.rank, turn)
        add_rows(mine, inbox(turn), divisor)
        sharing += ranks.start({peer: [mine] for peer in peers}, {peer: [piece(peer, turn)] for peer in peers})
    ranks.wait(sharing)


def add_rows(total: Tensor, rows: Tensor, divisor: int = 1) -> None:
    """Add the rows of a matrix to a contiguous vector, exactly, and then divide."""
    # For each column a GPU keeps up to 32 bytes and one for each row, and a float16 mean keeps a float32 copy of all.
    # Triton's kernels are quicker for a multiple of 16.
    width = max(_SCRATCH_BYTES // (48 + 5 * len(rows)) // 16, 1) * 16
    for start in range(0, len(total), width):
        _add_band(total[start : start + width], rows[:, start : start + width], divisor)


def _add_band(total: Tensor, rows: Tensor, divisor: int) -> None:
    backend = backend_for(total.device)
    if backend is None:
        on_host = total.cpu()
        _add_band(on_host, rows.cpu(), divisor)
        total.copy_(on_host)
    else:
        # A sum of float16s may overflow where their mean does not.
        wide = total.float() if divisor > 1 and total.dtype is torch.float16 else None
        if wide is not None:
            _add_band(wide, rows.float(), divisor)
        dst, ids = backend.view(total)[None], torch.zeros(len(rows), dtype=torch.int32, device=total.device)
        backend.reduce_rows(
            dst, backend.view(ids), backend.view(rows), "sum", Start.KEEP, Negative.REFUSE, trusted=True
        )
        if divisor > 1:
            backend.divide(dst, backend.view(torch.full((1,), divisor, device=total.device)))
        if wide is not None:
            torch.where(total.isinf(), wide.half(), total, out=total)
