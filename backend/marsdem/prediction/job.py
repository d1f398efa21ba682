"""One prediction from start to finish: scene, model, surface, layers, files."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from osgeo import gdal

from marsdem import __version__
from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable
from marsdem.geo.box import Box
from marsdem.layers.draft import Draft, draft_folder, drafting
from marsdem.layers.geotiff import Moments, recorded
from marsdem.layers.product import Product
from marsdem.models.runtime.model import Model
from marsdem.models.store.resolve import model_file
from marsdem.options import BUNDLED_MODEL, Options
from marsdem.prediction.cost import BYTES_PER_PIXEL, thread_count
from marsdem.prediction.terrain_product import TerrainProduct
from marsdem.scene.image import Image

Listener = Callable[[dict[str, Any]], None]
GDAL_CACHE_BYTES = 192 << 20


@dataclass(frozen=True)
class Prediction:
    """The finished layers by name, the metadata written in each, and what the user should know about them."""

    layers: dict[str, Path]
    metadata: dict[str, str]
    notes: list[str]
    seconds: float
    pixels: int


@contextmanager
def _libraries_tamed() -> Iterator[None]:
    """Blocks are the unit of parallelism, and GDAL's cache would otherwise take a share of all memory."""
    threads, cache = cv2.getNumThreads(), gdal.GetCacheMax()
    cv2.setNumThreads(1)
    gdal.SetCacheMax(GDAL_CACHE_BYTES)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)
        gdal.SetCacheMax(cache)


def _check_is_image(image: Image, area: Box) -> None:
    """Heights give themselves away by being far below zero, where no brightness is."""
    column, row = (int(at) for at in area.centre)
    sample = image.read(Box(column, row, column + 1, row + 1).grown(64) & image.box)
    known = sample[np.isfinite(sample)]
    if known.size and known.min() > -9000 and known.max() < -20:
        raise MarsDEMError(
            f"{image.label} is a DEM, going by its values: select an image, and give the DEM as the reference."
        )


def _open(path: str | os.PathLike[str], options: Options, threads: int) -> tuple[Image, Box, Model]:
    """The bundled model loads while the image opens. Any other waits for a sound image, as it may mean a download."""

    def load() -> Model:
        return Model(model_file(options.model), options.device, threads, options.float32)

    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load).result if options.model == BUNDLED_MODEL else load
        image = Image(path, options.pixel_size)
        area = image.area(options.bounds)
        _check_is_image(image, area)
        return image, area, loading()


def _check_disk(output: Path, stem: str, pixels: int) -> None:
    output.mkdir(parents=True, exist_ok=True)
    needed = pixels * BYTES_PER_PIXEL - sum(path.stat().st_size for path in draft_folder(output, stem).glob("*.tif"))
    if needed > (free := shutil.disk_usage(output).free):
        raise MarsDEMError(
            f"The layers need up to {needed / 1e6:,.0f} MB and {output} has {free / 1e6:,.0f} MB free: "
            "free some disk, choose another folder or predict a smaller area."
        )


def _compute_blocks(product: Product, draft: Draft, threads: int, tell: Listener, model: Model) -> None:
    def work(block: Box) -> dict[str, Moments]:
        layers = product.compute(block)
        return draft.write(block, layers) if layers else {}

    start, resumed, total = time.monotonic(), len(draft.done), len(product.blocks)
    pool = ThreadPoolExecutor(threads)
    try:
        waiting = {
            pool.submit(work, block): index for index, block in enumerate(product.blocks) if index not in draft.done
        }
        for count, future in enumerate(as_completed(waiting), 1):
            draft.record(waiting[future], future.result())
            seconds_left = (time.monotonic() - start) / count * (total - resumed - count)
            tell({"event": "progress", "fraction": (resumed + count) / total, "seconds_left": round(seconds_left, 1)})
    except BaseException:
        model.cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@_libraries_tamed()
def run(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    options: Options,
    listener: Listener | None = None,
    neighbours: Sequence[str] = (),
    keep_finished: bool = False,
) -> Prediction:
    """See ``marsdem.predict``.

    A batch also gives the ``neighbours`` that the image must meet without a step, and sets ``keep_finished``: layers
    that this very run has made before are then returned as they are, with no pixels counted.
    """
    start, output, tell = time.monotonic(), Path(output).absolute(), listener or (lambda event: None)
    threads = thread_count(options)
    image, area, model = _open(path, options, threads)
    notes = image.notes
    product: Product
    if model.spec.normalisation == "features":
        from marsdem.prediction.patch_product import PatchProduct

        product = PatchProduct(image, model, options)
    else:
        product = TerrainProduct(image, model, options, [Image(name, options.pixel_size) for name in neighbours], notes)
    finals = {name: output / f"{image.stem}_{name}.tif" for name in product.names}
    settings = replace(options, model=model.sha256, threads=None, overwrite=False, device="auto").arguments()
    run_id = hashlib.sha256(
        json.dumps([__version__, image.identity(), product.sources, settings]).encode()
    ).hexdigest()[:24]

    facts = {
        "VERSION": __version__,
        "RUN": run_id,
        "IMAGE": image.name,
        "MODEL": model.spec.name,
        "MODEL_SHA256": model.sha256,
        "MODEL_CREDIT": model.spec.credit,
        "DEVICE": model.device,
        "PRECISION": model.precision,
        **product.metadata,
        **({"METRES_PER_UNIT": repr(image.metres_per_unit)} if image.metres_per_unit else {}),
    }
    tags = {f"MARSDEM_{key}": value for key, value in facts.items()}
    ours = [path for path in finals.values() if keep_finished and recorded(path, "MARSDEM_RUN") == run_id]
    if len(ours) == len(finals) and not options.overwrite:
        return Prediction(finals, tags, notes, 0, 0)
    others = [path for path in finals.values() if path not in ours]
    check_replaceable(others, options.overwrite, [*(image.dataset.GetFileList() or ()), options.reference or ""])
    _check_disk(output, image.stem, product.box.area)
    sun = {key.lower(): float(facts[key]) if key in facts else None for key in ("SUN_AZIMUTH", "INCIDENCE")}
    tell(
        {"event": "start", "device": model.device, "device_reason": model.device_reason, "model": model.spec.name}
        | {**sun, "sun_source": facts.get("SUN_SOURCE"), "reference": facts["REFERENCE"]}
        | {"width": product.box.width, "height": product.box.height}
    )
    for note in notes:
        tell({"event": "note", "message": note})
    with drafting(output, product, image, tags) as draft:
        if draft.done:
            tell(
                {
                    "event": "note",
                    "message": f"Resuming: {len(draft.done)} of {len(product.blocks)} blocks were finished.",
                }
            )
        _compute_blocks(product, draft, threads, tell, model)
        if draft.is_empty():
            raise MarsDEMError(f"{image.label} has too little data in this area: choose a part that shows ground.")
        check_replaceable(others, options.overwrite)
        draft.publish(finals)
    prediction = Prediction(finals, tags, notes, round(time.monotonic() - start, 3), area.area)
    tell({"event": "done", **vars(prediction), "layers": {name: str(final) for name, final in finals.items()}})
    return prediction
