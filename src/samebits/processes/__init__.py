"""What child processes inherit, and names for threads, workers and ranks that are the same in every run."""
