"""Exact sums over the ranks of `torch.distributed`. Importing this package imports PyTorch."""

from samebits.frameworks.torch.distributed.all_reduce import all_reduce
from samebits.frameworks.torch.distributed.ddp_hook import ddp_hook
from samebits.frameworks.torch.distributed.gradient_sum import GradientSum

__all__ = ["GradientSum", "all_reduce", "ddp_hook"]
