"""Where something that may differ between runs enters a process."""
