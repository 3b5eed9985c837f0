"""Compares the traces of two runs, gives the verdict, and names the cause of a divergence."""
