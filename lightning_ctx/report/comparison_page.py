"""A comparison as one HTML page: its tables, and the variants' training curves overlaid."""

from itertools import cycle
from pathlib import Path

from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.report.comparison import Comparison
from lightning_ctx.report.history import history_line
from lightning_ctx.report.plots import GREY, SERIES_COLOURS, Chart, Key, Line, epoch_chart
from lightning_ctx.report.rendering import render

CURVES = {
    "val/AP": "Validation AP",
    "val/moLRP": "Validation moLRP",
    "train/loss": "Training loss",
    "val/loss": "Validation loss",
}


def write_comparison(path: Path, comparisons: list[Comparison]) -> None:
    sections = [(comparison, _charts(comparison)) for comparison in comparisons]
    write_atomic(path, render("comparison.html", title="Comparison of runs", sections=sections))


def _charts(comparison: Comparison) -> list[Chart]:
    charts = []
    for column, title in CURVES.items():
        lines: list[Line] = []
        detectors: list[Line] = []
        for variant, colour in zip(comparison.variants, cycle(SERIES_COLOURS)):
            histories = [run.history for run in variant.runs]
            lines += history_line(histories, column, Key(variant.name, colour))
            if column.startswith("val/"):
                own = column.replace("val/", "val_detector/")
                detectors += history_line(histories, own, Key("detector", GREY, dashed=True))
        if lines:
            charts.append(epoch_chart(title, [*detectors, *lines]))
    return charts
