"""Keras, on any back end."""
