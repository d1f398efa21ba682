"""Neukum's pseudo-logarithmic bins of diameter, which plots and ranges follow here as in Craterstats."""

from __future__ import annotations

import numpy as np

#: Bins start at these multiples of each power of ten.
STARTS = (1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.7, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9)
EDGES_KM = np.round(np.outer(10.0 ** np.arange(-4, 5), STARTS).ravel(), 6)


def edge_below_km(diameter_km: float) -> float:
    """The last edge that is not over a diameter."""
    return float(EDGES_KM.take(np.searchsorted(EDGES_KM, diameter_km, "right") - 1, mode="clip"))


def edge_above_km(diameter_km: float) -> float:
    """The first edge that is not under a diameter."""
    return float(EDGES_KM.take(np.searchsorted(EDGES_KM, diameter_km, "left"), mode="clip"))


def whole_bins_km(range_km: tuple[float, float], diameters_km: np.ndarray) -> tuple[float, float]:
    """A range widened to whole bins. An end that lies beyond the bins of these craters stays where it is."""
    smallest_km, largest_km = range_km
    if diameters_km.size and edge_below_km(diameters_km.min()) <= smallest_km:
        smallest_km = edge_below_km(smallest_km)
    if diameters_km.size and largest_km <= edge_above_km(diameters_km.max()):
        largest_km = edge_above_km(largest_km)
    return smallest_km, largest_km
