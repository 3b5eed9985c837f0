"""Linear algebra on batches of real matrices. docs/arithmetic-linalg.md defines its results."""
