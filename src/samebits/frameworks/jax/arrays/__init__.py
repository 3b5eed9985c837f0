"""JAX's arrays, as `samebits.ops` and `samebits.tfops` use them."""
