"""Recording what PyTorch runs."""
