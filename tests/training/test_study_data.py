"""Downloading, reading, packing and labelling patches."""

import io
import shutil
import tarfile
import tracemalloc

import numpy as np
import pytest
import torch
from hub_server import serving_hub
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from study_patches import make_patch, write_data, write_tar

from marsdem.errors import MarsDEMError
from marsdem.export.checkpoint import load_checkpoint, unet_from
from marsdem.sun.ephemeris import sun_from_product_id
from marsdem_training.cli import main
from marsdem_training.data import Patch, open_splits, packed
from marsdem_training.data.download import REPOSITORY
from marsdem_training.data.labels import forest_targets, label_maps
from marsdem_training.data.simulated import is_simulated
from marsdem_training.evaluation import evaluate
from marsdem_training.metrics import batch_sums, masked_loss, summarise
from marsdem_training.unet.batches import Batches, turned
from marsdem_training.unet.processes import ProcessGroup


def assert_same(patches, others):
    assert len(patches) == len(others) > 0
    for patch, other in zip(patches, others):
        np.testing.assert_equal(vars(patch), vars(other))


def test_labels_loss_and_metrics_match_the_reference_implementation(shared, tmp_path):
    fixtures = shared / "marsdemnet"
    expected = np.load(fixtures / "expected.npz")
    packed.pack(fixtures / "patch", tmp_path)
    (split,) = open_splits(tmp_path, "validation")
    (batch,) = Batches(split, 16, 3, ProcessGroup())
    maps = {"optical": batch.image[0, 0], "valid": batch.valid[0, 0]}
    for name, values in {**maps, **dict(zip(("dem", "slope", "roughness"), batch.labels[0]))}.items():
        np.testing.assert_allclose(values[::7, ::7], expected[name], atol=5e-4, err_msg=name)
    np.testing.assert_allclose(forest_targets(split[0]), expected["forest_targets"], atol=1e-3)

    path = fixtures / "tiny-multitask-4block.pt"
    with torch.no_grad():
        predicted = unet_from(load_checkpoint(path), path)[0](batch.image)
    loss = masked_loss(predicted, batch.labels, batch.valid, (2, 1, 1), batch.valid.sum())
    scores = evaluate(str(path), split, "cpu")
    found = [float(loss), scores["mae_m"], scores["rmse_m"], scores["delta1"]]
    assert found == pytest.approx([float(expected[name]) for name in ("loss_211", "mae", "rmse", "delta1")], rel=2e-5)


def test_an_upside_down_dem_fools_only_the_published_delta1():
    truth = torch.randn(2, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    scores = summarise(batch_sums(-truth, truth, torch.ones_like(truth, dtype=bool))[None])
    assert (scores["delta1"], scores["signed_delta1"]) == (1, 0)


def test_published_metrics_average_batches_and_pooled_ones_pixels():
    truth, valid = torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2, dtype=bool)
    batches = [(truth + 1, valid), (truth + 6, valid & torch.eye(2, dtype=bool)), (truth * torch.nan, ~valid)]
    scores = summarise(torch.stack([batch_sums(guess, truth, mask) for guess, mask in batches]))
    assert (scores["rmse_m"], scores["pooled_rmse_m"]) == pytest.approx((3.5, np.sqrt((4 + 2 * 36) / 6)))


@given(st.integers(0, 1000), st.integers(12, 40), st.integers(0, 7))
def test_labels_equal_scipys_and_turn_with_the_patch(seed, side_px, symmetry):
    heights = np.random.default_rng(seed).normal(0, 9, (side_px, side_px)).astype(np.float32)
    patch = Patch("p", np.zeros(heights.shape, np.uint8), heights, heights > 0)
    level = heights - heights.mean()
    slope = np.degrees(np.arctan(np.hypot(ndimage.sobel(level, 0), ndimage.sobel(level, 1)) / 48))
    expected = [level, slope, np.abs(level - ndimage.gaussian_filter(level, 2.5))]
    moved = [turned(Patch("p", patch.image, layer, patch.valid), symmetry).elevation_m for layer in expected]
    np.testing.assert_allclose(label_maps(turned(patch, symmetry)), moved, atol=1e-3)
    assert np.array_equal(turned(patch, symmetry).valid, turned(patch, symmetry).elevation_m > 0)
    assert len({turned(patch, each).elevation_m.tobytes() for each in range(8)}) == 8


def test_tars_folders_and_packs_hold_the_same_patches(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "SHARD_PATCHES", 3)
    tars = write_data(tmp_path / "my training data", 7, 2, side_px=21)
    for tar in tars.glob("data/*.tar"):
        shutil.unpack_archive(tar, tmp_path / "extracted" / tar.stem)
    assert main(["pack", str(tars), "-o", str(tmp_path / "pack"), "--workers", "1"]) == 0
    originals = [make_patch(f"scene{seed // 4}_{seed:05d}", seed, 21) for seed in range(7)]
    for source in (tars, tmp_path / "extracted", tmp_path / "pack"):
        train, validation = open_splits(source)
        assert_same(train, originals)
        assert len(validation) == 2 and train.fingerprint == open_splits(tars)[0].fingerprint


def test_packing_resumes_and_repairs(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "SHARD_PATCHES", 2)
    tars, folder = write_data(tmp_path / "tars", 6, 2), tmp_path / "pack"
    packed.pack(tars, folder)
    cut, *whole = sorted(folder.glob("train-*.patches"))
    stamps = [path.stat().st_mtime_ns for path in whole]
    cut.write_bytes(cut.read_bytes()[:-1])
    with pytest.raises(MarsDEMError, match=f"{cut.name} is cut short"):
        list(Batches(open_splits(folder)[0], 4, 1, ProcessGroup(), workers=1))
    packed.pack(tars, folder)
    assert [path.stat().st_mtime_ns for path in whole] == stamps
    assert_same(open_splits(folder)[0], open_splits(tars)[0])


def test_loading_memory_does_not_grow_with_the_data(tmp_path):
    peaks = []
    for count in (8, 8, 80):
        packed.pack(write_data(tmp_path / "tars", count, 1, side_px=64), tmp_path / "pack")
        tracemalloc.start()
        assert (
            sum(len(batch.image) for batch in Batches(open_splits(tmp_path / "pack")[0], 4, 3, ProcessGroup())) == count
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_a_scene_on_both_sides_is_refused(tmp_path):
    write_tar(tmp_path / "train-000.tar", [make_patch("a_b_00001", 1)])
    with pytest.raises(MarsDEMError, match="no validation patches"):
        open_splits(tmp_path)
    write_tar(tmp_path / "val-000.tar", [make_patch("a_b_00002", 2)])
    for action in (open_splits, lambda source: packed.pack(source, tmp_path / "pack")):
        with pytest.raises(MarsDEMError, match="both training and validation, such as a_b:"):
            action(tmp_path)


def add_member(path, name, content=b"", kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = len(content), kind
    with tarfile.open(path, "a") as archive:
        archive.addfile(entry, io.BytesIO(content))


def cut_between_patches(path):
    with tarfile.open(path) as archive:
        end = archive.getmembers()[4].offset
    path.write_bytes(path.read_bytes()[:end])


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:3000]),
        cut_between_patches,
        lambda path: path.write_text("<html>Access denied</html>"),
        lambda path: add_member(path, "../escaped.optical.png"),
        lambda path: add_member(path, "link", kind=tarfile.SYMTYPE),
        lambda path: add_member(path, "lonely_00001.optical.png"),
        lambda path: add_member(path, "scene0_00001.elevation.tif", b"not a picture"),
    ],
)
def test_a_bad_tar_is_named(damage, tmp_path, capsys):
    damage(write_data(tmp_path / "tars", 2, 1) / "data/train-000.tar")
    assert main(["pack", str(tmp_path / "tars"), "-o", str(tmp_path / "pack"), "--workers", "1"]) == 1
    assert "train-000.tar" in capsys.readouterr().err
    assert not list(tmp_path.rglob("escaped*")) and not (tmp_path / "pack" / packed.INDEX).exists()


def test_heights_that_are_not_numbers_are_invalid_and_do_not_spread(tmp_path):
    patch = make_patch("a_00001", 1)
    patch.elevation_m[3, 4], patch.valid[3, 4] = np.nan, True
    (split,) = open_splits(write_tar(tmp_path / "val.tar", [patch]), "validation")
    assert not split[0].valid[3, 4] and np.isfinite(label_maps(split[0])).all()


def test_a_download_takes_part_then_resumes_for_the_rest(tmp_path, monkeypatch, capsys):
    names = ["data/train-000.tar", "data/train-001.tar", "data/val-000.tar"]
    files = {name: write_tar(tmp_path / name, [make_patch(f"s{n}_0", n)]).read_bytes() for n, name in enumerate(names)}
    words = ["download", "-o", str(tmp_path / "mcted")]
    with serving_hub(REPOSITORY, {**files, "README.md": b"card"}, monkeypatch, tmp_path) as hub:
        assert main([*words, "--train-tars", "1"]) == 0
        assert [len(split) for split in open_splits(tmp_path / "mcted")] == [1, 1]
        hub.faults = ["damage"] * 2
        assert main(words) == 1 and not (tmp_path / "mcted" / names[1]).exists()
        hub.transfers.clear()
        assert main(words) == 0 and hub.transfers == [names[1]]
        monkeypatch.setenv("MARSDEM_OFFLINE", "1")
        assert main(words) == 1 and "MARSDEM_OFFLINE" in capsys.readouterr().err
    assert [len(split) for split in open_splits(tmp_path / "mcted")] == [2, 1]


def test_simulated_patches_are_seeded_and_lit_as_their_names_say(tmp_path):
    words = ["simulate", "-o", str(tmp_path), "--train", "40", "--validation", "2", "--patch-px", "64"]
    assert main(words) == 0
    train, validation = open_splits(tmp_path)
    assert (len(train), len(validation), train.patch_px, is_simulated(train)) == (40, 2, 64, True)
    agreements = []
    for patch in filter(lambda patch: patch.valid.all(), train):
        azimuth = np.radians(sun_from_product_id(patch.name).azimuth_deg)
        down, east = np.gradient(patch.elevation_m)
        agreements.append(
            np.corrcoef(patch.image.ravel(), (down * np.cos(azimuth) - east * np.sin(azimuth)).ravel())[0, 1]
        )
    assert np.median(agreements) > 0.3
    first = list(validation)
    assert main(words) == 1
    assert main([*words, "--train", "1", "--overwrite"]) == 0
    assert_same(open_splits(tmp_path)[1], first)
