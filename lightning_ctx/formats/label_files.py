"""Which YOLO label file belongs to which image."""

from collections import Counter
from pathlib import Path

from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import files, pictures, text_rows
from lightning_ctx.formats.table import ImageEntry, as_name, endings, stem

HELD_OUT = {"val", "valid", "validation", "test", "val2014", "val2017"}


def swap_folder(path: Path, old: str, new: str) -> Path | None:
    """Ultralytics keeps `images/val/a.jpg` beside `labels/val/a.txt`: swap the last such part."""
    parts = list(path.absolute().parts)
    if old not in parts:
        return None
    parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def pictures_beside(labels: Path) -> Path | None:
    """Darknet keeps images among their labels, Ultralytics and map_out in a twin folder."""
    twin = swap_folder(labels, "labels", "images")
    if not files.listing(labels, pictures.SUFFIXES):
        for folder in twin, labels.absolute().with_name("images-optional"):
            if folder and folder.is_dir():
                return folder
    return labels if pictures.picture_files(labels) else None


def labels_beside(found: list[Path]) -> list[Path | None]:
    """Each picture's label file, where Ultralytics looks for it."""
    labels: dict[Path, dict[str, Path]] = {}
    for folder in {picture.parent for picture in found}:
        twin = swap_folder(folder, "images", "labels")
        home = twin if twin and twin.is_dir() else folder
        labels[folder] = {as_name(path.stem): path for path in files.listing(home, [".txt"])}
    return [labels[picture.parent].get(as_name(picture.stem)) for picture in found]


def refuse_all_splits(folder: Path, paths: list[Path]) -> None:
    inside = {name.partition("/")[0].lower() for name in text_rows.names_in(folder, paths)}
    if inside & HELD_OUT and inside & {"train", "train2014", "train2017"}:
        raise InputError(
            f"{folder}: holds the training split too; give one split's labels, or its images or "
            "their list with --images"
        )


def pair(folder: Path, paths: list[Path], images: list[ImageEntry]) -> list[Path | None]:
    """Each image's label file: the one whose path from `folder` is the longest end of its own."""
    names = [as_name(name).rpartition(".")[0] for name in text_rows.names_in(folder, paths)]
    labels = dict(zip(names, paths, strict=True))
    wanted = [_longest_end(image, labels) for image in images]
    if not any(wanted):  # the labels are sorted into folders, and the images are not
        stems = Counter(map(stem, map(str, paths)))
        labels = {stem(str(path)): path for path in paths if stems[stem(str(path))] == 1}
        wanted = [_longest_end(image, labels) for image in images]
    claims = Counter(filter(None, wanted))
    own = {endings(image.file_name)[0] for image in images}
    for place, (image, name) in enumerate(zip(images, wanted, strict=True)):
        if name and claims[name] > 1 and name in own and endings(image.file_name)[0] != name:
            wanted[place] = None  # night/im0.jpg has no objects, and im0.txt is for im0.jpg
    for name, count in Counter(filter(None, wanted)).items():
        if count > 1:
            raise InputError(f"{labels[name]}: several images go by the name {name!r}")
    paired = [labels[name] if name else None for name in wanted]
    if claims and (others := sorted(set(paths) - set(paired))):
        say(
            f"{folder}: left out {len(others):,} label files that are for none of the "
            f"{len(images):,} images, such as {others[0].name}"
        )
    return paired


def _longest_end(image: ImageEntry, labels: dict[str, Path]) -> str | None:
    ends = endings(image.location or f"{image.id}.jpg")
    flattened = [end.replace("/", "_") for end in ends[:-1]]
    return next((end for end in [*ends[:-1], *flattened, ends[-1]] if end in labels), None)
