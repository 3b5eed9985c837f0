"""What `samebits compare` records of a PyTorch run: each op's result, and the same result computed in float64."""
