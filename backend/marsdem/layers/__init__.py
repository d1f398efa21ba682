"""Deriving the layers and writing them as GeoTIFFs."""
