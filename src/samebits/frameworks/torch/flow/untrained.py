"""What the models hold beside the weights that are trained: running statistics, averaged copies, frozen layers."""

from collections.abc import Container

from samebits.frameworks.torch.flow.follower import Follower
from samebits.frameworks.torch.flow.shadows import has_memory, moments_of
from samebits.trace.flow import Moments, Untrained


class UntrainedValues:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        # Most of them never change. A key is an address, a size and the nodes that wrote there.
        self._known: dict[tuple[int, ...], Moments] = {}

    def now(self, trained: Container[int]) -> list[Untrained]:
        """Each as it is in the wider run. `trained` has the identities of the optimizers' parameters."""
        shadows, found, known = self._follower.shadows, [], {}
        for name, x in self._follower.contexts.names.held_tensors():
            if id(x) not in trained and x.is_floating_point() and has_memory(x):
                key = x.data_ptr(), x.numel(), *(write.node for write in shadows.writes_to(x))
                shadow = shadows.get(x)
                known[key] = self._known.get(key) or moments_of(x.detach() if shadow is None else shadow)
                found.append(Untrained(name, tuple(x.shape), known[key]))
        self._known = known
        return found
