"""Draw docs/rescoring.png from the default experiment's model: python -m benchmarks.readme_picture

The scene is the clearest of 3,000 new synthetic ones. The AP in the caption is over all of them.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from benchmarks.measuring import cli, print_markdown
from lightning_ctx import Rescorer
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.error_types import BACKGROUND, CORRECT, analyse_errors
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.drawing import picture
from lightning_ctx.synthetic.scenes import SHAPES, SIZE, annotate, draw_scene

OUT = Path(__file__).parents[1] / "docs" / "rescoring.png"
SCENES, SEED = 3000, 7  # not the seed that the model was trained on
SHOWN = 0.4  # a box is drawn if it has this score on either side
RIGHT, WRONG, INK, SOFT = "#0a7a53", "#c92f1e", "#1b2230", "#5b6575"


def clearest(before, after, kind):
    """The rows of a plain scene where a ground object in the sky sinks and a true box rises."""
    grounded = np.array([shape[0] != "sky" for shape in SHAPES.values()])[before.label]
    in_sky = before.boxes[:, 1] + before.boxes[:, 3] < SIZE / 3
    rise, shown = after.scores - before.scores, np.maximum(before.scores, after.scores) >= SHOWN

    def clarity(rows):
        right = kind[rows] == CORRECT
        astray = (kind[rows] == BACKGROUND) & grounded[rows] & in_sky[rows]
        if not (5 <= len(rows) <= 7 and astray.any() and right.any()):
            return -np.inf
        margin = after.scores[rows[right]].min() - after.scores[rows[~right]].max()
        return margin + rise[rows[right]].max() - rise[rows[astray]].min()

    return max((np.flatnonzero(shown & (before.image == n)) for n in range(SCENES)), key=clarity)


def draw_panel(axes, title, scene, rows, right):
    axes.imshow(picture(scene, zoom=8), extent=(0, SIZE, SIZE, 0))
    axes.set_title(title, fontsize=14, fontweight="bold", color=INK, loc="left")
    axes.axis("off")
    for (x, y, *size), label, score, good in zip(
        rows.boxes, rows.label, rows.scores, right, strict=True
    ):
        colour, strong = RIGHT if good else WRONG, score >= SHOWN
        line = {"linewidth": 3} if strong else {"linewidth": 1, "linestyle": "--"}
        axes.add_patch(Rectangle((x, y), *size, fill=False, edgecolor=colour, **line))
        name = rows.classes.names[label]
        below = name == "person" or y < 8  # a person's label would cover its car's
        axes.text(
            np.clip(x + size[0] / 2, 17, SIZE - 17),
            y + size[1] + 1.5 if below else y - 1.5,
            f"{name} {score:.2f}",
            color="white" if strong else colour,
            bbox={"facecolor": colour if strong else "white", "edgecolor": "none", "pad": 1.5},
            **{"ha": "center", "va": "top" if below else "bottom", "size": 10.5, "weight": "bold"},
        )


def draw(rescorer):
    random = np.random.default_rng(SEED)
    scenes = [draw_scene(random) for _ in range(SCENES)]
    truth = annotate(scenes)
    before = SimulatedDetector(seed=SEED).detect(truth)
    after, kind = rescorer.rescore(before), analyse_errors(truth, before).kind
    rows = clearest(before, after, kind)
    old, new = (f"{100 * average_precision(truth, side):.1f}" for side in (before, after))

    figure = Figure(figsize=(10, 5.5))
    for left, title, side in (
        (0.01, "The detector scores each box alone", before),
        (0.53, "Rescored in context, without the pixels", after),
    ):
        axes = figure.add_axes((left, 0.095, 0.46, 0.836))
        scene = scenes[before.image[rows[0]]]
        draw_panel(axes, title, scene, side.take(rows), kind[rows] == CORRECT)
    figure.text(0.5, 0.51, "→", size=30, color=INK, ha="center", va="center")
    caption = (
        f"Green boxes are right and red ones wrong; dashed ones score under {SHOWN}. "
        "Boxes weak on both sides are hidden.\n"
        f"The clearest of {SCENES:,} synthetic scenes, with a simulated detector. "
        f"Over all of them, AP goes from {old} to {new}."
    )
    figure.text(0.01, 0.015, caption, size=10, color=SOFT, linespacing=1.5, va="bottom")
    OUT.parent.mkdir(exist_ok=True)
    figure.savefig(OUT, dpi=130)
    print_markdown(f"Wrote {OUT.name}", ["", "AP"], [["detector", old], ["rescored", new]])


def main(model=None):
    with tempfile.TemporaryDirectory() as folder:
        if model is None:
            cli("run", "experiment=relation", "logger=none", f"out={folder}")
        draw(Rescorer.load(model or Path(folder) / "model"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a finished default run's model, to spare the training")
    main(**vars(parser.parse_args()))
