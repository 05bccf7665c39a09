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
from lightning_ctx.formats.reading import (
    read_annotations,
    read_detections,
    read_pair,
    read_sources,
    read_video,
)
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
    "read_sources",
    "read_video",
    "write_archive",
    "Annotations",
    "Detections",
    "checks",
    "pictures",
    "extent",
    "AnnotationTable",
    "ImageEntry",
]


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
