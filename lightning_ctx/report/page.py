"""The report: one HTML page that needs no other file and no network."""

from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.metrics.bootstrap import count_groups
from lightning_ctx.metrics.error_types import KINDS
from lightning_ctx.metrics.summary import AP_FIGURES, AR_FIGURES, LRP_FIGURES
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD
from lightning_ctx.report import plots
from lightning_ctx.report.analysis import Analysis, analyse
from lightning_ctx.report.cards import make_card
from lightning_ctx.report.history import EpochRows, history_line
from lightning_ctx.report.influence import NEAREST, SUREST, Rescore
from lightning_ctx.report.pictures import load_thumbnails, to_jpeg
from lightning_ctx.report.plots import BLUE, GREY, Chart, Key
from lightning_ctx.report.rendering import render
from lightning_ctx.report.tables import Cell, FigureTable, Points
from lightning_ctx.report.wording import difference

FIGURE_TABLES = {
    "Average precision": (*AP_FIGURES, "VOC_mAP"),
    "Average recall": AR_FIGURES,
    "LRP and calibration error: lower is better": (*LRP_FIGURES, "LaECE"),
}


def write_report(
    path: Path,
    annotations: Annotations,
    detections: Detections,
    baseline: Detections | None = None,
    *,
    title: str,
    simulated: bool = False,
    upper_bound: bool = False,
    image_dir: Path | None = None,
    history: EpochRows | None = None,
    rescore: Rescore | None = None,
    resamples: int = 1000,
    threshold: float = USUAL_THRESHOLD,
) -> Analysis:
    """Write all that applies. `rescore` is the model that turned `baseline` into `detections`."""
    analysis = analyse(
        annotations,
        detections,
        baseline,
        image_dir=image_dir,
        rescore=rescore,
        resamples=resamples,
        threshold=threshold,
    )
    sides = analysis.sides
    cases = {name: gallery.cases for name, gallery in analysis.galleries.items()}
    shown = {case.image for gallery in cases.values() for case in gallery}
    thumbnails = load_thumbnails(analysis.pictures, shown)
    page = render(
        "report.html",
        title=title,
        simulated=simulated,
        upper_bound=upper_bound,
        resamples=resamples,
        analysis=analysis,
        groups=count_groups(annotations.images),
        objects=annotations.objects_per_class(),
        figure_tables=[_figure_table(analysis, *table) for table in FIGURE_TABLES.items()],
        labels=_class_order(analysis),
        reach=_reach(analysis),
        kinds=[Key(*kind) for kind in zip(KINDS, plots.KIND_COLOURS, strict=True)],
        precision_charts=[
            plots.precision_chart(n, side.errors.curves) for n, side in sides.items()
        ],
        calibration_charts=plots.calibration_charts(
            {name: side.evaluation.reliability for name, side in sides.items()}
        ),
        training_charts=_training_charts(history or []),
        cards={name: [make_card(analysis, case) for case in cases[name]] for name in cases},
        thumbnails={image: to_jpeg(picture) for image, picture in thumbnails.items()},
        neighbours_tried=SUREST + NEAREST,
    )
    write_atomic(Path(path), page)
    return analysis


def _figure_table(analysis: Analysis, title: str, names: tuple[str, ...]) -> FigureTable:
    figures = {name: side.evaluation.figures for name, side in analysis.sides.items()}
    rows: list[list[Cell]] = [
        [side, *(Points(values[name]) for name in names)] for side, values in figures.items()
    ]
    if analysis.before:
        changes = {
            name: difference(figures["before"][name], figures["after"][name]) for name in names
        }
        rows.append(["change", *(Points(changes[name], change_in=name) for name in names)])
    return FigureTable(title, ["", *names], rows)


def _class_order(analysis: Analysis) -> list[int]:
    """The classes that have objects, by their gain in AP, or without a baseline by their AP."""
    key = analysis.after.evaluation.per_class["AP"]
    if analysis.before:
        key = key - analysis.before.evaluation.per_class["AP"]
    order = np.argsort(-key, kind="stable")
    return order[~np.isnan(key[order])].tolist()


def _reach(analysis: Analysis) -> float:
    """Half the width of the scale of the classes' intervals. The widest few run off it."""
    intervals = analysis.intervals.per_class["AP"] if analysis.intervals else []
    extents = np.abs([[each.change, each.low, each.high] for each in intervals])
    return max(0.005, float(np.quantile(np.append(extents[~np.isnan(extents)], 0.0), 0.97)))


def _training_charts(history: EpochRows) -> list[Chart]:
    series = {"Loss": {"train/loss": Key("training", GREY), "val/loss": Key("validation", BLUE)}}
    for figure in ("AP", "moLRP"):
        series[f"Validation {figure}"] = {
            f"val_detector/{figure}": Key("detector", GREY, dashed=True),
            f"val/{figure}": Key("rescored", BLUE),
        }
    charts = {
        title: [line for column in keys for line in history_line([history], column, keys[column])]
        for title, keys in series.items()
    }
    return [plots.epoch_chart(title, lines) for title, lines in charts.items() if lines]
