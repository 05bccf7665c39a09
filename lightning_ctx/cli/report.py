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
from lightning_ctx.core.errors import InputError


def report(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
    out: Annotated[Path, Option(help="The HTML page to write.")],
    baseline: BaselinePath = None,
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    model: Annotated[
        Path | None,
        Option(help="The model that rescored the baseline, to show which neighbours mattered."),
    ] = None,
    resamples: Annotated[int, Option(min=1, help="For the intervals against a baseline.")] = 1000,
) -> None:
    """Write one HTML page on what changed, and whether it is more than noise."""
    from lightning_ctx import formats
    from lightning_ctx.core.outputs import refuse_overwriting
    from lightning_ctx.report import exports, wording, write_report

    refuse_overwriting(out, [annotations, detections, baseline, images, classes, model])
    exports.check_suffix(out, (".html", ".htm"))
    if images and not images.exists():
        raise InputError(f"{images}: no such file or folder")
    rescorer = None
    if model:
        if not baseline:
            raise InputError("--model needs --baseline, the detections that it was given")
        from lightning_ctx.rescoring.rescorer import Rescorer

        rescorer = Rescorer.load(model)
    known = rescorer.classes if rescorer else None
    truth, after = formats.read_pair(
        annotations, detections, images=images, classes=classes, group=group, model_classes=known
    )
    before = None
    if baseline:
        before = formats.read_detections(
            baseline, truth, images=images, classes=classes, model_classes=known
        )
    analysis = write_report(
        out,
        truth,
        after,
        before,
        title=detections.name + (f" against {baseline.name}" if baseline else ""),
        image_dir=images,
        rescore=rescorer.rescore if rescorer else None,
        resamples=resamples,
    )
    if analysis.interval:
        print(wording.conclusion(analysis.interval))
    print(f"wrote {out}")
