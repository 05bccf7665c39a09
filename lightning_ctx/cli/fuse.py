"""`lightning-ctx fuse`: one set of boxes from the files of several detectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.cli.options import FORMS, ClassesPaths, ImagesPath, Keep
from lightning_ctx.cli.rescore import other_inputs, say_written
from lightning_ctx.core.errors import say


def fuse(
    model: Annotated[Path, Argument(help="The folder that `fit` saved from several sources.")],
    detections: Annotated[
        list[Path], Argument(help=f"Each source, in the order of fitting: {FORMS}.")
    ],
    out: Annotated[
        Path, Option(help="A .json file for COCO results, an .npz file, or a folder for YOLO text.")
    ],
    images: ImagesPath = None,
    classes: ClassesPaths = None,
    keep: Keep = False,
) -> None:
    """Fuse several detectors, or several views of one, into one set of boxes."""
    from lightning_ctx import formats

    formats.check_new_output(
        out, [*detections, *other_inputs(model, images, out), *(classes or ())]
    )

    from lightning_ctx.linking.recognition import check_count
    from lightning_ctx.rescoring.rescorer import Rescorer

    rescorer = Rescorer.load(model)
    card, fusion = rescorer.card, check_count(rescorer.card.fusion, len(detections))
    numberings = [source.classes for source in fusion.sources]
    sources = formats.open_for_fusing(detections, numberings, images=images, classes=classes)
    fused = rescorer.fuse_detections(sources, list(map(str, detections)))
    kept = card.keep(fused, refine_boxes=True) if keep else None
    formats.write_detections(out, fused if kept is None else fused.take(kept), numberings)
    if card.blend_for(refine_boxes=True) is None:
        say(f"{model}: `fit` showed no gain, so the rows are those of {detections[fusion.best]}")
    say_written(out, len(fused), kept)
