"""The sun of each source image in a Murray Lab mosaic, from its seam map."""

from __future__ import annotations

import re
from pathlib import Path

import cv2
import numpy as np
from osgeo import gdal, ogr

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.cells import CELL_PX
from marsdem.geo.crs import MarsCrs
from marsdem.rasters.locations import gdal_name
from marsdem.scene.grid import ModelGrid
from marsdem.scene.image import Image
from marsdem.sun.ephemeris import Sun, sun_from_product_id

#: A source with less of a window than this is lit like its neighbours, which saves a run of the model.
SMALLEST_SHARE = 0.02


def seam_map_beside(image: Image) -> str | None:
    """``X_SeamMap.shp`` for ``X_Mosaic.tif``, in the same folder or zip."""
    folder, tile = image.name[: -len(image.label)], re.sub(r"_mosaic$", "", image.stem.lower())
    return next((folder + name for name in gdal.ReadDir(folder) or () if name.lower() == f"{tile}_seammap.shp"), None)


def _rings(geometry: ogr.Geometry) -> list[np.ndarray]:
    if geometry.GetGeometryCount():
        return [ring for part in geometry for ring in _rings(part)]
    return [np.array(geometry.GetPoints())[:, :2]] if geometry.GetPointCount() > 2 else []


class SeamMap:
    """Source images as outlines on the model's grid. Their IDs give the sun, as SB_SLR_AZ is no compass bearing."""

    def __init__(self, path: str, grid: ModelGrid) -> None:
        image, self.name = grid.image, Path(path).name
        try:
            dataset = gdal.OpenEx(gdal_name(path), gdal.OF_VECTOR)
            layer = dataset.GetLayer(0)
            features = [
                (sun_from_product_id(str(f["PRODUCT_ID"])), f.geometry() and _rings(f.geometry())) for f in layer
            ]
        except (RuntimeError, KeyError, AttributeError) as error:
            raise MarsDEMError(
                f"{self.name} is no seam map: give the polygons that have a PRODUCT_ID field."
            ) from error
        crs = layer.GetSpatialRef()
        own = MarsCrs(crs.ExportToWkt(["FORMAT=WKT2_2018"]), self.name) if crs else None
        self._sources: list[tuple[Sun, Box, list[np.ndarray]]] = []
        for sun, rings in features:
            if sun and rings and sun.incidence_deg < 90:
                x, y = np.concatenate(rings).T
                if own and image.crs and not crs.IsSame(image.dataset.GetSpatialRef()):
                    x, y = image.crs.xy(*own.lonlat(x, y), near_x=image.transform[0])
                u, v = grid.from_image(*image.pixels_of(x, y))
                outlines = np.split(np.c_[u, v], np.cumsum([len(ring) for ring in rings])[:-1])
                self._sources.append((sun, Box.around(u, v), outlines))

    def suns(self, window: Box) -> list[tuple[Sun, np.ndarray]]:
        """The suns in a window, the commonest first, each with its share of every cell of 8 pixels."""
        masks: dict[Sun, np.ndarray] = {}
        for sun, extent, outlines in self._sources:
            if (extent & window).area:
                mask = masks.setdefault(sun, np.zeros(window.coarser(CELL_PX).shape, np.float32))
                corners = [((ring - (window.left, window.top)) / CELL_PX).astype(np.int32) for ring in outlines]
                cv2.fillPoly(mask, corners, 1.0)
        ranked = sorted(
            (sun for sun in masks if masks[sun].mean() > SMALLEST_SHARE), key=lambda sun: -masks[sun].mean()
        )
        shares = [cv2.GaussianBlur(masks[sun], (0, 0), 3) + 1e-4 * (sun == ranked[0]) for sun in ranked]
        return [(sun, share / sum(shares)) for sun, share in zip(ranked, shares)]
