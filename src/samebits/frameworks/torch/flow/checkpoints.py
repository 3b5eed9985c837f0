"""Carries shadows through checkpoints, so that a resumed run goes on from the wider run's values too."""

import os
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from samebits.frameworks.torch.flow.shadows import Shadows, bits_of, has_memory

# Past this, a resumed run goes on from the real values, and rounding can no longer be told from a small change.
_MOST_BYTES = 16 << 30


class SavedShadows:
    """A folder that all runs of a comparison share, with a file for each saved tensor, named by its real bits."""

    def __init__(self, folder: str) -> None:
        self._folder, self._written = folder, 0

    def _path(self, bits: int) -> str:
        return os.path.join(self._folder, f"{bits:x}.npy")

    def keep(self, saved: object, shadows: Shadows) -> None:
        for x in _tensors_in(saved, set()):
            if has_memory(x) and (wide := shadows.get(x)) is not None and self._written < _MOST_BYTES:
                self._written += wide.nbytes
                # Another rank may be saving or loading the same.
                draft = os.path.join(self._folder, f"{os.getpid()}.npy")
                np.save(draft, wide.numpy(force=True))
                os.replace(draft, self._path(bits_of(x)))

    def find(self, bits: int) -> Tensor | None:
        return torch.from_numpy(np.load(self._path(bits))) if os.path.exists(self._path(bits)) else None


def _tensors_in(value: object, seen: set[int]) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple | nn.Module | torch.optim.Optimizer) and id(value) not in seen:
        seen.add(id(value))
        items = (
            value
            if isinstance(value, list | tuple)
            else (value if isinstance(value, Mapping) else vars(value)).values()
        )
        for item in items:
            yield from _tensors_in(item, seen)
