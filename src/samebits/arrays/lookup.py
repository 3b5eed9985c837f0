"""Finding the adapter for a value."""

from samebits import arrays
from samebits.arrays.adapter import Adapter
from samebits.arrays.numpy.adapter import NUMPY

_PYTHONS_OWN = (int, float, list, tuple, type(None))


def adapter_of(*values: object) -> Adapter:
    """Return the adapter of the first value that is a framework's array, or else NumPy's."""
    for value in values:
        if not isinstance(value, _PYTHONS_OWN) and (adapter := arrays.framework_adapter(value)) is not None:
            return adapter
    return NUMPY
