"""Exact sums over the ranks of `torch.distributed`. The public names are in `samebits.distributed`."""
