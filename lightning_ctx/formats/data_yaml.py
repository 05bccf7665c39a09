"""An Ultralytics `data.yaml`: its class names, and the images and labels of its `val` split."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import files, pictures, text_rows, yolo
from lightning_ctx.formats.class_lists import names_in_yaml, read_yaml
from lightning_ctx.formats.table import AnnotationTable, ClassEntry, ImageEntry, as_name


@dataclass(frozen=True)
class Split:
    lists: list[Path]  # text files that name images
    pictures: list[Path]
    labels: list[Path | None]  # for each picture

    def images(self) -> list[ImageEntry]:
        folder = Path(os.path.commonpath([picture.parent for picture in self.pictures]))
        return pictures.entries(self.pictures, folder)


def read_annotations(path: Path, listed: list[ClassEntry] | None) -> AnnotationTable:
    document = read_yaml(path)
    split = _split(path, document)
    names = listed if listed and "names" not in document else names_in_yaml(path, document)
    return yolo.read_annotations(path, split.images(), split.labels, names, "kpt_shape" in document)


def read_images(path: Path) -> list[ImageEntry]:
    return _split(path, read_yaml(path)).images()


def input_files(path: Path) -> list[Path]:
    """The file and what it points at. One that only names classes points at nothing."""
    document = read_yaml(path)
    try:
        split = _split(path, document)
    except InputError:
        return [path]
    named = [*split.lists, *split.pictures, *split.labels]
    return [path, *(file for file in named if file and file.is_file())]


def _split(path: Path, document: dict[str, Any]) -> Split:
    val = document.get("val") or document.get("validation")
    places: list[Any] = val if isinstance(val, list) else [val]
    if not all(place and isinstance(place, str) for place in places):
        raise InputError(f"{path}: has no `val` folder or list of images")
    lists, found = [], []
    for place in dict.fromkeys(_locate(path, document.get("path"), place) for place in places):
        if place.is_dir():
            found += pictures.picture_files(place)
        else:
            lists.append(place)
            found += [place.parent / as_name(line) for _, line in text_rows.lines(place)]
    found = list(dict.fromkeys(Path(os.path.normpath(picture)) for picture in found))
    if not found:
        raise InputError(f"{path}: its `val` split holds no images")
    if missing := next((picture for picture in found if not picture.is_file()), None):
        raise InputError(f"{path}: its `val` split names the image {missing}, which is missing")
    labels = {folder: _labels_for(folder) for folder in {picture.parent for picture in found}}
    return Split(lists, found, [labels[one.parent].get(as_name(one.stem)) for one in found])


def _locate(path: Path, root: Any, place: str) -> Path:
    """Under `path`, which may lie in a `datasets` folder, or be left from another machine."""
    home = path.absolute().parent
    root = as_name(root) if isinstance(root, str) else ""
    roots = [home / root, Path.cwd() / root, home / "datasets" / root, home]
    place = as_name(place)
    # Roboflow writes `../valid/images` for a folder that is beside the file.
    tried = [folder / name for folder in roots for name in (place, place.removeprefix("../"))]
    for candidate in tried:
        if candidate.exists():
            return candidate
    raise InputError(f"{path}: its `val` split is not at {tried[0]}")


def _labels_for(folder: Path) -> dict[str, Path]:
    beside = yolo.swap_folder(folder, "images", "labels")
    home = beside if beside and beside.is_dir() else folder
    return {as_name(label.stem): label for label in files.listing(home, [".txt"])}
