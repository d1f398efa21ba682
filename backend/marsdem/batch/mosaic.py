"""A batch's layers as VRT mosaics."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from osgeo import gdal

from marsdem.batch.run import Outcome
from marsdem.files import publishing


def build_mosaics(finished: Sequence[Outcome], output: Path) -> tuple[list[Path], list[str]]:
    """A VRT of each layer for each CRS, and notes on what no mosaic holds."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    notes = []
    for outcome in sorted(finished, key=lambda outcome: outcome.image):
        dataset = gdal.Open(next(iter(outcome.layers.values())))
        crs, (_, _, lean, _, _, step) = dataset.GetSpatialRef(), dataset.GetGeoTransform()
        if crs is None or lean or step > 0:
            notes.append(f"{Path(outcome.image).name} is in no mosaic, as it is not on a north-up map grid.")
        else:
            # Relative heights beside absolute ones would make cliffs of kilometres.
            groups.setdefault(
                (crs.ExportToWkt(["FORMAT=WKT2_2018"]), dataset.GetMetadataItem("MARSDEM_HEIGHTS")), []
            ).append(outcome)
    mosaics = []
    for number, members in enumerate(groups.values(), 1):
        for name in members[0].layers:
            mosaics.append(output / f"mosaic{number if number > 1 else ''}_{name}.vrt")
            with publishing(mosaics[-1]) as draft:
                mosaic = gdal.BuildVRT(
                    str(draft), [member.layers[name] for member in members], resolution="highest", strict=True
                )
                tags = gdal.Open(members[0].layers[name]).GetMetadata()
                mosaic.SetMetadata(
                    {key: value for key, value in tags.items() if "_SUN_" not in key and key != "MARSDEM_IMAGE"}
                )
                del mosaic
    return sorted(mosaics), notes
