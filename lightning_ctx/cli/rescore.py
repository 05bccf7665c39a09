"""`lightning-ctx rescore`: apply a saved model to a file of detections."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.cli.options import ClassesPath, ImagesPath
from lightning_ctx.core.errors import say
from lightning_ctx.core.outputs import check_writable, refuse_overwriting


def rescore(
    model: Annotated[Path, Argument(help="The folder that `fit` saved, or an exported .onnx.")],
    detections: Annotated[
        Path, Argument(help="COCO or Ultralytics JSON, .npz, or a folder of YOLO or VOC text.")
    ],
    out: Annotated[Path, Option(help="Where to write the result, in the same form.")],
    images: ImagesPath = None,
    classes: ClassesPath = None,
    refine_boxes: Annotated[
        bool, Option("--refine-boxes", help="Also move each box to where the model puts it.")
    ] = False,
    relabel: Annotated[
        bool, Option("--relabel", help="Let a model that predicts classes change the labels.")
    ] = False,
    keep: Annotated[
        bool, Option("--keep", help="Drop the rows under the thresholds that `fit` chose.")
    ] = False,
) -> None:
    """Give every detection a new score, and write them back in their order and form."""
    from lightning_ctx import formats

    formats.check_output(detections, out)
    saved = sorted(model.iterdir()) if model.is_dir() else []
    pictures = formats.picture_files(images) if out.exists() else []
    refuse_overwriting(out, [model, *saved, images, *pictures, classes])
    check_writable(out, folder=detections.is_dir())

    from lightning_ctx.rescoring.rescorer import Rescorer

    rescorer = Rescorer.load(model)
    source = formats.open_for_rescoring(
        detections, rescorer.classes, images=images, classes=classes
    )
    card, before = rescorer.card, source.detections
    rescored = rescorer.rescore(before, refine_boxes=refine_boxes, relabel=relabel)
    kept = card.keep(rescored, refine_boxes, relabel) if keep else None
    source.write(out, rescored, keep=kept)

    if card.blend_for(refine_boxes, relabel) is None:
        say(f"{model}: `fit` showed no gain, so the scores stay as they are")
    elif refine_boxes and len(before) and rescored.boxes is before.boxes:
        say(f"{model}: `fit` showed no gain from moving boxes, so they stay as they are")
    elif relabel and card.relabel_blend is None:
        say(f"{model}: `fit` showed no gain from changing labels, so they stay as they are")
    written = f"{len(rescored):,}" if kept is None else f"{kept.sum():,} of {len(rescored):,}"
    say(f"{out}: wrote {written} detections")
