"""`lightning-ctx fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lightning_ctx.cli.evaluate import check_out
from lightning_ctx.cli.options import (
    FORMS,
    AnnotationsPath,
    ClassesPaths,
    Group,
    ImagesPath,
)
from lightning_ctx.core.errors import InputError


def fit(
    annotations: AnnotationsPath,
    detections: Annotated[
        list[Path], Option(help=f"{FORMS}. Repeat it to fuse several detectors, or views of one.")
    ],
    out: Annotated[Path, Option(help="The folder to save the model in.")],
    threshold: Annotated[
        float, Option(help="The score that you cut at. The verdict says what changes there.")
    ] = 0.25,
    target: Annotated[
        str, Option(help="What `rescore --keep` cuts each class for: f1, recall=R or precision=P.")
    ] = "f1",
    calibrated: Annotated[
        bool,
        Option("--calibrated", help="Give calibrated scores, in place of the detector's scale."),
    ] = False,
    report: Annotated[
        Path | None, Option(help="An HTML page to write, on the held-out images.")
    ] = None,
    video: Annotated[
        bool, Option("--video", help="The images are frames: read earlier and later ones too.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="With --video, read only earlier frames, as a camera must.")
    ] = False,
    model: Annotated[str, Option(help="Any experiment that can be deployed.")] = "relation",
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    images: ImagesPath = None,
    classes: ClassesPaths = None,
    group: Group = None,
    flip: Annotated[
        bool, Option(help="Mirror images in training. Switch off where left and right matter.")
    ] = True,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="An override as in run.py, such as recipe.epochs=20."),
    ] = None,
) -> None:
    """Learn to rescore a detector or to fuse several, and measure the gain on held-out images.

    Use images that the detector itself did not train on.
    """
    from lightning_ctx import formats
    from lightning_ctx.core.outputs import refuse_overwriting
    from lightning_ctx.fit.options import Goals, Target, refuse_unused_settings
    from lightning_ctx.training.config import compose_config

    goals = Goals(threshold, Target.parse(target), calibrated)
    refuse_unused_settings(settings or ())
    if live and not video:
        raise InputError("--live is for video; give --video --live")
    if video and len(detections) > 1:
        raise InputError(
            "--video takes one source; fit and `fuse` the sources first, then fit on the result"
        )
    inputs = [annotations, *detections, images, *(classes or ())]
    refuse_overwriting(out, inputs)
    if report is not None:
        check_out(report, (".html", ".htm"), images, inputs)
        if report.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{report}: lies in {out}, which holds nothing but the model")
    linking = ["model=video"] if video else ["model=fusion"] if len(detections) > 1 else []
    if linking and model != "relation":
        raise InputError(f"--model {model}: only relation reads several sources or frames")
    config = compose_config(
        model, [*linking, "data=files", f"seed={seed}", f"data.flip={flip}", *(settings or ())]
    )
    if group and config["data"]["group"]:
        raise InputError("give --group or --set data.group, not both")
    group = group or config["data"]["group"]
    # Read before importing Lightning, so that bad files are refused at once.
    options: dict[str, Any] = {"images": images, "classes": classes, "group": group}
    if video:
        truth, *sources = formats.read_video(annotations, detections[0], **options)
    else:
        truth, sources = formats.read_sources(annotations, detections, **options, for_training=True)

    from lightning_ctx.fit.guard import fit_fusion, fit_guarded, fit_video
    from lightning_ctx.fit.wording import HELD_OUT_NOTE, KEPT, describe
    from lightning_ctx.rescoring.saved_model import check_model_folder, save_model

    check_model_folder(out)
    if video:
        fitted = fit_video(config, truth, sources[0], live, goals)
    elif len(sources) > 1:
        fitted = fit_fusion(config, truth, sources, list(map(str, detections)), goals)
    else:
        fitted = fit_guarded(config, truth, sources[0], goals)
    save_model(out, fitted.card, fitted.network)
    print("\n".join(describe(fitted.verdict, goals)))
    print(f"Saved {out}")
    if report is not None:
        from lightning_ctx.report import write_report

        fusion = fitted.card.fusion
        title = f"{detections[0].name}, rescored on held-out images"
        if fusion:
            title = f"Fused on held-out images, against {detections[fusion.best].name}"
        write_report(
            report,
            fitted.annotations,
            fitted.held_out,
            fitted.detections,
            title=title,
            note=HELD_OUT_NOTE if fitted.card.blend_for(refine_boxes=bool(fusion)) else KEPT,
            max_detections=None,
            image_dir=images,
            resamples=config["report"]["resamples"],
            threshold=threshold,
        )
        print(f"Wrote {report}")
