"""Reading raster files: where they are, where they lie on Mars, and what their values mean."""
