"""Folders of images, which give names and sizes to the formats that lack them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_ctx.core.detections import Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats.files import listing
from lightning_ctx.formats.table import ImageEntry, as_key, as_name, stem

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


@contextmanager
def opened(picture: Path) -> Iterator["Image"]:
    from PIL import Image

    with picture.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about large pictures and odd EXIF
        try:
            yield Image.open(file)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
            raise InputError(f"{picture}: cannot be read as an image{cause}") from None


def with_size(image: ImageEntry) -> ImageEntry:
    """Read the size from the picture's header, turned upright as detectors' loaders turn it."""
    if image.has_size or image.picture is None:
        return image
    with opened(image.picture) as picture:
        width, height = picture.size
        # Asking a PNG for EXIF that its header lacks would decode all its pixels.
        if "exif" in picture.info and picture.getexif().get(_ORIENTATION) in _ON_ITS_SIDE:
            width, height = height, width
    return replace(image, width=width, height=height)


def image_file(folder: Path, images: Images, position: int) -> Path | None:
    """The picture of one image, found by its file name, stem or id. None if it is not there."""
    if not folder.is_dir():
        return None
    name = as_name(str(images.file_names[position]))
    index = _index(folder, folder.stat().st_mtime_ns)
    keys = (name, as_key(stem(name))) if name else (as_key(images.ids[position].item()),)
    return next((index[key] for key in keys if index.get(key)), None)


@lru_cache(maxsize=4)
def _index(folder: Path, modified: int) -> dict[int | str, Path | None]:
    index: dict[int | str, Path | None] = {}
    for picture in picture_files(folder):
        key = as_key(stem(picture.name))
        index[key] = None if key in index else picture
        index[as_name(picture.relative_to(folder).as_posix())] = picture
    return index
