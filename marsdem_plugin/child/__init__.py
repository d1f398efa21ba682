"""Running the backend apart from QGIS, and installing what it needs."""
