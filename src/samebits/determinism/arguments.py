"""Checks of the arguments that users give to `enable_determinism` and its companions."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex

from samebits.base.settings import Settings, plain_name


def checked_seed(seed: SupportsIndex | None) -> int | None:
    """The seed as a plain integer from 0 to 2**64 - 1, or None."""
    if seed is None:
        return None
    if callable(seed):
        raise TypeError("seed is a function: as a decorator, write @samebits.deterministic() with its parentheses")
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer or None, but it is {seed!r}")
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, but it is {seed}")
    return operator.index(seed)


def checked_portable(portable: bool | None) -> bool | None:
    """Whether portable mode is asked for, or None if it is to stay as it is."""
    if portable is not None and not isinstance(portable, bool):
        raise TypeError(f"portable must be True or False, but it is {portable!r}")
    return portable


def checked_settings(
    on_nondeterministic: str = "error", allow: Iterable[str] = (), duplicates: str = "last", portable: bool = False
) -> Settings:
    """The settings that these keyword arguments of `enable_determinism` ask for."""
    if on_nondeterministic not in ("error", "warn"):
        raise ValueError(f"on_nondeterministic must be 'error' or 'warn', but it is {on_nondeterministic!r}")
    if duplicates not in ("last", "error"):
        raise ValueError(f"duplicates must be 'last' or 'error', but it is {duplicates!r}")
    names = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"allow must hold the names of ops, such as 'ctc_loss', but it is {allow!r}")
    return Settings(on_nondeterministic, frozenset(map(plain_name, names)), duplicates, portable)


def as_options(settings: Settings) -> dict[str, object]:
    """The keyword arguments, fit for JSON, from which `checked_settings` makes these settings again."""
    return {**vars(settings), "allow": sorted(settings.allow)}
