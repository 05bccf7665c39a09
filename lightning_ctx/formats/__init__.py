"""Read the files that users have, and write detections back in the form that they came in.

Each format's module turns files into a `Table` in the file's own terms. `join` then puts the table
on shared images and classes, `checks` and `values` refuse bad numbers, and `contradictions`
refuses boxes that do not go with their labels.
"""

from dataclasses import replace
from pathlib import Path

from lightning_ctx.core.detections import Annotations, Classes, Detections
from lightning_ctx.formats import checks, files, image_lists, join, pictures, sources
from lightning_ctx.formats.archive import write_archive
from lightning_ctx.formats.class_lists import keypoint_numbers
from lightning_ctx.formats.join import extent
from lightning_ctx.formats.join.classes import places_by_name
from lightning_ctx.formats.numbering import live_numbers
from lightning_ctx.formats.rescoring import OpenDetections, check_output
from lightning_ctx.formats.sources import image_file, input_files, picture_files
from lightning_ctx.formats.table import AnnotationTable, ImageEntry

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


def _annotation_table(
    path: Path, images: Path | None, classes: Path | None
) -> tuple[AnnotationTable, list[ImageEntry]]:
    table, source = sources.annotation_table(path, images, classes)
    if images and image_lists.is_list(images):
        table = extent.on_listed(table, images, image_lists.read_list(images))
    return table, source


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
        table, source = _annotation_table(path, images, classes)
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
        table = sources.detection_table(path, annotations.classes.names, keypoint_numbers(classes))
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
    """Read both files. Annotations that list no classes also take in the detections' own.

    `images` is a folder, a list file, a COCO file or a size such as `640x480`. A list, or the
    folder of the split that the detector ran on, limits the set.
    """
    listed = sources.class_list(classes)
    with files.within_memory(annotations_path):
        objects, source = _annotation_table(annotations_path, images, classes)
    with files.within_memory(detections_path):
        names = [entry.name for entry in objects.classes if entry.name]
        keypoints = keypoint_numbers(annotations_path, classes)
        table = sources.detection_table(detections_path, names, keypoints)
        lists_classes = objects.lists_classes or model_classes is not None
        if not lists_classes:
            objects = extent.with_classes_of(objects, table)
        if not objects.lists_images and (size := image_lists.size_in(images)):
            objects = extent.with_images_of(objects, table, size)
        annotations = join.to_annotations(objects, source, group, model_classes)
        detections = join.onto_annotations(table, annotations, listed, model_classes, lists_classes)
    if model_classes is None:
        annotations, detections = extent.on_classes_in_use(annotations, detections, lists_classes)
    if images and images.is_dir() and not detections.counts().all():
        found = pictures.entries(pictures.picture_files(images), images)
        annotations, detections = extent.on_split(annotations, detections, images, found)
    checks.note_bare_images(detections_path, detections, annotations)
    checks.note_missing_weak_rows(detections_path, detections.scores)
    return annotations, detections


def open_for_rescoring(
    path: Path, model_classes: Classes, *, images: Path | None, classes: Path | None = None
) -> OpenDetections:
    """Read every row onto a model's classes, to be written back in the same form."""
    with files.within_memory(path):
        table = sources.detection_table(path, model_classes.names, keypoint_numbers(classes))
        if size := image_lists.size_in(images):
            table = replace(table, images=image_lists.sized(table.images, size))
        source = sources.image_list(images)
        detections = join.onto_model(table, model_classes, source, sources.class_list(classes))
    return OpenDetections(detections, table)
