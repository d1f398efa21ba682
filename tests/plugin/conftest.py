# These run inside QGIS, which test_in_qgis.py starts.
collect_ignore = ["in_qgis"]
