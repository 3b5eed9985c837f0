"""The oldest version of a framework that samebits works with."""

import re
from collections.abc import Callable
from typing import NamedTuple

from samebits.base import shadows
from samebits.base.errors import TooOldError
from samebits.base.patches import Patches

# The frameworks that have been found too old in this process.
found_too_old: dict[str, TooOldError] = {}


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


class Minimum(NamedTuple):
    """A framework's oldest version. pyproject.toml states the same, in the extra that has the module's name."""

    module: str
    title: str
    version: str
    # Makes an older version call the function when it computes, even at a library's request.
    on_use: Callable[[Patches, Callable[[], None]], None] | None = None

    def shortfall(self) -> TooOldError | None:
        """The error for a version that is imported and too old, or else None."""
        # A user's own module of this name has no version.
        found = str(getattr(shadows.loaded(self.module), "__version__", ""))
        if not _release(found) or _release(found) >= _release(self.version):
            return None
        found_too_old[self.module] = error = TooOldError(
            f"samebits needs {self.title} {self.version} or later, but this is {found}"
        )
        return error

    def require(self) -> None:
        """Raise `TooOldError` if the version that is imported is too old."""
        if error := self.shortfall():
            raise error
