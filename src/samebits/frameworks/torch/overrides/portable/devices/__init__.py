"""Portable mode on a GPU. `routes.py` says where each op runs, and `primitives.py` is `core.py` for that device."""
