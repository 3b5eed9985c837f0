"""Messages among the ranks of a process group, by batched sends and receives, which Gloo and NCCL both have."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from xxhash import xxh3_64_intdigest


class Tag(IntEnum):
    """What Gloo matches messages by, so that two threads cannot take each other's. NCCL has no tags."""

    CALLER = 0x5B175
    BACKGROUND = 0x5B176
    # No rank ever sends with this one.
    UNANSWERED = 0x5B177


class _Header(NamedTuple):
    """What a rank tells the others before a collective."""

    digest: int
    # One that the ranks add up.
    number: int
    # Only its start, padded with zeros.
    description: bytes


_HEADER_FORMAT = struct.Struct("<Qq80s")
_CPU = torch.device("cpu")

# By rank, the contiguous tensors to send there, or to receive from there, in order.
Messages = Mapping[int, Sequence[Tensor]]


class Ranks:
    """The ranks of a process group as one collective sees them. With no group, this process is the only rank."""

    def __init__(self, op: str, group: dist.ProcessGroup | None, tag: Tag = Tag.CALLER) -> None:
        self.op, self._tag = op, tag.value
        self.rank, self.size = 0, 1
        self.group: dist.ProcessGroup | None = None
        # The backend, such as "gloo", for each type of device.
        self._backends: dict[str, str] = {}
        if group is None and not (dist.is_available() and dist.is_initialized()):
            return
        # `new_group` gives this integer, in place of a group, to a rank that it leaves out.
        if group is dist.GroupMember.NON_GROUP_MEMBER:  # type: ignore[comparison-overlap]
            raise ValueError(f"{op}: rank {dist.get_rank()} is not in the group")
        if not (group is None or isinstance(group, dist.ProcessGroup)):
            raise TypeError(f"{op}: group must be a process group or None, but it is {group!r}")
        self.group = group or dist.group.WORLD
        assert self.group is not None
        self.rank, self.size = self.group.rank(), self.group.size()
        pairs = (pair.partition(":") for pair in dist.get_backend_config(self.group).split(","))
        self._backends = {device: backend for device, _, backend in pairs}

    @property
    def peers(self) -> list[int]:
        """The other ranks, from the next one on."""
        return [(self.rank + step) % self.size for step in range(1, self.size)]

    def share(self, count: int, rank: int) -> slice:
        """The part of `count` elements that a rank sums."""
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def carrier(self, device: torch.device) -> torch.device:
        """The device whose memory the group sends from. Gloo sends only from the host's, and NCCL never does."""
        backend = self._backends.get(device.type)
        if self.size == 1 or backend not in (None, "gloo"):
            return device
        return _CPU if "cpu" in self._backends else torch.device("cuda", torch.cuda.current_device())

    def start(self, sends: Messages, receives: Messages) -> "list[dist.Work]":
        """Begin the sends and receives as one batch, and return what to `wait` for.

        PyTorch may run NCCL's one after another, as 2.9 does under TORCH_DISTRIBUTED_DEBUG=DETAIL, and each then waits
        for its other end. So both ranks of a pair come to each other at the same turn, and the lower one sends first.
        """
        directions = (dist.isend, sends), (dist.irecv, receives)
        operations = [
            dist.P2POp(call, tensor.view(-1).view(torch.uint8), group=self.group, tag=self._tag, group_peer=peer)
            for peer in sorted({*sends, *receives}, key=lambda peer: (self.rank + peer) % self.size)
            for call, messages in (directions if self.rank < peer else directions[::-1])
            for tensor in messages.get(peer, ())
            if tensor.numel()
        ]
        with self._reporting_losses():
            return dist.batch_isend_irecv(operations) if operations else []

    def wait(self, works: "list[dist.Work]") -> None:
        with self._reporting_losses():
            for work in works:
                work.wait()

    def exchange(self, sends: Messages, receives: Messages) -> None:
        self.wait(self.start(sends, receives))

    def gather(self, mine: Tensor) -> Tensor:
        """Every rank's tensor of one shape, stacked."""
        stacked = mine.expand(self.size, *mine.shape).clone(memory_format=torch.contiguous_format)
        self.exchange(
            {peer: [stacked[self.rank]] for peer in self.peers}, {peer: [stacked[peer]] for peer in self.peers}
        )
        return stacked

    def agree(self, description: str, device: torch.device, detail: str = "", number: int = 0) -> int:
        """Raise on every rank unless all give one description and detail. Returns the sum of their numbers.

        Gloo ends the process if a message is longer than expected, and says nothing if it is shorter.
        """
        if self.size == 1:
            return number
        digest = xxh3_64_intdigest(f"{self.op} {description} {detail}".encode())
        header = bytearray(_HEADER_FORMAT.pack(digest, number, description.encode()))
        # With a CPU backend, the header does not depend on where this rank's tensor is.
        carrier = self.carrier(_CPU if "cpu" in self._backends else device)
        gathered = self.gather(torch.frombuffer(header, dtype=torch.uint8).to(carrier))
        headers = list(map(_Header._make, _HEADER_FORMAT.iter_unpack(gathered.cpu().numpy().tobytes())))
        for rank, theirs in enumerate(headers):
            if theirs.digest != headers[0].digest:
                raise self._disagreement(headers, rank)
        return sum(theirs.number for theirs in headers)

    def _disagreement(self, headers: list[_Header], other: int) -> RuntimeError:
        first, second = (headers[rank].description.rstrip(b"\0").decode(errors="replace") for rank in (0, other))
        if first == second:
            second = "as many, but with other shapes or types, or in another order"
        return RuntimeError(f"{self.op}: the ranks disagree: rank 0 has {first}, and rank {other} has {second}")

    @contextmanager
    def _reporting_losses(self) -> Iterator[None]:
        """A block in which a failed message becomes an error that names the op, and frees the other ranks."""
        try:
            yield
        except RuntimeError as error:
            self._hang_up()
            raise RuntimeError(
                f"{self.op}: rank {self.rank} lost another rank, which has died, failed or not come in time: {error}"
            ) from error

    def _hang_up(self) -> None:
        """Free the ranks that may be waiting for this one: Gloo closes a group's connections when a wait times out."""
        if self.group is not None and self._backends.get("cpu") == "gloo":
            for peer in self.peers:
                with suppress(RuntimeError):
                    never = self.group.recv([torch.zeros(1, device=_CPU)], peer, Tag.UNANSWERED.value)
                    never.wait(timedelta(milliseconds=1))
