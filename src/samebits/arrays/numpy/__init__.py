"""NumPy's arrays, which every op takes with no framework installed."""
