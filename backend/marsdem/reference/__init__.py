"""The coarse DEM that supplies long wavelengths and the absolute level."""
