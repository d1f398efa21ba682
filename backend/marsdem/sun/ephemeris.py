"""The sun's direction when a CTX image was taken.

Mars's season and local time follow Allison and McEwen (2000). A product ID gives the date by its orbit, and the local
time by where MRO's sun-synchronous orbit crosses its latitude.
"""

from __future__ import annotations

import re
from datetime import datetime, timedelta

import numpy as np

from marsdem.sun.position import Sun

#: The second field is the orbit. The third is the place along it in tenths of a degree: 900 is the south pole, 1800
#: the afternoon equator, 2700 the north pole, and what lies beyond the poles is on the way south.
PRODUCT_ID = re.compile(r"[A-Z]\d\d_(\d{6})_(\d{4})_X[A-Z]_\d\d[NS]\d{3}W", re.IGNORECASE)
J2000 = datetime(2000, 1, 1, 12)
DEGREES_PER_HOUR = 15
SINE_OF_OBLIQUITY = 0.42565
SOL_DAYS = 1.0274912517

#: An orbit's date, in days since J2000. The line was fitted up to 2021, and is still within 0.2 days in 2025.
ORBIT_ZERO_DAYS = 2399.01166
ORBIT_DAYS = 0.0779199878
INCLINATION_DEG = 92.65
#: The local mean solar time at which MRO crosses the equator going north, by orbit. It was moved to relay landings.
#: Up to 2019 these follow 60 rows of the PDS CTX index, and from 2022 seven CTX and HiRISE records. The peak of 2021
#: is the least sure: it rests on a median over that Mars year. Past the last orbit, the last time is kept.
NODE_HOURS = {
    1_000: 15.08,  # 2006
    13_000: 15.15,
    23_000: 14.90,  # 2011
    41_500: 15.15,
    45_500: 14.75,  # 2016
    50_000: 14.86,
    60_700: 14.80,  # 2019
    68_300: 15.50,
    73_000: 15.18,  # 2022
    87_000: 15.18,  # 2025
}


def sun_from_time(utc: datetime, longitude_deg: float, latitude_deg: float) -> Sun:
    """The sun over a place (east longitude) at a moment."""
    days = (utc.replace(tzinfo=None) - J2000) / timedelta(days=1)
    sols = (days - 4.5) / SOL_DAYS - 0.0009626  # Since a midnight at longitude 0.
    local_hours = (24 * sols + longitude_deg / DEGREES_PER_HOUR) % 24
    return _sun(days, local_hours, latitude_deg, "start time in the label")


def sun_from_product_id(text: str) -> Sun | None:
    """The sun at the centre of the first CTX product named in ``text``. It may be under the horizon."""
    match = PRODUCT_ID.search(text)
    if match is None:
        return None
    orbit = int(match[1])
    orbit_angle_deg = int(match[2]) / 10
    if orbit_angle_deg > 360:  # 9999 marks an image of space.
        return None
    from_node = np.radians(orbit_angle_deg - 180)
    latitude_deg = float(np.degrees(np.arcsin(np.sin(from_node))))
    node_hours = np.interp(orbit, list(NODE_HOURS), list(NODE_HOURS.values()))
    east_deg = _east_of_node_deg(latitude_deg, is_northbound=np.cos(from_node) >= 0)
    local_hours = node_hours + east_deg / DEGREES_PER_HOUR
    return _sun(ORBIT_ZERO_DAYS + ORBIT_DAYS * orbit, local_hours, latitude_deg, f"product ID {match[0].upper()}")


def _east_of_node_deg(latitude_deg: float, is_northbound: bool) -> float:
    """How far east of its northbound equator crossing the orbit's plane meets a latitude."""
    sine = np.tan(np.radians(latitude_deg)) / np.tan(np.radians(INCLINATION_DEG))
    # The orbit misses the poles. What lies nearer to them is seen sideways, from where the track turns.
    angle_deg = float(np.degrees(np.arcsin(np.clip(sine, -1, 1))))
    return angle_deg if is_northbound else 180 - angle_deg


def _sun(days: float, local_hours: float, latitude_deg: float, source: str) -> Sun:
    """The sun at a local mean solar time, so many days after J2000."""
    mean_anomaly = np.radians(19.3871 + 0.52402073 * days)
    equation_of_centre_deg = np.dot([10.691 + 3e-7 * days, 0.623, 0.050, 0.005], np.sin(mean_anomaly * np.arange(1, 5)))
    solar_longitude = np.radians(270.3871 + 0.524038496 * days + equation_of_centre_deg)
    obliquity_terms_deg = np.dot([2.861, -0.071, 0.002], np.sin(solar_longitude * np.array([2, 4, 6])))
    equation_of_time_deg = obliquity_terms_deg - equation_of_centre_deg
    declination = np.arcsin(SINE_OF_OBLIQUITY * np.sin(solar_longitude))
    hour_angle = np.radians(DEGREES_PER_HOUR * (local_hours - 12) + equation_of_time_deg)
    latitude = np.radians(latitude_deg)
    up = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
    north = np.cos(latitude) * np.sin(declination) - np.sin(latitude) * np.cos(declination) * np.cos(hour_angle)
    east = -np.cos(declination) * np.sin(hour_angle)
    azimuth_deg = float(np.degrees(np.arctan2(east, north)) % 360)
    return Sun(azimuth_deg, float(np.degrees(np.arccos(up))), source, source)
