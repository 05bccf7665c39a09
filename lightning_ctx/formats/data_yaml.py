"""An Ultralytics `data.yaml`: its class names, and the images and labels of its `val` split."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import image_lists, label_files, pictures, text_rows
from lightning_ctx.formats.class_lists import read_yaml
from lightning_ctx.formats.table import as_name

# Where Ultralytics keeps its settings, under the home folder: on Linux, Windows and macOS.
CONFIG_FOLDERS = (".config", "AppData/Roaming", "Library/Application Support")


def val_pictures(path: Path) -> list[Path]:
    found: list[Path] = []
    for place in val_places(path):
        if place.is_dir():
            found += pictures.picture_files(place)
            continue
        listed = image_lists.listed_pictures(place, (path.absolute().parent,))
        if missing := next((line for line, picture in listed.items() if not picture), None):
            raise InputError(f"{path}: its `val` split names the image {missing}, which is missing")
        found += filter(None, listed.values())
    if not found:
        raise InputError(f"{path}: its `val` split holds no images")
    return list(dict.fromkeys(found))


def val_places(path: Path, labels: bool = False) -> list[Path]:
    """The folders and lists that `val` names or, for a set whose images are gone, their labels."""
    document = read_yaml(path)
    val = document.get("val") or document.get("validation")
    names: list[Any] = val if isinstance(val, list) else [val]
    if not all(name and isinstance(name, str) for name in names):
        raise InputError(f"{path}: has no `val` folder or list of images")
    return list(dict.fromkeys(_locate(path, document.get("path"), name, labels) for name in names))


def input_files(path: Path) -> list[Path]:
    """The file and what it points at. One that only names classes points at nothing."""
    found = [path]
    with suppress(InputError):
        found += filter(Path.is_file, val_places(path))
        listed = val_pictures(path)
        return [*found, *listed, *filter(None, label_files.labels_beside(listed))]
    with suppress(InputError):
        for folder in val_places(path, labels=True):
            found += text_rows.text_files(folder)
    return found


def _locate(path: Path, root: Any, name: str, labels: bool) -> Path:
    """Under `path`, which may lie in a `datasets` folder, or be left from another machine."""
    around = image_lists.roots_around(path)
    home, root = around[0], as_name(root) if isinstance(root, str) else ""
    roots = [folder / root for folder in around[:2]]
    if root:
        stores = [*_datasets_folders(), *(folder / "datasets" for folder in around)]
        roots += [store / root for store in stores]
        roots += image_lists.places_of(root, around, [home])
    homes = list(filter(Path.is_dir, dict.fromkeys([*roots, home])))
    for place in image_lists.places_of(name, around, homes):
        found = label_files.swap_folder(place, "images", "labels") if labels else place
        if found and (found.is_dir() or (found.is_file() and not labels)):
            return Path(os.path.normpath(found))
    raise InputError(
        f"{path}: its `val` split is not at {roots[0] / as_name(name)}; if only the labels are "
        "left, give the images' size, as in --images 640x640"
    )


def _datasets_folders() -> list[Path]:
    """The `datasets_dir` of Ultralytics' own settings."""
    chosen = filter(None, map(os.environ.get, ("YOLO_CONFIG_DIR", "XDG_CONFIG_HOME")))
    found = []
    for folder in [*chosen, *(f"~/{name}" for name in CONFIG_FOLDERS)]:
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            settings = Path(folder, "Ultralytics", "settings.json").expanduser()
            found.append(Path(json.loads(settings.read_bytes())["datasets_dir"]))
    return found
