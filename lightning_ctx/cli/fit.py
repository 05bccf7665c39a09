"""`lightning-ctx fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lightning_ctx.cli.evaluate import check_out
from lightning_ctx.cli.options import (
    AnnotationsPath,
    ClassesPath,
    DetectionsPath,
    Group,
    ImagesPath,
)
from lightning_ctx.core.errors import InputError


def fit(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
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
    model: Annotated[str, Option(help="Any experiment that can be deployed.")] = "relation",
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    images: ImagesPath = None,
    classes: ClassesPath = None,
    group: Group = None,
    flip: Annotated[
        bool, Option(help="Mirror images in training. Switch off where left and right matter.")
    ] = True,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="An override as in run.py, such as recipe.epochs=20."),
    ] = None,
) -> None:
    """Learn to rescore a detector, and measure the gain on images held out of training.

    Use images that the detector itself did not train on.
    """
    from lightning_ctx import formats
    from lightning_ctx.core.outputs import refuse_overwriting
    from lightning_ctx.fit.options import Goals, Target, refuse_unused_settings
    from lightning_ctx.training.config import compose_config

    goals = Goals(threshold, Target.parse(target), calibrated)
    refuse_unused_settings(settings or ())
    inputs = [annotations, detections, images, classes]
    refuse_overwriting(out, inputs)
    if report is not None:
        check_out(report, (".html", ".htm"), images, inputs)
        if report.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{report}: lies in {out}, which holds nothing but the model")
    config = compose_config(
        model, ["data=files", f"seed={seed}", f"data.flip={flip}", *(settings or ())]
    )
    if group and config["data"]["group"]:
        raise InputError("give --group or --set data.group, not both")
    group = group or config["data"]["group"]
    # Read before importing Lightning, so that bad files are refused at once.
    pair = formats.read_pair(annotations, detections, images=images, classes=classes, group=group)

    from lightning_ctx.fit.guard import fit_guarded
    from lightning_ctx.fit.wording import HELD_OUT_NOTE, KEPT, describe
    from lightning_ctx.rescoring.saved_model import check_model_folder, save_model

    check_model_folder(out)
    fitted = fit_guarded(config, *pair, goals)
    save_model(out, fitted.card, fitted.network)
    print("\n".join(describe(fitted.verdict, goals)))
    print(f"Saved {out}")
    if report is not None:
        from lightning_ctx.report import write_report

        write_report(
            report,
            fitted.annotations,
            fitted.held_out,
            fitted.detections,
            title=f"{detections.name}, rescored on held-out images",
            note=HELD_OUT_NOTE if fitted.card.blend else KEPT,
            max_detections=None,
            image_dir=images,
            resamples=config["report"]["resamples"],
            threshold=threshold,
        )
        print(f"Wrote {report}")
