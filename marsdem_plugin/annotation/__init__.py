"""Layers that users draw in, which measure themselves."""
