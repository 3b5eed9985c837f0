"""The exact kernels on PyTorch's tensors: one interface, filled in for the CPU and for Triton."""
