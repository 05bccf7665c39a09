from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lightning_ctx.cli.evaluate import THRESHOLD_HELP, MaxDetections, Resamples, check_out
from lightning_ctx.cli.options import (
    AnnotationsPath,
    BaselinePath,
    ClassesPath,
    DetectionsPath,
    Group,
    ImagesPath,
    LabelledFrames,
)
from lightning_ctx.core.errors import InputError

if TYPE_CHECKING:
    from lightning_ctx.core.detections import Detections
    from lightning_ctx.report.influence import Rescore
    from lightning_ctx.rescoring.rescorer import Rescorer


def report(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
    out: Annotated[Path, Option(help="The HTML page to write.")],
    baseline: BaselinePath = None,
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    video: LabelledFrames = False,
    model: Annotated[
        Path | None,
        Option(help="The model that rescored the baseline, to show which neighbours mattered."),
    ] = None,
    threshold: Annotated[float, Option(help=THRESHOLD_HELP)] = 0.25,
    max_detections: MaxDetections = 100,
    resamples: Resamples = 1000,
) -> None:
    """Write one HTML page on what changed, and whether it is more than noise."""
    from lightning_ctx import formats
    from lightning_ctx.formats.image_lists import size_in
    from lightning_ctx.report import wording, write_report

    check_out(out, (".html", ".htm"), images, [annotations, detections, baseline, classes, model])
    if images and not images.exists() and not size_in(images):
        raise InputError(f"{images}: no such file or folder")
    rescorer = None
    if model:
        if not baseline:
            raise InputError("--model needs --baseline, the detections that it was given")
        from lightning_ctx.rescoring.rescorer import Rescorer

        rescorer = Rescorer.load(model)
        if rescorer.card.fusion or rescorer.card.video:
            raise InputError(
                f"{model}: reads other sources or frames, so an image's own boxes do not explain "
                "its scores; leave out --model"
            )
    known = rescorer.classes if rescorer else None
    truth, after = formats.read_pair(
        annotations,
        detections,
        images=images,
        classes=classes,
        group=group,
        model_classes=known,
        video=video,
        find_frames=True,
    )
    before, rescore = None, None
    if baseline:
        before = formats.read_detections(
            baseline, truth, images=images, classes=classes, model_classes=known
        )
        if rescorer and not (rescore := _as_it_was_run(rescorer, before, after)):
            raise InputError(
                f"{model} did not make the scores of {detections} from {baseline}, so it cannot "
                "explain them. Give the model that did, or leave out --model"
            )
    analysis = write_report(
        out,
        truth,
        after,
        before,
        title=detections.name + (f" against {baseline.name}" if baseline else ""),
        image_dir=images,
        rescore=rescore,
        resamples=resamples,
        threshold=threshold,
        max_detections=max_detections,
    )
    lines = wording.conclusions(analysis.changes) if analysis.changes else []
    for line in filter(None, [*lines, wording.describe_cap(analysis.evaluations, max_detections)]):
        print(line)
    print(f"wrote {out}")


def _as_it_was_run(
    rescorer: Rescorer, baseline: Detections, detections: Detections
) -> Rescore | None:
    """The model with the options under which it gives the detections' scores, if there are any."""
    from lightning_ctx.report.influence import made_the_scores

    if made_the_scores(rescorer.rescore, baseline, detections):
        return rescorer.rescore
    for refine_boxes, relabel in ((True, False), (False, True), (True, True)):
        rescore = partial(rescorer.rescore, refine_boxes=refine_boxes, relabel=relabel)
        with suppress(InputError):  # the model does not have that option
            if made_the_scores(rescore, baseline, detections):
                return rescore
    return None
