"""`lightning-ctx detect`: make detections with full class vectors from a folder of images."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE


def detect(
    image_dir: Annotated[Path, Argument(help="A folder of images, read with its subfolders.")],
    out: Annotated[Path, Option(help="The archive to write: an .npz file.")],
    model: Annotated[
        str, Option(help="A Hugging Face object detector: its name, or a folder that holds it.")
    ] = "facebook/detr-resnet-50",
    short_side: Annotated[
        int | None, Option(min=32, help="Resize to this short side. Default: the model's own.")
    ] = None,
    long_side: Annotated[
        int | None, Option(min=32, help="The most that the long side may become.")
    ] = None,
    min_score: Annotated[float, Option(min=0, max=1, help="Keep rows from this score up.")] = 0.002,
    max_detections: Annotated[
        int, Option(min=1, max=MAX_DETECTIONS_PER_IMAGE, help="Keep this many rows an image.")
    ] = 100,
    mirror: Annotated[
        bool, Option("--mirror", help="Show the model each image mirrored, and map the boxes back.")
    ] = False,
    scale: Annotated[
        float,
        Option(max=1, help="Show it each image shrunk by this factor, and map the boxes back."),
    ] = 1.0,
    batch_size: Annotated[int, Option(min=1, help="Images of one size to run at once.")] = 1,
    device: Annotated[
        str | None, Option(help="A torch device, such as cuda:1. Default: a GPU if there is one.")
    ] = None,
) -> None:
    """Run a detector on images and save every box with its scores for all classes.

    If it is interrupted, the same command goes on from where it stopped.
    """
    from lightning_ctx.detect import Settings, View, detect_folder

    settings = Settings(short_side, long_side, min_score, max_detections, View(mirror, scale))
    detect_folder(image_dir, model, out, settings, batch_size, device)
