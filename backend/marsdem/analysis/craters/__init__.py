"""Crater counts and their ages. QGIS imports this package, so it needs only numpy and GDAL."""
