"""`lightning-ctx fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lightning_ctx.cli.options import (
    AnnotationsPath,
    ClassesPath,
    DetectionsPath,
    Group,
    ImagesPath,
)

if TYPE_CHECKING:
    from lightning_ctx.fit.verdict import Choice, Verdict


def fit(
    annotations: AnnotationsPath,
    detections: DetectionsPath,
    out: Annotated[Path, Option(help="The folder to save the model in.")],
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
    from lightning_ctx.training.config import compose_config

    refuse_overwriting(out, [annotations, detections, images, classes])
    config = compose_config(
        model, ["data=files", f"seed={seed}", f"data.flip={flip}", *(settings or ())]
    )
    # Read before importing Lightning, so that bad files are refused at once.
    pair = formats.read_pair(annotations, detections, images=images, classes=classes, group=group)

    from lightning_ctx.fit.guard import fit_guarded
    from lightning_ctx.rescoring.saved_model import check_model_folder, save_model

    check_model_folder(out)
    card, network, verdict = fit_guarded(config, *pair)
    save_model(out, card, network)
    print("\n".join(describe(verdict)))
    print(f"Saved {out}")


def describe(verdict: "Verdict") -> list[str]:
    units = f"{verdict.images:,} images"
    units += f" in {verdict.groups:,} groups" * (verdict.groups < verdict.images)
    kept = "Keep your scores: no gain could be shown. The saved model leaves them as they are."
    if verdict.scores is None or verdict.detector_ap is None:
        return [f"Too little data to measure a gain: {units}.", kept]

    def gain(choice: "Choice") -> str:
        change, low, high = (100 * value for value in vars(choice.gain).values())
        return f"{change:+.2f} AP ({verdict.level:.0%} interval {low:+.2f} to {high:+.2f})"

    def thresholds(choice: "Choice") -> str:
        return ", ".join(f"{old} becomes {new:.3f}" for old, new in choice.thresholds.items())

    scores, boxes = verdict.scores, verdict.boxes
    lines = [f"The detector has {100 * verdict.detector_ap:.2f} AP on {units}."]
    if scores.blend is not None:
        lines += [f"Score thresholds: {thresholds(scores)}."]
    if boxes is not None and boxes.blend is not None:
        lines += [f"Score thresholds with --refine-boxes: {thresholds(boxes)}."]
    lines += [f"On images held out of training, rescoring gave {gain(scores)}."]
    if scores.blend is None:
        if scores.gain_when_cut < 0 < scores.gain.low:
            lines += [f"It gave {100 * scores.gain_when_cut:+.2f} AP once weak rows were cut away."]
        lines += [kept]
    if boxes is not None and boxes.blend is not None:
        lines += [f"With --refine-boxes it gave {gain(boxes)}."]
    elif boxes is not None:
        lines += ["Moving boxes showed no further gain: --refine-boxes leaves them as they are."]
    return lines
