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
)


def evaluate(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
    baseline: BaselinePath = None,
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, from 0 to 1.")] = False,
    per_class: Annotated[
        bool, Option("--per-class", help="Print each class's figures too.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Write each class's figures to a .csv, .md or .tex file.")
    ] = None,
    backend: Annotated[str, Option(help="The evaluator: hotcoco or pycocotools.")] = "hotcoco",
    resamples: Annotated[int, Option(min=1, help="For the interval against a baseline.")] = 1000,
) -> None:
    """Print COCO AP, LRP and calibration; with a baseline, the change and its interval."""
    from lightning_ctx import formats
    from lightning_ctx.core.outputs import refuse_overwriting
    from lightning_ctx.metrics import summary
    from lightning_ctx.metrics.bootstrap import paired_bootstrap
    from lightning_ctx.report import exports, tables, wording

    if out:
        exports.check_suffix(out)
        refuse_overwriting(out, [annotations, detections, baseline, images, classes])
    truth, rows = formats.read_pair(
        annotations, detections, images=images, classes=classes, group=group
    )
    after, before, interval = summary.evaluate(truth, rows, backend), None, None
    if baseline:
        old_rows = formats.read_detections(baseline, truth, images=images, classes=classes)
        before = summary.evaluate(truth, old_rows, backend)
        interval = paired_bootstrap(truth, old_rows, rows, resamples=resamples)
    class_table = tables.class_table(truth, after, before)
    if out:
        exports.write_tables(out, [class_table])

    if as_json:
        result: dict[str, object] = dict(after.figures)
        if before and interval:
            result |= {f"baseline_{name}": value for name, value in before.figures.items()}
            ends = {"": interval.change, "_low": interval.low, "_high": interval.high}
            result |= {f"AP_change{end}": summary.or_none(value) for end, value in ends.items()}
        if per_class:
            result["per_class"] = summary.class_records(truth, after)
        print(json.dumps(result))
        return

    from lightning_ctx.report.terminal import print_figures, print_table

    if per_class:
        print_table(class_table)
        print()
    columns = {"baseline": before.figures} if before else {}
    title = f"{detections.name}: {len(rows):,} detections on {len(truth.images):,} images"
    print_figures(columns | {"detections": after.figures}, title)
    if interval:
        print(wording.conclusion(interval))
