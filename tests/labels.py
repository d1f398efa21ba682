"""Files with planetary labels, written from the formats' own rules, and the closed formulas of their projections."""

from dataclasses import dataclass

import numpy as np

A_M, B_M = 3396190.0, 3376200.0
ECCENTRICITY = np.sqrt(1 - (B_M / A_M) ** 2)
ISIS_TYPES = {"uint8": "UnsignedByte", "int16": "SignedWord", "float32": "Real"}


def planetographic(lat):
    return np.degrees(np.arctan((A_M / B_M) ** 2 * np.tan(np.radians(lat))))


def local_radius_m(lat):
    return A_M * B_M / np.hypot(B_M * np.cos(np.radians(lat)), A_M * np.sin(np.radians(lat)))


def cylindrical(east_deg, lat, radius_m=A_M, parallel=0.0):
    """``east_deg`` counts from the central meridian."""
    return radius_m * np.radians(east_deg) * np.cos(np.radians(parallel)), radius_m * np.radians(lat)


def sinusoidal(east_deg, lat):
    return A_M * np.radians(east_deg) * np.cos(np.radians(lat)), A_M * np.radians(lat)


def polar(east_deg, lat, eccentricity=0.0):
    """Snyder (1987), equations 15-9 and 21-33. On the ellipsoid, ``lat`` is planetographic."""
    sign, phi, e = np.sign(lat), np.radians(abs(lat)), eccentricity
    t = np.tan(np.pi / 4 - phi / 2) / ((1 - e * np.sin(phi)) / (1 + e * np.sin(phi))) ** (e / 2)
    rho = 2 * A_M * t / np.sqrt((1 + e) ** (1 + e) * (1 - e) ** (1 - e))
    return rho * np.sin(np.radians(east_deg)), -sign * rho * np.cos(np.radians(east_deg))


def corner(centre_xy, shape, pixel_m):
    return float(centre_xy[0] - shape[1] * pixel_m / 2), float(centre_xy[1] + shape[0] * pixel_m / 2)


def isis_label(values, mapping, groups="", core="StartByte = 4097\n    Format = BandSequential"):
    keywords = {
        "TargetName": "Mars",
        "EquatorialRadius": f"{A_M} <meters>",
        "PolarRadius": f"{B_M} <meters>",
        **mapping,
    }
    lines = "\n".join(f"    {key} = {value}" for key, value in keywords.items())
    return f"""Object = IsisCube
  Object = Core
    {core}
    Group = Dimensions
      Samples = {values.shape[1]}
      Lines = {values.shape[0]}
      Bands = 1
    End_Group
    Group = Pixels
      Type = {ISIS_TYPES[values.dtype.name]}
      ByteOrder = Lsb
      Base = 0.0
      Multiplier = 1.0
    End_Group
  End_Object
{groups}
  Group = Mapping
{lines}
  End_Group
End_Object
End
"""


def write_cube(path, values, mapping, groups=""):
    path.write_bytes(isis_label(values, mapping, groups).encode().ljust(4096, b"\0") + values.tobytes())
    return path


@dataclass(frozen=True)
class Isis:
    """A Mapping group that puts a raster's centre on a planetocentric place, ``offset_deg`` east of its meridian."""

    projection: str
    is_west: bool = False
    is_planetographic: bool = False

    def mapping(self, lon, lat, shape, pixel_m=6.0, offset_deg=1.5):
        own_lat = planetographic(lat) if self.is_planetographic else lat
        keywords = {"ProjectionName": self.projection}
        if self.projection == "Sinusoidal":
            centre = sinusoidal(offset_deg, own_lat)
        elif self.projection == "PolarStereographic":
            centre, keywords["CenterLatitude"] = polar(offset_deg, planetographic(lat), ECCENTRICITY), 90 * np.sign(lat)
        elif self.projection == "Equirectangular":
            parallel = keywords["CenterLatitude"] = 5.0 * int(lat / 5)
            centre = cylindrical(offset_deg, own_lat, local_radius_m(parallel), parallel)
        else:
            centre = cylindrical(offset_deg, own_lat)
        left, top = corner(centre, shape, pixel_m)
        return {
            **keywords,
            "CenterLongitude": ((offset_deg - lon) if self.is_west else (lon - offset_deg)) % 360,
            "LatitudeType": "Planetographic" if self.is_planetographic else "Planetocentric",
            "LongitudeDirection": "PositiveWest" if self.is_west else "PositiveEast",
            "UpperLeftCornerX": f"{left} <meters>",
            "UpperLeftCornerY": f"{top} <meters>",
            "PixelResolution": f"{pixel_m} <meters/pixel>",
        }


def write_pds3(path, values, projection):
    """An 8-bit image with an attached label."""
    keywords = {"A_AXIS_RADIUS": f"{A_M / 1000} <KM>", "C_AXIS_RADIUS": f"{B_M / 1000} <KM>", **projection}
    lines = "\n".join(f" {key} = {value}" for key, value in keywords.items())
    label = f"""PDS_VERSION_ID = PDS3
RECORD_TYPE = FIXED_LENGTH
RECORD_BYTES = 2048
^IMAGE = 2
TARGET_NAME = MARS
OBJECT = IMAGE
 LINES = {values.shape[0]}
 LINE_SAMPLES = {values.shape[1]}
 SAMPLE_TYPE = UNSIGNED_INTEGER
 SAMPLE_BITS = 8
END_OBJECT = IMAGE
OBJECT = IMAGE_MAP_PROJECTION
{lines}
END_OBJECT = IMAGE_MAP_PROJECTION
END
"""
    path.write_bytes(label.encode().ljust(2048) + values.tobytes())
    return path
