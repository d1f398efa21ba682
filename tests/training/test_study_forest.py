"""The Random Forest, from training to its layers, and the report of the whole study."""

import json

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from osgeo import gdal
from PIL import Image
from sklearn.ensemble import RandomForestRegressor
from study_patches import make_patch, write_data, write_tar

import marsdem
from marsdem.errors import MarsDEMError
from marsdem.export.onnx_file import IR_VERSION
from marsdem_training.cli import main
from marsdem_training.data import open_splits
from marsdem_training.evaluation import evaluate
from marsdem_training.forest.graph import forest_graph
from marsdem_training.forest.samples import measure_split
from marsdem_training.forest.training import train_forest
from marsdem_training.recipes import RECIPES, ForestRecipe

RECIPE = ForestRecipe(trees=(10,), depths=(1, None), folds=2)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    splits = open_splits(write_data(folder, 48, 8))
    return folder, splits, train_forest(RECIPE, *splits, folder)


def test_the_forest_learns_and_its_file_scores_the_same(trained):
    folder, splits, result = trained
    for name in ("relief_mae_m", "slope_direction_mae_deg"):
        assert result["scores"][name] < 0.4 * result["constant"][name]
    assert result["chosen"]["relief"] == {"trees": 10, "depth": None}
    assert evaluate(str(folder / "forest.onnx"), splits[1], "cpu") == pytest.approx(result["scores"], abs=1e-4)
    with pytest.raises(MarsDEMError, match="different seed"):
        train_forest(ForestRecipe(1, RECIPE.trees, RECIPE.depths, RECIPE.folds), *splits, folder)


def test_predict_gives_each_patch_the_forests_values(trained, tmp_path):
    folder, (_, validation), _ = trained
    mosaic = np.block([[validation[3 * row + column].image for column in range(3)] for row in range(2)])
    Image.fromarray(mosaic).save(tmp_path / "mosaic.png")
    layers = marsdem.predict(tmp_path / "mosaic.png", tmp_path, model=folder / "forest.onnx", pixel_size=6).layers
    session = onnxruntime.InferenceSession(folder / "forest.onnx", providers=["CPUExecutionProvider"])
    for name in ("relief", "slope_direction"):
        (expected,) = session.run([name], {"features": measure_split(validation).features[:6]})
        np.testing.assert_allclose(
            gdal.Open(str(layers[f"patch_{name}"])).ReadAsArray(), expected.reshape(2, 3), rtol=1e-5
        )


def test_mostly_invalid_patches_are_skipped_by_any_number_of_workers(tmp_path):
    patches = [make_patch(f"a_{number}", number) for number in range(3)]
    patches[1].valid[8:] = False
    (split,) = open_splits(write_tar(tmp_path / "val.tar", patches), "validation")
    alone = measure_split(split)
    assert alone.features.shape == (2, 63)
    np.testing.assert_array_equal(measure_split(split, workers=2).features, alone.features)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 60), st.sampled_from([1, 4, None]))
def test_the_graph_equals_scikit_learn_even_on_thresholds(seed, rows, depth):
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 63)).astype(np.float32)
    forest = RandomForestRegressor(3, max_depth=depth, random_state=seed).fit(features, random.normal(size=rows))
    tree = forest.estimators_[0].tree_
    probes = np.vstack([features, np.repeat(tree.threshold[:, None], 63, 1)]).astype(np.float32)
    graph = forest_graph({"relief": forest})
    graph.ir_version = IR_VERSION
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, {"features": probes})[0][:, 0], forest.predict(probes), atol=1e-6)


def test_reproduce_runs_every_row_and_keeps_its_figures_apart(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("marsdem_training.commands.reproduce.SIMULATED_PATCHES", {"train": 6, "validation": 2})
    assert main(["reproduce", "-o", str(tmp_path)]) == 1 and "needs data" in capsys.readouterr().err
    tiny = ["--epochs=1", "--base-channels=2", "--trees=2", "--depths=none", "--workers=0", "--device=cpu"]
    assert main(["reproduce", "--preset=small", "-o", str(tmp_path), *tiny]) == 0
    results, page = json.loads((tmp_path / "results.json").read_text()), (tmp_path / "report.html").read_text()
    assert results["simulated"] and {*results["best"], "forest"} == RECIPES.keys()
    for text in ("59.88", "41.29", f"{results['flat_ground']['rmse_m']:,.2f}", "neither confirms nor contradicts"):
        assert text in page
    assert page.count("data:image/png") == 3
