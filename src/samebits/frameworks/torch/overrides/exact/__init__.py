"""The exact scatters, reductions and selections."""
