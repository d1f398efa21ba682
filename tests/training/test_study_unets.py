"""Training the study's U-Nets, and scoring any model."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
import torch
from filelock import FileLock
from study_patches import write_data
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marsdem.errors import MarsDEMError
from marsdem.export.checkpoint import load_checkpoint
from marsdem.export.onnx_file import export_checkpoint
from marsdem.networks import UNet
from marsdem_training.cli import main
from marsdem_training.data import open_splits
from marsdem_training.data.packed import pack
from marsdem_training.evaluation import evaluate, flat_ground
from marsdem_training.recipes import RECIPES, UNetRecipe
from marsdem_training.unet.learner import Learner
from marsdem_training.unet.processes import ProcessGroup
from marsdem_training.unet.training import best_scores, train_unet

TINY = UNetRecipe(blocks=2, base_channels=4, epochs=3, batch_size=4, learning_rate=1e-2, loss_weights=(2.0, 1.0, 1.0))
TINY_FLAGS = ["--blocks=2", "--base-channels=4", "--batch-size=4", "--device=cpu", "--workers=0"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each split's last batch has one patch, so that a second process gets none."""
    folder = tmp_path_factory.mktemp("ripples")
    pack(write_data(folder / "tars", 17, 17), folder)
    return folder


def train(recipe, data, folder, workers=0):
    return train_unet("tiny", recipe, *open_splits(data), folder, ProcessGroup(), workers)


def test_defaults_are_the_published_ones():
    common = {"base_channels": 32, "epochs": 50, "batch_size": 16, "patience": 10, "augment": True, "bfloat16": False}
    common |= {"learning_rate": 1e-4, "final_learning_rate": 1e-6, "weight_decay": 1e-4}
    unets = [recipe for recipe in RECIPES.values() if isinstance(recipe, UNetRecipe)]
    assert all(common.items() <= asdict(recipe).items() for recipe in unets)
    rows = [(4, (1,)), (4, (1, 1, 1)), (4, (2, 1, 1)), (3, (2, 1, 1)), (5, (2, 1, 1))]
    assert [(recipe.blocks, recipe.loss_weights) for recipe in unets] == rows
    assert asdict(RECIPES["forest"]) == {"seed": 42, "trees": (50, 100, 200), "depths": (10, 20, None), "folds": 5}


@pytest.mark.parametrize(("weights", "bfloat16"), [((1.0,), False), ((2.0, 1.0, 1.0), False), ((1.0,), True)])
def test_a_unet_learns(data, tmp_path, weights, bfloat16):
    recipe = replace(TINY, loss_weights=weights, bfloat16=bfloat16, epochs=20, learning_rate=5e-2, base_channels=8)
    history = train(recipe, data, tmp_path)
    split = open_splits(data)[0]
    scores = evaluate(str(tmp_path / "best.pt"), split, "cpu")
    assert scores["rmse_m"] < 0.3 * flat_ground(split)["rmse_m"]
    if len(weights) == 3:
        assert all(history[-1][name] < 0.6 * history[0][name] for name in ("slope_mae_deg", "roughness_mae_m"))


def test_a_run_leaves_published_checkpoints_and_logs(data, tmp_path, capsys):
    assert main(["train", "multitask-3block", str(data), "-o", str(tmp_path), "--epochs=3", *TINY_FLAGS]) == 0
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    checkpoint = torch.load(result["model"], weights_only=True)
    UNet(in_channels=1, out_channels=3, num_blocks=2, base_ch=4).load_state_dict(checkpoint["model_state"])
    assert (checkpoint["epoch"], checkpoint["metrics"]["val_rmse"]) == (result["epoch"], result["rmse_m"])
    rates = [event.value for event in EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("learning_rate")]
    assert rates == pytest.approx([1e-4, 1e-6 + 0.75 * 99e-6, 1e-6 + 0.25 * 99e-6])

    export_checkpoint(tmp_path / "best.pt", tmp_path / "best.onnx")
    validation = open_splits(data)[1]
    in_onnx, in_torch = (evaluate(str(tmp_path / name), validation, "cpu") for name in ("best.onnx", "best.pt"))
    assert in_onnx == pytest.approx(in_torch, abs=1e-3)
    assert in_torch == pytest.approx({name: result[name] for name in in_torch}, rel=1e-4)


def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    whole = train(TINY, data, tmp_path / "whole")
    step, steps = Learner.step, iter(range(7))

    def dying(learner, batch):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return step(learner, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", dying)
        train(TINY, data, tmp_path / "cut")
    assert load_checkpoint(tmp_path / "cut/last.pt")["epoch"] == 1
    (half_written := tmp_path / "cut/.1234.partial.pt").touch()
    assert train(TINY, data, tmp_path / "cut", workers=1) == whole and not half_written.exists()
    weights = [load_checkpoint(tmp_path / run / "last.pt")["model_state"] for run in ("whole", "cut")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert train(replace(TINY, seed=1), data, tmp_path / "other") != whole
    with pytest.raises(MarsDEMError, match="different learning rate"):
        train(replace(TINY, learning_rate=1.0), data, tmp_path / "whole")


def test_training_stops_when_validation_stalls(data, tmp_path):
    history = train(replace(TINY, epochs=50, patience=2, learning_rate=0.0, final_learning_rate=0.0), data, tmp_path)
    assert len(history) == best_scores(history)["epoch"] + 2 < 50
    assert load_checkpoint(tmp_path / "best.pt")["epoch"] == len(history) - 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--epochs=0"], "--epochs is 0"),
        (["--learning-rate=nan"], "--learning-rate is nan"),
        (["--loss-weights", "1", "2"], "one weight, or three"),
        (["--trees", "5"], "--trees does not apply"),
        (["--blocks=5"], "too small for 5 blocks"),
        (["--learning-rate=1e30"], "not numbers"),
    ],
)
def test_mistakes_get_one_sentence(data, tmp_path, capsys, flags, message):
    assert main(["train", "elevation-4block", str(data), "-o", str(tmp_path), *TINY_FLAGS, *flags]) == 1
    assert message in capsys.readouterr().err


def test_a_folder_serves_one_run_at_a_time(data, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(MarsDEMError, match="Another run"):
        train(TINY, data, tmp_path)


def test_two_processes_match_one(data, tmp_path):
    words = ["train", "multitask-4block", str(data), "--epochs=2", "--learning-rate=1e-3", *TINY_FLAGS, "-o"]
    assert main([*words, str(tmp_path / "one")]) == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address, "-m", "marsdem_training"]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    subprocess.run([*torchrun, *words, str(tmp_path / "two")], check=True, timeout=300, env=loopback)
    one, two = (load_checkpoint(tmp_path / run / "last.pt") for run in ("one", "two"))
    assert two["history"] == [pytest.approx(row, rel=1e-4, abs=1e-3) for row in one["history"]]
    running_variance = "bottleneck.block.1.running_var"
    torch.testing.assert_close(
        two["model_state"][running_variance], one["model_state"][running_variance], rtol=1e-3, atol=0
    )


def test_the_bundled_model_is_scored_through_predict(tmp_path, capsys):
    assert main(["simulate", "-o", str(tmp_path), "--train=0", "--validation=2", "--patch-px=128"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "marsdem", str(tmp_path), "--device=cpu", "--workers=0"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["patches"], result["simulated"]) == (2, True)
    assert 0 < result["scores"]["rmse_m"] != result["flat_ground"]["rmse_m"]
    assert result["scores"]["signed_delta1"] > result["flat_ground"]["signed_delta1"] == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA build of PyTorch and a GPU")
def test_the_fast_settings_learn_on_a_gpu(data, tmp_path):
    recipe = replace(TINY, bfloat16=True, compile=True, epochs=20, learning_rate=5e-2, base_channels=8)
    history = train_unet("tiny", recipe, *open_splits(data), tmp_path, ProcessGroup(torch.device("cuda", 0)))
    assert best_scores(history)["rmse_m"] < 0.5 * flat_ground(open_splits(data)[1])["rmse_m"]
