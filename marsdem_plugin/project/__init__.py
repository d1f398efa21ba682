"""MarsDEM's layers in the QGIS project, and the folders that hold their files."""
