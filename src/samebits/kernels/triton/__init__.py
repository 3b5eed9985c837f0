"""The numerical contract as Triton kernels, on PyTorch tensors that stay on their device. `rows.py` is the way in.

Triton's interpreter runs programs one after another, so it shows no race. Each kernel's docstring says why it has none.
All lean on one fact: launches share a stream, so a kernel sees everything that those before it wrote.
"""
