"""The sources of difference: each place where something that may differ between runs enters a process."""
