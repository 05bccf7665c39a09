"""Read the files that users have, and write detections back in the form that they came in.

Each format's module turns files into a `Table` in the file's own terms. `join` then puts the table
on shared images and classes, and `checks` holds every refusal of a value.
"""

from pathlib import Path

from lightning_ctx.core.detections import Annotations, Classes, Detections
from lightning_ctx.formats import files, join, sources
from lightning_ctx.formats.archive import write_archive
from lightning_ctx.formats.join.classes import places_by_name
from lightning_ctx.formats.numbering import live_numbers
from lightning_ctx.formats.pictures import image_file
from lightning_ctx.formats.rescoring import OpenDetections, check_output
from lightning_ctx.formats.sources import input_files, picture_files

__all__ = [
    "OpenDetections",
    "check_output",
    "image_file",
    "input_files",
    "live_numbers",
    "open_for_rescoring",
    "picture_files",
    "places_by_name",
    "read_annotations",
    "read_detections",
    "read_pair",
    "write_archive",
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
        table, source = sources.annotation_table(path, images, sources.class_list(classes))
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
        table = sources.detection_table(path)
        return join.onto_annotations(table, annotations, sources.class_list(classes), model_classes)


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
    listed = sources.class_list(classes)
    with files.within_memory(annotations_path):
        objects, source = sources.annotation_table(annotations_path, images, listed)
    with files.within_memory(detections_path):
        table = sources.detection_table(detections_path)
        if model_classes is None:
            objects = join.with_classes_of(objects, table)
        annotations = join.to_annotations(objects, source, group, model_classes)
        return annotations, join.onto_annotations(table, annotations, listed, model_classes)


def open_for_rescoring(
    path: Path, model_classes: Classes, *, images: Path | None, classes: Path | None = None
) -> OpenDetections:
    """Read every row onto a model's classes, to be written back in the same form."""
    with files.within_memory(path):
        table = sources.detection_table(path)
        source = sources.image_list(images)
        detections = join.onto_model(table, model_classes, source, sources.class_list(classes))
    return OpenDetections(detections, table)
