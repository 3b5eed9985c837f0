"""What a process does only when `check` runs it again to find a cause."""
