"""Gathers what leaves a run: its standard output, the files that it writes, and the notes of its processes."""
