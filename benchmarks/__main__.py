"""The benchmark table: ``make bench``, or ``make bench PARTS="predict heavy"`` for some of it."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import marsdem
from benchmarks import study
from benchmarks.networks import five_block, pytorch_mpx_per_s
from benchmarks.scenes import scene


class Row(NamedTuple):
    """One line of the table. Pixels and peak memory are 0 where they do not apply."""

    what: str
    seconds: float
    pixels: int
    peak_mb: float = 0


# A child inherits its parent's peak memory, so a small launcher stands between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
"""


def process(folder: Path, what: str, pixels: int, *words: object, repeats: int = 3) -> Row:
    """The median run of a whole ``marsdem`` process."""
    marsdem_command = [sys.executable, "-m", "marsdem", *map(str, words), "-o", str(folder / "out")]
    command = [sys.executable, "-c", LAUNCHER, *marsdem_command]
    runs = []
    for _ in range(repeats):
        runs.append(tuple(map(float, subprocess.check_output(command).split())))
        shutil.rmtree(folder / "out")
    seconds, megabytes = sorted(runs)[repeats // 2]
    return Row(what, seconds, pixels, megabytes)


def cli(folder: Path, what: str, width: int, height: int, *words: object, repeats: int = 3, **details: object) -> Row:
    image, reference = scene(folder, width, height, **details)
    label = f"{what}, {width:,} x {height:,}"
    return process(folder, label, width * height, "predict", image, "--reference", reference, *words, repeats=repeats)


def predict(folder: Path) -> Iterator[Row]:
    for side in 518, 2000, 4096, 8192:
        yield cli(folder, "`marsdem predict`", side, side)
    yield cli(folder, "The same at latitude 60", 8192, 4096, latitude=60)
    yield cli(folder, "The same from a DEFLATE file", 4096, 4096, compress="DEFLATE")
    for side in 518, 4096:
        image, reference = scene(folder, side, side)
        runs = [marsdem.predict(image, folder / "python", reference=reference, overwrite=True) for _ in range(3)]
        seconds = statistics.median(run.seconds for run in runs)
        yield Row(f"`marsdem.predict()`, {side:,} x {side:,}", seconds, side**2)
    copies = [shutil.copy(image, folder / f"copy{number}.tif") for number in range(4)]
    words = ["batch", *copies, "--reference", reference]
    yield process(folder, "`marsdem batch`, four of 4,096 x 4,096", 4 * 4096**2, *words, repeats=1)


def large(folder: Path) -> Iterator[Row]:
    yield cli(folder, "A tenth of a strip", 5000, 5000)
    yield cli(folder, "A whole strip", 5000, 50_000, repeats=1)
    yield cli(folder, "As wide as a Murray Lab tile", 47_420, 5000, repeats=1)


def heavy(folder: Path) -> Iterator[Row]:
    model = five_block(folder)
    image, _ = scene(folder, 518, 518)
    precision = marsdem.predict(image, folder / "first", model=model, reference="none").metadata["MARSDEM_PRECISION"]
    for side in 518, 4096:
        yield cli(folder, f"5-block U-Net in {precision}", side, side, "--model", model, repeats=1)
    yield cli(folder, "5-block U-Net with `--float32`", 4096, 4096, "--model", model, "--float32", repeats=1)


def plugin(folder: Path) -> Iterator[Row]:
    command = [sys.executable, "-m", "benchmarks.plugin", *map(str, scene(folder, 2000, 2000))]
    for name, seconds in json.loads(subprocess.check_output(command).splitlines()[-1]).items():
        is_prediction = "click" in name or "processing" in name
        yield Row(f"QGIS: {name.replace('_', ' ')}", seconds, 2000**2 if is_prediction else 0)


PARTS = {part.__name__: part for part in (predict, large, heavy, plugin)}


def main(names: list[str]) -> None:
    os.environ["MARSDEM_OFFLINE"] = "1"
    baseline = pytorch_mpx_per_s()
    print(f"Baseline: {baseline:.3f} Mpx/s\n")
    print("| Work | Seconds | Mpx/s | Times the baseline | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MARSDEM_CACHE"] = scratch
        for name in names or [*PARTS, *study.PARTS]:
            if name in PARTS:
                for what, seconds, pixels, megabytes in PARTS[name](Path(scratch)):
                    rate = pixels / 1e6 / seconds
                    rates = f"{rate:.2f} | {rate / baseline:.1f}" if pixels else " | "
                    print(f"| {what} | {seconds:.3g} | {rates} | {round(megabytes) or ''} |", flush=True)
            else:
                for what, value, unit in study.PARTS[name](Path(scratch)):
                    print(f"| {what}: {value:.3g} {unit} | | | | |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
