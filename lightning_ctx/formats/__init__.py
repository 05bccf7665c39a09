"""Read the files that users have, and write detections back in the form that they came in.

Each format's module turns files into a `Table` in the file's own terms. `join` then puts the table
on shared images and classes, and `checks` holds every refusal of a value.
"""

from pathlib import Path

from lightning_ctx.detections import Annotations, Classes, Detections
from lightning_ctx.errors import InputError
from lightning_ctx.formats import archive, coco, files, join, pictures
from lightning_ctx.formats.archive import write_archive
from lightning_ctx.formats.class_lists import read_class_list
from lightning_ctx.formats.coco import write_coco, write_results
from lightning_ctx.formats.pictures import image_file
from lightning_ctx.formats.rescoring import OpenDetections, check_output
from lightning_ctx.formats.table import AnnotationTable, ClassEntry, DetectionTable, ImageEntry

__all__ = [
    "OpenDetections",
    "check_output",
    "image_file",
    "input_files",
    "open_for_rescoring",
    "read_annotations",
    "read_detections",
    "read_pair",
    "write_archive",
    "write_coco",
    "write_results",
]


def read_annotations(
    path: Path,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
) -> Annotations:
    """Read the true objects. With `model_classes` they are put on those classes, by name."""
    with files.within_memory(path):
        table, source = _annotation_table(path, images, _class_list(classes))
        return join.to_annotations(table, source, group, model_classes)


def read_detections(
    path: Path,
    annotations: Annotations,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    model_classes: Classes | None = None,
) -> Detections:
    """Read detections onto the annotations' images and classes, rows in file order.

    `model_classes` gives a numbering that is already known. The annotations give every size, so
    `images` is not read.
    """
    with files.within_memory(path):
        table = _detection_table(path)
        return join.onto_annotations(table, annotations, _class_list(classes), model_classes)


def read_pair(
    annotations_path: Path,
    detections_path: Path,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
) -> tuple[Annotations, Detections]:
    """Read both files. Annotations that list no classes also take in the detections' own."""
    listed = _class_list(classes)
    with files.within_memory(annotations_path):
        objects, source = _annotation_table(annotations_path, images, listed)
    with files.within_memory(detections_path):
        table = _detection_table(detections_path)
        if model_classes is None:
            objects = join.with_classes_of(objects, table)
        annotations = join.to_annotations(objects, source, group, model_classes)
        return annotations, join.onto_annotations(table, annotations, listed, model_classes)


def open_for_rescoring(
    path: Path, model_classes: Classes, *, images: Path | None, classes: Path | None = None
) -> OpenDetections:
    """Read every row onto a model's classes, to be written back in the same form."""
    with files.within_memory(path):
        table = _detection_table(path)
        source = _image_list(images)
        detections = join.onto_model(table, model_classes, source, _class_list(classes))
    return OpenDetections(detections, table)


def input_files(path: Path) -> list[Path]:
    """Every file whose content decides what `path` reads as."""
    return [path]


def _class_list(path: Path | None) -> list[ClassEntry] | None:
    return read_class_list(path) if path else None


def _image_list(path: Path | None) -> list[ImageEntry]:
    if path is None:
        return []
    return pictures.read_images(path) if _exists(path).is_dir() else coco.read_images(path)


def _exists(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return path


def _annotation_table(
    path: Path, images: Path | None, listed: list[ClassEntry] | None
) -> tuple[AnnotationTable, list[ImageEntry]]:
    """The table, and the images that can give it the sizes that it lacks."""
    if _exists(path).suffix.lower() == ".npz":
        raise InputError(f"{path}: detections, not annotations; are the two files swapped?")
    table = coco.read_annotations(path)
    return table, [] if all(image.has_size for image in table.images) else _image_list(images)


def _detection_table(path: Path) -> DetectionTable:
    if _exists(path).suffix.lower() == ".npz":
        return archive.read_detections(path)
    return coco.read_detections(path)
