"""Buffers in, buffers out: the exact kernels for the CPU and for Triton, and their slow reference."""
