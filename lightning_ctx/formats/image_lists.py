"""`--images` as one size for all, or as a text file that lists a split's images."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import pictures, text_rows
from lightning_ctx.formats.table import ImageEntry, as_name

_SIZE = re.compile(r"([1-9][0-9]{0,8})[xX]([1-9][0-9]{0,8})")
LEVELS_UP = 3  # how far above a list or a data.yaml its project's root may be


def size_in(images: Path | None) -> tuple[float, float] | None:
    """The width and height in `--images 640x480`. A folder of that name comes first."""
    match = _SIZE.fullmatch(str(images))
    return (float(match[1]), float(match[2])) if match and images and not images.exists() else None


def is_list(images: Path | None) -> bool:
    return images is not None and images.suffix.lower() == ".txt" and images.is_file()


def roots_around(file: Path) -> list[Path]:
    """Where a relative path in a file may start."""
    above = Path(os.path.normpath(file.absolute())).parents
    return [above[0], Path.cwd(), *above[1 : 1 + LEVELS_UP]]


def places_of(name: str, roots: list[Path], homes: list[Path]) -> Iterator[Path]:
    """Where a path may lead, likeliest first: from each root, then by its tail from each home.

    The tail serves paths of another machine, and Roboflow's `../valid/images`.
    """
    parts = as_name(name).split("/")
    for folder in homes:
        yield folder / as_name(name)
    if parts[0] == "..":
        yield from (folder.joinpath(*parts[1:]) for folder in homes)
    yield from (folder / as_name(name) for folder in roots)
    for start in range(1, len(parts)):
        yield from (folder.joinpath(*parts[start:]) for folder in homes)


def listed_pictures(path: Path, more_roots: tuple[Path, ...] = ()) -> dict[str, Path | None]:
    """Each line of a list, and its picture if that can be found."""
    roots, homes = roots_around(path), [path.absolute().parent, *more_roots]
    found: dict[str, Path | None] = {}
    folders: dict[str, Path] = {}  # where the last line with the same folder led
    for _, line in text_rows.lines(path):
        folder, _, name = as_name(line).rpartition("/")
        if Path(name).suffix.lower() not in pictures.SUFFIXES:
            found[line] = None
        elif folder in folders and (folders[folder] / name).is_file():
            found[line] = folders[folder] / name
        elif picture := next(filter(Path.is_file, places_of(line, roots, homes)), None):
            found[line] = Path(os.path.normpath(picture))
            folders[folder] = Path(os.path.normpath(picture.parent))
        else:
            found[line] = None
    return found


def read_list(path: Path) -> list[ImageEntry]:
    """Lines are pictures' paths, as Darknet and Ultralytics list them, or stems, as VOC does."""
    found = listed_pictures(path)
    if not found:
        raise InputError(f"{path}: lists no images")
    present = list(dict.fromkeys(filter(None, found.values())))
    absent = [as_name(line) for line, picture in found.items() if not picture]
    return pictures.under_one_folder(present) + [ImageEntry(name, name) for name in absent]


def sized(images: list[ImageEntry], size: tuple[float, float]) -> list[ImageEntry]:
    width, height = size
    return [one if one.has_size else replace(one, width=width, height=height) for one in images]
