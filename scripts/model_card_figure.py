"""Draw the model card's failure cases again: ``python scripts/model_card_figure.py``."""

from __future__ import annotations

import tempfile
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

import marsdem
from benchmarks.real_scores import read_whole
from marsdem_training.simulator import camera, landforms
from marsdem_training.simulator.canvas import Canvas, blur, step
from marsdem_training.simulator.craters import add_crater, add_craters

SIZE_PX = 384
CASES = ("Dusty ground", "Dark sand", "A ridge along the sun", "Cast shadow", "The sun given backward")


def ground(case: str) -> Canvas:
    canvas = Canvas(np.random.default_rng(4), SIZE_PX)
    canvas.patchiness = 0.01
    for add in landforms.plains, landforms.texture, add_craters:
        add(canvas, 0.04)
    if case == "Dark sand":
        canvas.albedo -= 0.35 * step(2 * canvas.noise(200, 20, 2.2) - 1)
    if case == "A ridge along the sun":
        canvas.height += 5 * np.exp(-(((canvas.rows - 190) / 22) ** 2))
    else:
        add_crater(canvas, 190, 190, 70, 1.0 if case == "Cast shadow" else 0.6, 0)
    return canvas


def main() -> None:
    figure = Figure((12, 9.4), layout="constrained")
    for case, column in zip(CASES, figure.subplots(4, len(CASES)).T):
        canvas = ground(case)
        incidence = 80 if case == "Cast shadow" else 55
        radiance = camera.illuminate(canvas, 270, incidence)[0] + canvas.random.normal(0, 0.005, canvas.height.shape)
        image = np.clip(blur(radiance, 0.7) * 110, 1, 255).astype(np.uint8)
        with tempfile.TemporaryDirectory() as folder:
            cv2.imwrite(f"{folder}/image.png", image)
            sun = {"sun_azimuth": 90 if "backward" in case else 270, "incidence": incidence, "force_sun": True}
            layers = marsdem.predict(f"{folder}/image.png", folder, **sun).layers
            predicted = read_whole(layers["elevation"])
            confidence = read_whole(layers["confidence"])
        panels = {
            "Image": image,
            "True relief": canvas.height * 6,
            "Predicted relief": predicted,
            "Confidence": confidence,
        }
        for axes, (title, values) in zip(column, panels.items()):
            if "relief" in title:
                shown = axes.imshow(values - blur(values, 60), cmap="RdBu_r", vmin=-40, vmax=40)
            else:
                shown = axes.imshow(values, cmap="gray", vmin=0, vmax=1 if title == "Confidence" else 220)
            axes.set(xticks=[], yticks=[], ylabel=title if case == CASES[0] else "")
            if case == CASES[-1] and title != "Image":
                figure.colorbar(shown, ax=axes, label="m" if "relief" in title else "")
        column[0].set_title(case)
    figure.savefig(Path(__file__).parents[1] / "docs/images/failures.jpg", dpi=90)


if __name__ == "__main__":
    main()
