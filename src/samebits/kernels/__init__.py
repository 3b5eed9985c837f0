"""Buffers in, buffers out: the exact kernels for the CPU and for Triton, and their slow reference."""

from samebits.kernels import instruction_sets

instruction_sets.cap_when_loaded()
