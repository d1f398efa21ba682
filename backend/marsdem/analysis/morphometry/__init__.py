"""The measurements of each kind of feature."""
