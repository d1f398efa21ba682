"""The sun from a product ID, against archive records (NASA PDS) and against the geometry of an orbit."""

import csv
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marsdem.sun.ephemeris import NODE_HOURS, sun_from_product_id, sun_from_time


def sun_at(orbit, orbit_angle_deg):
    return sun_from_product_id(f"Z99_{orbit:06d}_{round(10 * orbit_angle_deg):04d}_XN_00N000W")


def turn_deg(first_deg, second_deg):
    return abs((first_deg - second_deg + 180) % 360 - 180)


@pytest.mark.parametrize(
    ("product", "start", "latitude", "longitude"),
    [
        ("B10_013341_1010_XN_79S172W", "2009-06-01T00:38:16", -79, -172),
        ("T01_000801_2584_XN_78N219W", "2006-09-27T22:37:04", 78.42, -219.61),
        ("T01_000802_2747_XN_85N022W", "2006-09-28T00:34:04", 85.36, -22.70),  # Past the pole, at dawn.
        ("V17_086795_2355_XN_55N286W", "2025-01-31T10:19:36", 55.24, 73.49),
    ],
)
def test_an_id_gives_the_sun_of_its_time_near_the_poles(product, start, latitude, longitude):
    timed = sun_from_time(datetime.fromisoformat(start), longitude, latitude)
    sun = sun_from_product_id(product)
    assert turn_deg(sun.azimuth_deg, timed.azimuth_deg) < 2
    assert sun.incidence_deg == pytest.approx(timed.incidence_deg, abs=0.5)


def test_the_sun_at_79_south():
    assert sun_from_product_id("B10_013341_1010_XN_79S172W").azimuth_deg == pytest.approx(299.7, abs=1)


@pytest.mark.parametrize(
    ("orbit", "latitude", "incidence"),
    [
        (38_348, -62.5, 67.44),  # CTX, 2014
        (46_446, 29.2, 54.04),  # CTX, 2016
        (55_123, 43.3, 57.97),  # CTX, 2018
        (65_711, -25.3, 46.77),  # HiRISE, 2020
    ],
)
def test_incidence_follows_the_orbit_s_drift_on_records_that_were_not_fitted(orbit, latitude, incidence):
    assert sun_at(orbit, 180 + latitude).incidence_deg == pytest.approx(incidence, abs=1)


def test_an_id_gives_the_sun_of_the_index_rows(shared):
    for row in csv.DictReader((shared / "mars/formats/ctx_index_rows.csv").read_text().splitlines()):
        assert sun_from_product_id(row["PRODUCT_ID"]).incidence_deg == pytest.approx(
            float(row["INCIDENCE_ANGLE"]), abs=1
        )


@given(orbit=st.integers(1000, 120_000), angle_deg=st.integers(0, 80))
def test_opposite_sides_of_an_orbit_see_opposite_suns(orbit, angle_deg):
    for day_side_deg in 180 - angle_deg, 180 + angle_deg:
        day = sun_at(orbit, day_side_deg)
        night = sun_at(orbit, (day_side_deg + 180) % 360)
        assert day.incidence_deg + night.incidence_deg == pytest.approx(180)
        assert turn_deg(day.azimuth_deg, -night.azimuth_deg) < 1e-6


@pytest.mark.parametrize("pole_deg", [90, 270])
def test_the_sun_s_height_changes_smoothly_over_a_pole(pole_deg):
    incidences = [sun_at(13_341, angle).incidence_deg for angle in np.arange(pole_deg - 20, pole_deg + 20, 0.1)]
    assert np.abs(np.diff(incidences)).max() < 0.6


def test_past_the_last_known_orbit_the_pass_stays_in_mid_afternoon():
    suns = [sun_at(orbit, 180) for orbit in range(max(NODE_HOURS), 150_000, 1000)]
    assert all(30 < sun.incidence_deg < 65 and 220 < sun.azimuth_deg < 320 for sun in suns)


def test_night_and_space_give_no_usable_sun():
    assert not sun_at(13_341, 5).is_up
    assert sun_from_product_id("T01_000801_9999_XN_99N999W") is None
