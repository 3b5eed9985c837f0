"""Linear algebra on batches of real matrices. docs/arithmetic-linalg.md defines its results."""

from . import exponential, least_squares, lu, qr, spectra, triangles

__all__ = ["exponential", "least_squares", "lu", "qr", "spectra", "triangles"]
