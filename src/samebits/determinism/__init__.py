"""Turning determinism on and off, and seeding."""
