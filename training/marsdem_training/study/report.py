"""The model card's table beside this run's, with its plots."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from marsdem.files import publishing
from marsdem.models.store.published import CREDIT, PUBLISHED
from marsdem.page import Page, number
from marsdem_training.data import Split
from marsdem_training.data.simulated import is_simulated
from marsdem_training.study.figures import ablation_curves, patch_panel, training_curves
from marsdem_training.unet.training import BEST, History, best_scores

MCTED_PATCHES = (65_090, 15_808)
#: RMSE (m), MAE (m) and Delta-1. The study reports a 2:1:1 run of 4 blocks, but publishes no checkpoint for it.
PUBLISHED_UNETS = {
    **{name: (model.rmse_m, model.mae_m, model.delta1) for name, model in PUBLISHED.items()},
    "multitask-4block-211": (74.50, 52.92, 0.421),
}
#: Each target's title, unit, and published MAE and RMSE.
PUBLISHED_FOREST = {
    "relief": ("Relief: standard deviation of height (m)", "m", 41.29, 58.39),
    "mean_height": ("Mean height of valid pixels (m)", "m", 0.54, 1.19),
    "slope_direction": ("Slope direction (degrees)", "deg", 43.6, 51.1),
}
ABLATION = {blocks: f"multitask-{blocks}block" for blocks in (3, 4, 5)}
COLUMNS = {
    "rmse_m": ("RMSE (m)", 2),
    "mae_m": ("MAE (m)", 2),
    "delta1": ("Delta-1", 3),
    "pooled_rmse_m": ("Pooled RMSE (m)", 2),
    "signed_delta1": ("Signed Delta-1", 3),
}


@dataclass(frozen=True)
class Results:
    """Everything that was measured, on the validation split."""

    changed_settings: Mapping[str, Any]
    histories: Mapping[str, History]
    forest: Mapping[str, Any]
    flat_ground: Mapping[str, float]


def write_report(results: Results, train: Split, validation: Split, folder: Path) -> Path:
    """Write ``report.html``, and its numbers as ``results.json``."""
    best = {name: best_scores(history) for name, history in results.histories.items()}
    flat_m = results.flat_ground["rmse_m"]
    page = Page("The MarsDEMNet study, run again")
    _describe(page, results, train, validation)
    _unet_table(page, best, results.flat_ground)
    _forest_table(page, results.forest)
    page.heading("Training")
    page.figure(training_curves(results.histories, flat_m), "Loss and validation RMSE by epoch")
    page.heading("Encoder depth")
    page.paragraph("As in the study, the 3 and 5-block runs weigh their losses 2:1:1 and the 4-block run 1:1:1.")
    ours_m = {blocks: best[name]["rmse_m"] for blocks, name in ABLATION.items()}
    published_m = {blocks: PUBLISHED[name].rmse_m for blocks, name in ABLATION.items()}
    page.figure(ablation_curves(ours_m, published_m, flat_m), "Validation RMSE by encoder depth")
    winner = min(best, key=lambda name: best[name]["rmse_m"])
    page.heading(f"Validation patches, with this run's best U-Net ({winner})")
    page.figure(patch_panel(folder / winner / BEST, validation), "Image, prediction and truth")
    page.paragraph(f"Published figures: {CREDIT}.")
    with publishing(folder / "results.json") as draft:
        draft.write_text(json.dumps({"simulated": is_simulated(train), "best": best, **asdict(results)}, indent=1))
    with publishing(folder / "report.html") as draft:
        page.write(draft)
    return folder / "report.html"


def _describe(page: Page, results: Results, train: Split, validation: Split) -> None:
    simulated = is_simulated(train) or is_simulated(validation)
    page.paragraph(
        f"Data: {len(train):,} training and {len(validation):,} validation patches of {train.patch_px} px, "
        + ("simulated." if simulated else "in MCTED's layout.")
    )
    changes = "; ".join(f"{name.replace('_', ' ')} {value}" for name, value in results.changed_settings.items())
    page.paragraph(f"Settings changed from the study's: {changes or 'none'}.")
    if simulated or (len(train), len(validation)) != MCTED_PATCHES:
        page.paragraph(
            "These are not the study's data, so this run neither confirms nor contradicts the published figures. "
            "Compare its models with one another and with flat ground."
        )


def _unet_table(page: Page, best: Mapping[str, Mapping[str, float]], flat_ground: Mapping[str, float]) -> None:
    page.heading("Elevation")
    titles, digits = zip(*COLUMNS.values())
    rows = []
    for name, scores in {"flat ground": flat_ground, **best}.items():
        published = map(number, PUBLISHED_UNETS.get(name, (None,) * 3), digits)
        ours = map(number, (scores[key] for key in COLUMNS), digits)
        rows.append([name, number(scores.get("epoch"), 0), *ours, *published])
    page.table(["Model", "Best epoch", *titles, *(f"Published {title}" for title in titles[:3])], rows)
    share = min(scores["rmse_m"] for scores in best.values()) / max(flat_ground["rmse_m"], 1e-9)
    page.paragraph(f"The best U-Net's RMSE is {share:.1%} of flat ground's, which the study does not report.")
    page.paragraph(
        "RMSE, MAE and Delta-1 are computed as published: means over batches of 16 patches sorted by name, with a "
        "Delta-1 that counts every pixel of the wrong sign as correct, so that even flat ground scores about 0.5. "
        "Pooled RMSE is over all valid pixels at once, and signed Delta-1 needs the signs to agree."
    )


def _forest_table(page: Page, forest: Mapping[str, Any]) -> None:
    page.heading("Random Forest")
    rows = []
    for name, (title, unit, *published) in PUBLISHED_FOREST.items():
        errors = [
            forest[model][f"{name}_{kind}_{unit}"] for model in ("scores", "constant") for kind in ("mae", "rmse")
        ]
        chosen = forest["chosen"][name]
        rows.append([title, f"{chosen['trees']} / {chosen['depth'] or 'none'}", *map(number, errors + published)])
    kinds = [f"{source}{kind}" for source in ("", "Constant guess ", "Published ") for kind in ("MAE", "RMSE")]
    page.table(["Target", "Trees / depth", *kinds], rows)
    page.paragraph(
        "The forest predicts three numbers a patch, not a DEM, so its errors do not compare with the U-Nets'. "
        "Direction errors are plain differences, as published. The constant guess is the training mean."
    )
