"""What the user asked `enable_determinism` for. Settings are process-wide."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    on_nondeterministic: str = "error"
    allow: frozenset[str] = frozenset()
    duplicates: str = "last"
    portable: bool = False

    def allows(self, *names: str) -> bool:
        """Whether the user has let an op through under any of these names."""
        return any(plain_name(name) in self.allow for name in names)


def plain_name(op: str) -> str:
    """One spelling for "torch.nn.MaxUnpool2d", "F.max_unpool2d" and "aten::max_unpool2d"."""
    return op.replace("::", ".").rpartition(".")[2].replace("_", "").lower()


# None while determinism is off.
current: Settings | None = None
