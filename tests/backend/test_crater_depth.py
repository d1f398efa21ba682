"""The depth rule on bowls whose depth follows from their formula."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marsdem.analysis.morphometry.depth import crater_depth_m, row_percentile

ANGLES = np.radians(np.arange(0, 360, 4))
RIM = np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)
SQUARE = np.mgrid[-1:1:201j, -1:1:201j].reshape(2, -1).T
INSIDE = SQUARE[np.hypot(*SQUARE.T) < 1]


@given(st.floats(0, 300), st.floats(-100, 100), st.floats(-100, 100), st.integers(0, 40))
def test_depth_ignores_the_regional_slope_even_with_part_of_the_rim_missing(bowl_m, east_m, north_m, missing):
    def heights_m(xy):
        return -2500 + bowl_m * (xy**2).sum(1) + xy @ [east_m, north_m]

    rim_m = heights_m(RIM)
    rim_m[:missing] = np.nan
    # 3 % of a paraboloid's area lies in the lowest 3 % of its depth.
    expected_m = pytest.approx(0.97 * bowl_m, rel=1e-3, abs=1e-3)
    assert crater_depth_m(50 * RIM + 200, rim_m, 50 * INSIDE + 200, heights_m(INSIDE)) == expected_m


def test_no_heights_give_no_depth():
    rims_m = np.array([[np.nan], [0]]) * np.ones(len(RIM))
    depths_m = crater_depth_m(RIM, rims_m, INSIDE, np.full((2, len(INSIDE)), -7.0))
    assert depths_m == pytest.approx([np.nan, 7], nan_ok=True)


@given(st.integers(0, 1000), st.floats(0, 100))
def test_percentiles_are_numpy_s(seed, percent):
    values = np.random.default_rng(seed).normal(size=(4, 30))
    values[values > 1] = np.nan
    assert row_percentile(values, percent) == pytest.approx(np.nanpercentile(values, percent, axis=1))


def test_the_rule_needs_no_gdal():
    code = "import sys, marsdem.analysis.morphometry.depth; print('osgeo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
