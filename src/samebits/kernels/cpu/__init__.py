"""The kernels on the CPU. Every function takes NumPy arrays, which may be views of a framework's memory."""
