"""The diameter under which a count runs short of craters, because they were not seen or have worn away."""

from __future__ import annotations

import math

import numpy as np

from marsdem.analysis.craters.bins import EDGES_KM, edge_above_km
from marsdem.analysis.craters.chronology import ProductionFunction
from marsdem.analysis.craters.count import Count
from marsdem.errors import MarsDEMError

#: A window's largest diameter over its smallest.
WINDOW_RATIO = math.sqrt(2)
#: It is short if it holds under this share of what the larger craters predict,
SHORT_SHARE = 0.75
#: and by this many sigmas. Dozens of windows are tried, so two sigmas would often be met by chance.
SHORT_SIGMAS = 3.0
#: Fewer larger craters predict nothing.
LEAST_LARGER_CRATERS = 10


def complete_above_km(count: Count, production: ProductionFunction) -> float:
    """Where the count first falls short of the isochron through all larger craters; NaN if it never clearly does.

    A window slides down the diameters until it is short. The answer is the edge within it under which the lack is
    the most significant.
    """
    finest_km, coarsest_km = production.range_km
    tops_km = EDGES_KM[slice(*np.searchsorted(EDGES_KM, [WINDOW_RATIO * finest_km, coarsest_km]))]
    sigmas, shares = _shortfall(count, production, tops_km / WINDOW_RATIO, tops_km)
    is_short = (sigmas > SHORT_SIGMAS) & (shares < SHORT_SHARE) & (count.at_least(tops_km) >= LEAST_LARGER_CRATERS)
    if not is_short.any():
        return math.nan
    top_km = tops_km[is_short].max()
    bottom_km = top_km / WINDOW_RATIO
    within_km = tops_km[(tops_km > bottom_km) & (tops_km <= top_km)]
    sigmas, _ = _shortfall(count, production, np.full(within_km.shape, bottom_km), within_km)
    return float(within_km[sigmas.argmax()])


def suggested_range_km(count: Count, production: ProductionFunction) -> tuple[float, float]:
    """From where the count is complete, or else its median diameter, to past its largest crater."""
    if not count.diameters_km.size:
        raise MarsDEMError(
            "The count holds no craters: check its area, or give a range of diameters for an upper limit."
        )
    smallest_km = complete_above_km(count, production)
    if math.isnan(smallest_km):
        smallest_km = edge_above_km(float(np.median(count.diameters_km)))
    return smallest_km, edge_above_km(WINDOW_RATIO * count.diameters_km.max())


def _shortfall(
    count: Count, production: ProductionFunction, bottoms_km: np.ndarray, tops_km: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By how many sigmas each range lacks craters, and the share that it holds of what larger ones predict."""
    larger = count.at_least(tops_km)
    total = count.at_least(bottoms_km)
    within = total - larger
    # Whatever the age, each crater of the total falls in the range with this chance.
    chance = 1 - production.share(tops_km) / production.share(bottoms_km)
    with np.errstate(invalid="ignore", divide="ignore"):
        sigmas = (total * chance - within) / np.sqrt(total * chance * (1 - chance))
        return sigmas, within * (1 - chance) / (larger * chance)
