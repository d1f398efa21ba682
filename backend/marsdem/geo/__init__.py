"""Geometry on Mars and on pixel grids. Only ``crs`` needs GDAL."""
