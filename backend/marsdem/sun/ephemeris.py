"""The sun's direction when a CTX image was taken (Allison and McEwen 2000)."""

from __future__ import annotations

import re
from datetime import datetime

import numpy as np

from marsdem.sun.position import Sun

PRODUCT_ID = re.compile(r"[A-Z]\d\d_(\d{6})_(\d{4})_X[A-Z]_\d\d[NS]\d{3}W", re.IGNORECASE)
J2000 = datetime(2000, 1, 1, 12)


def _sun(days: float, local_hours: float, latitude_deg: float, source: str) -> Sun:
    anomaly = np.radians(19.3871 + 0.52402073 * days)
    centre = np.dot([10.691 + 3e-7 * days, 0.623, 0.050, 0.005], np.sin(anomaly * np.arange(1, 5)))
    season = np.radians(270.3871 + 0.524038496 * days + centre)
    equation_of_time = np.dot([2.861, -0.071, 0.002], np.sin(season * np.array([2, 4, 6]))) - centre
    declination = np.arcsin(0.42565 * np.sin(season))
    hour, latitude = np.radians([15 * (local_hours - 12) + equation_of_time, latitude_deg])
    up = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(hour)
    north = np.cos(latitude) * np.sin(declination) - np.sin(latitude) * np.cos(declination) * np.cos(hour)
    east = -np.cos(declination) * np.sin(hour)
    return Sun(float(np.degrees(np.arctan2(east, north)) % 360), float(np.degrees(np.arccos(up))), source, source)


def sun_from_time(utc: datetime, longitude_deg: float, latitude_deg: float) -> Sun:
    """The sun over a place (east longitude) at a moment."""
    days = (utc.replace(tzinfo=None) - J2000).total_seconds() / 86400
    local_hours = (24 * ((days - 4.5) / 1.0274912517 + 44796 - 0.0009626) + longitude_deg / 15) % 24
    return _sun(days, local_hours, latitude_deg, "start time in the label")


def sun_from_product_id(text: str) -> Sun | None:
    """The sun of the first CTX product ID in ``text``: the orbit gives the date, and MRO passes at 15:00."""
    match = PRODUCT_ID.search(text)
    if match is None:
        return None
    orbit, orbit_angle_deg = int(match[1]), int(match[2]) / 10
    if not 90 <= orbit_angle_deg <= 270:  # Past the pole the pass is not the afternoon one.
        return None
    return _sun(2399.01166 + 0.0779199878 * orbit, 15.0, orbit_angle_deg - 180, f"product ID {match[0].upper()}")
