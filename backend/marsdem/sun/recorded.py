"""What an image's tags, label and name say of its sun."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from marsdem.scene.image import Image
from marsdem.sun.ephemeris import sun_from_product_id, sun_from_time
from marsdem.sun.position import Sun

#: In any label's spelling. The date is a month and a day, or a day of the year.
START_TIME = re.compile(
    r"start_?(?:date_?)?time\W{1,12}(?:value\W+)?(\d{4})-(?:(\d\d)-(\d\d)|(\d{3}))T(\d\d):(\d\d):(\d\d)", re.IGNORECASE
)
TAGS = "the image's tags"


def recorded_sun(image: Image) -> Sun | None:
    """The best sun on record."""
    suns = _from_tags(image), _from_start_time(image), sun_from_product_id(f"{image.file_name} {image.label}")
    return next((sun for sun in suns if sun and sun.is_up), None)


def _from_tags(image: Image) -> Sun | None:
    tags = image.dataset.GetMetadata()
    try:
        azimuth_deg = float(tags["SUN_AZIMUTH"]) % 360
        if "INCIDENCE" in tags:
            return Sun(azimuth_deg, float(tags["INCIDENCE"]), TAGS, TAGS)
        return Sun.from_azimuth(azimuth_deg, TAGS)
    except (KeyError, ValueError):
        return None


def _from_start_time(image: Image) -> Sun | None:
    match = START_TIME.search(image.label)
    is_mosaic = '"Mosaic"' in image.label  # It keeps the time of one of its images only.
    if image.crs is None or match is None or is_mosaic:
        return None
    year, month, day, day_of_year, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    elapsed = timedelta(days=(day or day_of_year) - 1, hours=hours, minutes=minutes, seconds=seconds)
    try:
        utc = datetime(year, month or 1, 1) + elapsed
    except ValueError:
        return None
    longitude_deg, latitude_deg = image.lonlat(*image.box.centre)
    return sun_from_time(utc, float(longitude_deg), float(latitude_deg))
