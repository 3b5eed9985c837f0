"""Messages among the ranks of a process group, by batched sends and receives, which Gloo and NCCL both have."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor
from xxhash import xxh3_64_intdigest

# Gloo matches messages by tag, so two threads, each with its own, cannot take each other's. NCCL has none.
CALLER, BACKGROUND, _UNANSWERED = range(0x5B175, 0x5B178)

# A digest of the call, a number to add up, and the start of the call's description.
_HEADER = struct.Struct("<Qq80s")
_CPU = torch.device("cpu")

# By rank, the contiguous tensors to send there, or to receive from there, in order.
Messages = Mapping[int, Sequence[Tensor]]


class Ranks:
    """With no process group, this process is the only rank."""

    def __init__(self, op: str, group: Any, tag: int = CALLER) -> None:
        self.op, self._tag = op, tag
        self.rank, self.size = 0, 1
        self.group: Any = None
        self._backends: dict[str, str] = {}
        if group is None and not (dist.is_available() and dist.is_initialized()):
            return
        if group is dist.GroupMember.NON_GROUP_MEMBER:
            raise ValueError(f"{op}: rank {dist.get_rank()} is not in the group")
        if not (group is None or isinstance(group, dist.ProcessGroup)):
            raise TypeError(f"{op}: group must be a process group or None, but it is {group!r}")
        self.group = group or cast(Any, dist.group.WORLD)
        self.rank, self.size = self.group.rank(), self.group.size()
        pairs = (pair.partition(":") for pair in dist.get_backend_config(self.group).split(","))
        self._backends = {device: backend for device, _, backend in pairs}

    @property
    def peers(self) -> list[int]:
        """Each rank starts with the next, so that not all send to one at once."""
        return [(self.rank + step) % self.size for step in range(1, self.size)]

    def share(self, count: int, rank: int) -> slice:
        return slice(count * rank // self.size, count * (rank + 1) // self.size)

    def carrier(self, device: torch.device) -> torch.device:
        """The device whose memory the back end sends from. Gloo sends only from the host's, and NCCL never does."""
        backend = self._backends.get(device.type)
        if self.size == 1 or backend not in (None, "gloo"):
            return device
        return _CPU if "cpu" in self._backends else torch.device("cuda", torch.cuda.current_device())

    def start(self, sends: Messages, receives: Messages) -> list[Any]:
        operations = [
            dist.P2POp(call, tensor.view(-1).view(torch.uint8), group=self.group, tag=self._tag, group_peer=peer)
            for call, messages in ((dist.irecv, receives), (dist.isend, sends))
            for peer, tensors in messages.items()
            for tensor in tensors
            if tensor.numel()
        ]
        with self._reporting_losses():
            return dist.batch_isend_irecv(operations) if operations else []

    def wait(self, works: list[Any]) -> None:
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
        header = bytearray(_HEADER.pack(digest, number, description.encode()))
        # With a CPU back end, the header does not depend on where this rank's tensor is.
        carrier = self.carrier(_CPU if "cpu" in self._backends else device)
        gathered = self.gather(torch.frombuffer(header, dtype=torch.uint8).to(carrier))
        headers = list(_HEADER.iter_unpack(gathered.cpu().numpy().tobytes()))
        if other := next((rank for rank, theirs in enumerate(headers) if theirs[0] != headers[0][0]), None):
            first, second = (headers[rank][2].rstrip(b"\0").decode(errors="replace") for rank in (0, other))
            second = "as many, but with other shapes or types, or in another order" if first == second else second
            raise RuntimeError(f"{self.op}: the ranks disagree: rank 0 has {first}, and rank {other} has {second}")
        return sum(theirs[1] for theirs in headers)

    @contextmanager
    def _reporting_losses(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._hang_up()
            raise RuntimeError(
                f"{self.op}: rank {self.rank} lost another rank, which has died, failed or not come in time: {error}"
            ) from error

    def _hang_up(self) -> None:
        """Ranks may be waiting for this one. Gloo closes all of a group's connections when a wait times out."""
        if self._backends.get("cpu") == "gloo":
            for peer in self.peers:
                with suppress(RuntimeError):
                    self.group.recv([torch.zeros(1, device=_CPU)], peer, _UNANSWERED).wait(timedelta(milliseconds=1))
