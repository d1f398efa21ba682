import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster
from worlds import SUN, centred, local_crs, read, world, write

from marsdem.cli import main

SIDE_PX = 384


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Four tiles of one scene, and the words that predict them."""
    folder, (x0, _, _, y0, _, _) = tmp_path_factory.mktemp("tiles"), centred((768, 768))
    for top in 0, SIDE_PX:
        for left in 0, SIDE_PX:
            values = world(768).image[top : top + SIDE_PX, left : left + SIDE_PX]
            write(folder / f"t{top}_{left}.tif", values, (x0 + 6 * left, 6, 0, y0 - 6 * top, 0, -6), local_crs())
    reference = world(768).write_reference(folder / "reference.tif")
    return folder, [f"--reference={reference}", f"--sun-azimuth={SUN['sun_azimuth']}"]


@pytest.fixture(scope="module")
def local(tiles, tmp_path_factory):
    output = tmp_path_factory.mktemp("local")
    assert main(["batch", str(tiles[0]), "-o", str(output), *tiles[1]]) == 0
    return output


def report(folder):
    return json.loads((folder / "batch-report.json").read_text())


def test_neighbouring_tiles_meet_without_a_step(local):
    elevation = read(local / "mosaic_elevation.vrt")
    assert elevation.shape == (768, 768)
    for axis in 0, 1:
        rise = np.abs(np.diff(elevation, axis=axis)).mean(1 - axis)
        assert rise[SIDE_PX - 1] < 1.05 * max(rise[SIDE_PX - 2], rise[SIDE_PX])
    assert np.abs(elevation - world(768).heights).mean() < 0.3 * world(768).heights.std()


def test_a_mosaic_survives_a_move_of_its_folder(local, tmp_path):
    moved = shutil.copytree(local, tmp_path / "moved")
    assert str(local) not in (moved / "mosaic_slope.vrt").read_text()
    np.testing.assert_array_equal(read(moved / "mosaic_slope.vrt"), read(local / "mosaic_slope.vrt"))


def test_finished_work_is_skipped_and_failures_are_reported(tiles, local, tmp_path):
    output = shutil.copytree(local, tmp_path / "out")
    (output / "t0_0_slope.tif").unlink()
    (tmp_path / "broken.tif").write_text("no raster")
    lines = ["broken.tif", "", "# a comment", *(f'"{path}"' for path in tiles[0].glob("t*.tif"))]
    (tmp_path / "list.txt").write_text("\r\n".join(lines), "utf-8-sig")
    assert main(["batch", str(tmp_path / "list.txt"), "-o", str(output), *tiles[1]]) == 1
    assert [report(output)[status] for status in ("done", "skipped", "failed")] == [1, 3, 1]
    assert "broken.tif cannot be read" in report(output)["images"][0]["message"]
    np.testing.assert_array_equal(read(output / "mosaic_slope.vrt"), read(local / "mosaic_slope.vrt"))


def test_results_of_other_settings_are_neither_skipped_nor_replaced(tiles, local, tmp_path):
    output = shutil.copytree(local, tmp_path / "out")
    assert main(["batch", str(tiles[0] / "t0_0.tif"), "-o", str(output), "--retries=0", "--reference=none"]) == 1
    assert "--overwrite" in report(output)["images"][0]["message"]


def test_a_passing_failure_is_retried(tiles, tmp_path, monkeypatch):
    reference = tmp_path / "late.tif"
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and shutil.copy(tiles[0] / "reference.tif", reference))
    assert main(["batch", str(tiles[0] / "t0_0.tif"), "-o", str(tmp_path), f"--reference={reference}"]) == 0
    assert report(tmp_path)["done"] == 1


def test_a_cluster_that_loses_a_worker_gives_the_local_result(tiles, local, tmp_path):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            words = ["batch", tiles[0], "-o", tmp_path, *tiles[1], f"--scheduler={cluster.scheduler_address}"]
            with subprocess.Popen([sys.executable, "-m", "marsdem", *words]) as batch:
                while not list(tmp_path.glob(".*.partial")) and batch.poll() is None:
                    time.sleep(0.005)
                assert all(client.processing().values())
                workers[0].kill()
            assert batch.returncode == 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    for name in "elevation", "slope", "roughness", "confidence":
        np.testing.assert_array_equal(read(tmp_path / f"mosaic_{name}.vrt"), read(local / f"mosaic_{name}.vrt"))
