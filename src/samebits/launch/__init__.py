"""Runs a target in fresh processes, and leaves none of them behind."""
