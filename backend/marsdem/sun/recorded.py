"""What an image's label and name say about how it was taken."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

from marsdem.geo.crs import apply_transform
from marsdem.scene.image import Image
from marsdem.sun.ephemeris import TYPICAL_INCIDENCE_DEG, Sun, sun_from_product_id, sun_from_time

START_TIME = re.compile(
    r"start_?(?:date_?)?time\W{1,12}(?:value\W+)?(\d{4})-(?:(\d\d)-(\d\d)|(\d{3}))T(\d\d):(\d\d):(\d\d)", re.IGNORECASE
)


def label_text(image: Image) -> str:
    """The ISIS, PDS, VICAR and plain metadata as one text."""
    parts = [f"{key}={value}" for key, value in image.dataset.GetMetadata().items()]
    for domain in ("json:ISIS3", "json:PDS", "json:VICAR", "xml:PDS4"):
        parts += image.dataset.GetMetadata_List(domain) or ()
    return "\n".join(parts)


def is_calibrated(image: Image) -> bool:
    """Whether the values are proportional to radiance: ISIS's calibration leaves a Radiometry group."""
    return '"Radiometry"' in label_text(image) and image.dataset.GetRasterBand(1).DataType > 1


def _sun_from_tags(image: Image) -> Sun | None:
    tags = image.dataset.GetMetadata()
    try:
        return Sun(
            float(tags["SUN_AZIMUTH"]) % 360, float(tags.get("INCIDENCE", TYPICAL_INCIDENCE_DEG)), "the image's tags"
        )
    except (KeyError, ValueError):
        return None


def _sun_from_start_time(image: Image, text: str) -> Sun | None:
    # A mosaic keeps the time of one of its images only.
    if image.crs is None or (match := START_TIME.search(text)) is None or '"Mosaic"' in text:
        return None
    year, month, day, day_of_year, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    try:
        utc = datetime(year, month or 1, 1) + timedelta((day or day_of_year) - 1, 3600 * hours + 60 * minutes + seconds)
    except ValueError:
        return None
    longitude, latitude = image.crs.lonlat(*apply_transform(image.transform, *image.box.centre))
    return sun_from_time(utc, float(longitude), float(latitude))


def recorded_sun(image: Image) -> Sun | None:
    """The best sun on record. One that would be below the horizon shows that its record is wrong."""
    text = label_text(image)
    suns = _sun_from_tags(image), _sun_from_start_time(image, text), sun_from_product_id(f"{image.label} {text}")
    return next((sun for sun in suns if sun and sun.azimuth_deg >= 0 and 0 < sun.incidence_deg < 90), None)
