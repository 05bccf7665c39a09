"""A probe as one figure: an example pair, and every case's score."""

import io

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lightning_ctx.probes.cases import Probe
from lightning_ctx.probes.scoring import DETECTOR_SCORE, Outcome
from lightning_ctx.report.plots import GREY, SERIES_COLOURS, STYLE
from lightning_ctx.synthetic.drawing import picture
from lightning_ctx.synthetic.scenes import SIZE


@matplotlib.rc_context(STYLE)
def plot_png(probe: Probe, outcome: Outcome) -> bytes:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    *examples, scatter, histogram = figure.subplots(1, 4, width_ratios=(1, 1, 1.6, 0.45))
    figure.suptitle(f"{probe.question}  AUC {outcome.auc:.3f} on simulated detections")
    sides = {"right": outcome.right, "wrong": outcome.wrong}
    for side, (name, scores) in enumerate(sides.items()):
        cases, colour, axes = [p[side] for p in outcome.pairs], SERIES_COLOURS[side], examples[side]
        label, x, y, width, height = cases[0].subject
        drawing = picture([*cases[0].others, cases[0].subject])
        axes.imshow(np.asarray(drawing), extent=(0, SIZE, SIZE, 0))
        axes.add_patch(Rectangle((x, y), width, height, fill=False, color=colour, linewidth=2))
        axes.set_title(f"{name}: this {label} scores {scores[0]:.2f}", color=colour)
        axes.set_axis_off()
        scatter.scatter([c.quantity for c in cases], scores, 7, colour, alpha=0.4, linewidths=0)
        histogram.hist(scores, 25, range=(0, 1), orientation="horizontal", color=colour, alpha=0.6)
    scatter.axhline(DETECTOR_SCORE, color=GREY, linestyle="--", linewidth=1)
    scatter.set(xlabel=probe.quantity, ylabel="new score (dashed: the detector's)", ylim=(0, 1))
    histogram.set(xlabel="cases", ylim=(0, 1), yticks=[])
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()
