"""What an op may ask of a framework's arrays, and what can be done with any framework's: fingerprints and searches."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter

# Gives the adapter of a framework's array, and None for any other value. The frameworks are a layer above this one,
# so the package's own `__init__` puts their loader here.
framework_adapter: "Callable[[object], Adapter | None]"
