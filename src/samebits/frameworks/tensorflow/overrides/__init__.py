"""Our kernels in place of TensorFlow's accumulating functions."""
