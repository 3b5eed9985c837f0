"""Our kernels in place of PyTorch's.

An `Override` describes one op, a set of overrides is a tuple of them, and `registry.install` puts a set into the
dispatcher. The sets are `exact.EXACT`, `fallbacks.FALLBACKS`, `sparse_products.SPARSE_PRODUCTS`, `alerts.ALERTS` and
`other_devices.notices()`.
"""
