"""Writing layers as GeoTIFFs, block by block, so that a stopped run can resume."""
