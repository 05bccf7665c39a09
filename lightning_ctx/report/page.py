"""The report: one HTML page that needs no other file and no network."""

from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.run_files import BASELINE, RESCORED
from lightning_ctx.metrics.bootstrap import count_groups
from lightning_ctx.metrics.error_types import KINDS
from lightning_ctx.metrics.flicker import measure_flicker
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS
from lightning_ctx.metrics.summary import AP_FIGURES, AR_FIGURES, LRP_FIGURES
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, THRESHOLD_FIGURES, USUAL_THRESHOLD
from lightning_ctx.report import plots, wording
from lightning_ctx.report.analysis import Analysis, analyse
from lightning_ctx.report.cards import make_card
from lightning_ctx.report.history import EpochRows, history_line
from lightning_ctx.report.influence import NEAREST, SUREST, Rescore
from lightning_ctx.report.pictures import load_thumbnails, to_jpeg
from lightning_ctx.report.plots import BLUE, GREY, Chart, Key, Line
from lightning_ctx.report.rendering import render
from lightning_ctx.report.tables import Cell, Columns, FigureTable, Number, listed_classes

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
    note: str = "",
    simulated: bool = False,
    upper_bound: bool = False,
    image_dir: Path | None = None,
    history: EpochRows | None = None,
    tested_epoch: int | None = None,
    rescore: Rescore | None = None,
    resamples: int = 1000,
    threshold: float = USUAL_THRESHOLD,
    max_detections: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Analysis:
    """Write all that applies. `rescore` is the model that turned `baseline` into `detections`.

    `note` stands under the verdict. `max_detections` of None takes AP over all rows.
    """
    analysis = analyse(
        annotations,
        detections,
        baseline,
        image_dir=image_dir,
        rescore=rescore,
        resamples=resamples,
        threshold=threshold,
        limit=max_detections,
    )
    sides, evaluations = analysis.sides, analysis.evaluations
    cases = {name: gallery.cases for name, gallery in analysis.galleries.items()}
    shown = {case.image for gallery in cases.values() for case in gallery}
    thumbnails = load_thumbnails(analysis.pictures, shown)
    page = render(
        "report.html",
        title=title,
        simulated=simulated,
        upper_bound=upper_bound,
        note=note,
        tested_epoch=tested_epoch,
        analysis=analysis,
        groups=count_groups(annotations.images),
        objects=annotations.objects_per_class(),
        figure_tables=[_figure_table(analysis, *table) for table in FIGURE_TABLES.items()],
        threshold_table=_figure_table(analysis, "", THRESHOLD_FIGURES),
        flicker_table=_flicker_table(analysis),
        threshold_figures=THRESHOLD_FIGURES,
        tiles=_tiles(analysis),
        at_equal_recall=AT_EQUAL_RECALL,
        cap=wording.describe_cap(evaluations, max_detections),
        labels=_class_order(analysis),
        reach=_reach(analysis),
        kinds=[Key(kind, plots.KIND_COLOURS[kind]) for kind in KINDS],
        colours=plots.KIND_COLOURS,
        precision_charts=[
            plots.precision_chart(n, side.errors.curves) for n, side in sides.items()
        ],
        calibration_charts=plots.calibration_charts(
            {name: evaluation.reliability for name, evaluation in evaluations.items()}
        ),
        training_charts=_training_charts(history or [], tested_epoch),
        cards={name: [make_card(analysis, case) for case in cases[name]] for name in cases},
        thumbnails={image: to_jpeg(picture) for image, picture in thumbnails.items()},
        neighbours_tried=SUREST + NEAREST,
    )
    write_atomic(Path(path), page)
    return analysis


def _tiles(analysis: Analysis) -> dict[str, str]:
    """The headline figures, with what each is measured at."""
    at_threshold = f"threshold {analysis.threshold}"
    tiles = {"AP": "IoU 0.5 to 0.95", "AP50": "IoU 0.5", "AP75": "IoU 0.75", "F1": at_threshold}
    equal_recall = analysis.changes.equal_recall if analysis.changes else None
    if equal_recall is None:
        return tiles | {"false_alarms": at_threshold}
    # Fewer false alarms are no gain if they cost recall.
    if np.isnan(equal_recall.after) or not equal_recall.recall:
        return tiles | {"recall": at_threshold}
    return tiles | {AT_EQUAL_RECALL: "at equal recall"}


def _figure_table(analysis: Analysis, title: str, figures: tuple[str, ...]) -> FigureTable:
    columns: Columns = {"": [*analysis.sides, "change"] if analysis.before else [*analysis.sides]}
    for figure in figures:
        values = [side.evaluation.figures[figure] for side in analysis.sides.values()]
        cells: list[Cell] = [Number(value, figure) for value in values]
        if analysis.intervals:
            change, interval = wording.difference(*values), analysis.intervals.figures.get(figure)
            cells.append(Number(change, figure, is_change=True, interval=interval))
        columns[wording.title(figure)] = cells
    return FigureTable.of(title, columns)


def _flicker_table(analysis: Analysis) -> FigureTable | None:
    rows: list[list[Cell]] = []
    for name, side in analysis.sides.items():
        flicker = measure_flicker(analysis.annotations, side.detections, analysis.threshold)
        if flicker is None:
            return None
        missed = flicker.steps - flicker.steady - flicker.changes
        counts = (f"{count:,}" for count in (flicker.changes, flicker.steady, missed))
        rows.append([name, Number(flicker.rate, "flicker"), *counts])
    return FigureTable("", ["", "flicker", "in one", "in both", "in neither"], rows)


def _class_order(analysis: Analysis) -> list[int]:
    """By their gain in AP, or without a baseline by their AP. Classes without objects go last."""
    key = analysis.after.evaluation.per_class["AP"]
    if analysis.before:
        key = key - analysis.before.evaluation.per_class["AP"]
    labels = listed_classes(analysis.annotations, *analysis.evaluations.values())
    return labels[np.argsort(-key[labels], kind="stable")].tolist()


def _reach(analysis: Analysis) -> float:
    """Half the width of the scale of the classes' intervals. The widest few run off it."""
    intervals = analysis.intervals.per_class["AP"] if analysis.intervals else []
    extents = np.abs([[each.change, each.low, each.high] for each in intervals])
    return max(0.005, float(np.quantile(np.append(extents[~np.isnan(extents)], 0.0), 0.97)))


def _training_charts(history: EpochRows, tested_epoch: int | None) -> list[Chart]:
    series = {"Loss": {"train/loss": Key("training", GREY), "val/loss": Key("validation", BLUE)}}
    for figure in ("AP", "moLRP"):
        series[f"Validation {figure}"] = {
            f"val{BASELINE.suffix}/{figure}": Key(BASELINE.title, GREY, dashed=True),
            f"val/{figure}": Key(RESCORED.title, BLUE),
        }
    charts = []
    for title, keys in series.items():
        lines: list[Line] = []
        for column, key in keys.items():
            lines += history_line([history], column, key, [] if key.dashed else [tested_epoch])
        if lines:
            charts.append(plots.epoch_chart(title, lines))
    return charts
