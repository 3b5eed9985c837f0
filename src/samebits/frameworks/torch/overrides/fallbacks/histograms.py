"""`histc`, counted in integers and rounded once."""

import math

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.overrides.fallbacks.arguments import require, require_floating
from samebits.frameworks.torch.overrides.fallbacks.arithmetic import reduce_rows, rounded, widened


def histc(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    require_floating("histc", x)
    require(bins > 0, "histc", f"bins must be > 0, but it is {bins}")
    values = widened(x).flatten()
    low, high = _range(values, low, high)
    positions = (values - low) * bins / (values.new_full((), high) - low)
    # The last bin includes its upper edge. Only a range too wide for the type makes a position that is not finite.
    ids = positions.nan_to_num(0).clamp(0, 2 * bins).long().clamp(max=bins - 1)
    ids.masked_fill_(~((values >= low) & (values <= high)), -1)
    return rounded(reduce_rows(ids, ids.new_ones(1, 1).expand(len(ids), 1), bins)[:, 0], x.dtype)


def _range(values: Tensor, low: float, high: float) -> tuple[float, float]:
    """The outer edges, in the type of `values`. Equal ones ask for the data's, which have to be read to be checked."""
    real: type[np.float32] | type[np.float64] = np.float64 if values.dtype == torch.float64 else np.float32
    if low == high and len(values):
        low, high = torch.stack(values.aminmax()).tolist()
    with np.errstate(over="ignore"):
        first, last = real(low), real(high)
        if first == last and math.isfinite(first):
            largest = np.finfo(real).max
            first = min(first - real(1), np.nextafter(first, -largest))
            last = max(last + real(1), np.nextafter(last, largest))
    require(math.isfinite(first) and math.isfinite(last), "histc", f"range of [{low}, {high}] is not finite")
    require(bool(first < last), "histc", f"max must be larger than min, but they are {high} and {low}")
    return float(first), float(last)
