"""Folders of images, which give names and sizes to the formats that lack them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats.files import listing
from lightning_ctx.formats.table import ImageEntry, stem

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".mpo"),
    *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)  # EXIF


def picture_files(folder: Path) -> list[Path]:
    return listing(folder, SUFFIXES, nested=True)


def entries(pictures: list[Path], folder: Path) -> list[ImageEntry]:
    """Images whose sizes are still unread. The id is the stem, or the path where stems repeat."""
    names = [picture.relative_to(folder).as_posix() for picture in pictures]
    stems = [stem(name) for name in names]
    ids = stems if len(set(stems)) == len(stems) else names
    return [
        ImageEntry(id, name, picture=picture)
        for id, name, picture in zip(ids, names, pictures, strict=True)
    ]


def under_one_folder(pictures: list[Path]) -> list[ImageEntry]:
    """Images named by their paths from the deepest folder that holds them all."""
    folders = {picture.parent for picture in pictures}
    return entries(pictures, Path(os.path.commonpath(folders))) if pictures else []


@contextmanager
def opened(picture: Path, header_only: bool = False) -> Iterator[Image]:
    """Pillow's limit on pixels guards decoding, so it does not apply to a header."""
    from PIL import Image

    limit = Image.MAX_IMAGE_PIXELS
    with picture.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about large pictures and odd EXIF
        try:
            Image.MAX_IMAGE_PIXELS = None if header_only else limit
            yield Image.open(file)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
            raise InputError(f"{picture}: cannot be read as an image{cause}") from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def with_size(image: ImageEntry) -> ImageEntry:
    """Read the size from the picture's header, turned upright as detectors' loaders turn it."""
    if image.has_size or image.picture is None:
        return image
    with opened(image.picture, header_only=True) as picture:
        width, height = picture.size
        # Asking a PNG for EXIF that its header lacks would decode all its pixels.
        if "exif" in picture.info and picture.getexif().get(_ORIENTATION) in _ON_ITS_SIDE:
            width, height = height, width
    return replace(image, width=width, height=height)
