"""Exact sums over the ranks of `torch.distributed`. Importing this package imports PyTorch."""

from samebits.distributed._all_reduce import all_reduce
from samebits.distributed._ddp import ddp_hook
from samebits.distributed._gradient_sum import GradientSum

__all__ = ["GradientSum", "all_reduce", "ddp_hook"]
