"""TensorFlow's tensors, as `samebits.ops` and `samebits.tfops` use them."""
