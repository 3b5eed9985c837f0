"""Our kernels in place of PyTorch's."""
