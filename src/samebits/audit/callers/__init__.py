"""Running an op on each framework."""
