"""A comparison as one HTML page: its tables, and the variants' training curves overlaid."""

from itertools import cycle
from pathlib import Path

from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.run_files import BASELINE
from lightning_ctx.report.comparison import Comparison
from lightning_ctx.report.details import CLASS_FIGURES
from lightning_ctx.report.history import history_line
from lightning_ctx.report.plots import GREY, SERIES_COLOURS, Chart, Key, Line, epoch_chart
from lightning_ctx.report.rendering import render

CURVES = {
    "val/AP": "Validation AP",
    "val/moLRP": "Validation moLRP",
    "train/loss": "Training loss",
    "val/loss": "Validation loss",
}


def write_comparison(path: Path, comparisons: list[Comparison], class_figures: list[str]) -> None:
    """The page holds every table of classes, and shows those of `class_figures` open."""
    page = render(
        "comparison.html",
        title="Comparison of runs",
        sections=[(comparison, _charts(comparison)) for comparison in comparisons],
        class_figures=CLASS_FIGURES,
        open_figures=class_figures,
        folder=path.parent,
    )
    write_atomic(path, page)


def _charts(comparison: Comparison) -> list[Chart]:
    charts = []
    for column, title in CURVES.items():
        lines: list[Line] = []
        detectors: list[Line] = []
        for variant, colour in zip(comparison.variants, cycle(SERIES_COLOURS)):
            histories = [run.history for run in variant.runs]
            tested = [run.metrics.chosen_epoch for run in variant.runs]
            lines += history_line(histories, column, Key(variant.name, colour), tested)
            if column.startswith("val/"):
                own = column.replace("val/", f"val{BASELINE.suffix}/")
                detectors += history_line(histories, own, Key(BASELINE.title, GREY, dashed=True))
        if lines:
            charts.append(epoch_chart(title, [*detectors, *lines]))
    return charts
