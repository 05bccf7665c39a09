import json
from pathlib import Path
from typing import Annotated

from typer import Option

from lightning_ctx.cli.options import (
    AnnotationsPath,
    BaselinePath,
    ClassesPath,
    DetectionsPath,
    Group,
    ImagesPath,
    LabelledFrames,
)

MaxDetections = Annotated[
    int, Option(min=1, help="How many of each class on an image count for AP. COCO counts 100.")
]
Resamples = Annotated[
    int, Option(min=1, help="For the intervals against a baseline. Under 100 give none.")
]
THRESHOLD_HELP = "The score from which detections count for precision, recall, F1 and false alarms."


def evaluate(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
    baseline: BaselinePath = None,
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    video: LabelledFrames = False,
    threshold: Annotated[float | None, Option(help=THRESHOLD_HELP)] = None,
    max_detections: MaxDetections = 100,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, from 0 to 1.")] = False,
    per_class: Annotated[
        bool, Option("--per-class", help="Print each class's figures too.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Write each class's figures to a .csv, .md or .tex file.")
    ] = None,
    backend: Annotated[str, Option(help="The evaluator: hotcoco or pycocotools.")] = "hotcoco",
    resamples: Resamples = 1000,
) -> None:
    """Print COCO AP, LRP and calibration; with a baseline, the change and its interval."""
    from lightning_ctx import formats
    from lightning_ctx.core.errors import say
    from lightning_ctx.metrics import summary
    from lightning_ctx.metrics.changes import measure_changes
    from lightning_ctx.report import exports, wording
    from lightning_ctx.report.scorecard import Scorecard

    if out:
        check_out(out, exports.SUFFIXES, images, [annotations, detections, baseline, classes])
    truth, rows = formats.read_pair(
        annotations, detections, images=images, classes=classes, group=group, video=video
    )
    after = summary.evaluate(truth, rows, backend, threshold, max_detections)
    before, changes = None, None
    if baseline:
        old_rows = formats.read_detections(baseline, truth, images=images, classes=classes)
        before = summary.evaluate(truth, old_rows, backend, threshold, max_detections)
        changes = measure_changes(truth, old_rows, rows, threshold, resamples, max_detections)
    card = Scorecard(truth, after, before, changes, threshold)
    if out:
        exports.write_tables(out, card.class_tables(), [card.class_sheet()])

    cap = wording.describe_cap(card.sides, max_detections)
    if as_json:
        print(json.dumps(card.as_json(per_class)))
        if cap:
            say(cap)
        return

    from lightning_ctx.report.terminal import print_figures, print_table

    for table in card.class_tables() if per_class else []:
        print_table(table)
        print()
    title = f"{detections.name}: {len(rows):,} detections on {len(truth.images):,} images"
    if threshold is not None:
        title += f", threshold {threshold}"
    columns = {name: side.figures for name, side in card.sides.items()}
    print_figures(columns, title, changes.intervals.figures if changes else None)
    for line in filter(None, [cap, *(wording.conclusions(changes) if changes else [])]):
        print(line)


def check_out(
    out: Path, suffixes: tuple[str, ...], images: Path | None, inputs: list[Path | None]
) -> None:
    """Refuse, before any work, an output that is an input or one of its pictures, or unwritable."""
    from lightning_ctx import formats
    from lightning_ctx.core.outputs import check_writable, refuse_overwriting
    from lightning_ctx.report.exports import check_suffix

    if out.exists():
        refuse_overwriting(out, [*inputs, images, *formats.picture_files(images)])
    check_suffix(out, suffixes)
    check_writable(out)
