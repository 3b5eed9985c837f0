"""Portable mode: each op is ours, or is one of PyTorch's that `safe.py` lists, or is refused.

`gate.py` puts that into the dispatcher. The modules in `ops/` hold our kernels, which are composed from `core.py`.
"""
