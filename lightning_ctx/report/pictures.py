"""The pictures to draw boxes on, where the user has them."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from PIL import Image, ImageOps

from lightning_ctx.core.detections import Images
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import image_file
from lightning_ctx.formats.pictures import opened

LONGEST_SIDE = 800


def find_pictures(images: Images, folder: Path | None) -> dict[int, Path]:
    """By position of the image."""
    if folder is None:
        return {}
    files = (image_file(folder, images, position) for position in range(len(images)))
    found = {position: file for position, file in enumerate(files) if file}
    if folder.is_dir() and not found:
        say(f"{folder}: holds no picture of these images, so boxes are drawn on a blank canvas")
    return found


def load_thumbnails(pictures: Mapping[int, Path], wanted: Iterable[int]) -> dict[int, Image.Image]:
    """Those of the wanted images that have a picture. A broken one does not cost the report."""
    thumbnails = {}
    for image in sorted(pictures.keys() & wanted):
        try:
            with opened(pictures[image]) as picture:
                picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                thumbnails[image] = ImageOps.exif_transpose(picture).convert("RGB")
        except InputError as error:
            say(f"{error}; its boxes are drawn on a blank canvas")
    return thumbnails


def to_jpeg(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80)
    return content.getvalue()
