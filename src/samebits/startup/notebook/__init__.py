"""Runs a notebook's cells in this process, in an IPython shell that has no front end."""
