"""Facts of Mars and of the Context Camera."""

#: The IAU's ellipsoid.
EQUATORIAL_RADIUS_M = 3_396_190
POLAR_RADIUS_M = 3_376_200
#: The sphere that most Mars maps use, as a term of a PROJ string.
MARS_SPHERE = f"+R={EQUATORIAL_RADIUS_M}"
#: Maps take any radius between the polar and the equatorial one, sometimes rounded.
MAP_RADIUS_RANGE_M = (3_370_000, 3_400_000)
#: No ground is further than this from the areoid, or from a map's sphere.
HEIGHT_LIMIT_M = 30_000
CTX_PIXEL_M = 6.0
