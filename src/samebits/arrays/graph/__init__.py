"""The exact primitives written as plain graph ops, for graphs that must run without our kernels."""
