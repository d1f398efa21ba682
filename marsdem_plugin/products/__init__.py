"""One-click products of an elevation layer."""
