"""Running a target in fresh processes, and leaving none of them behind."""
