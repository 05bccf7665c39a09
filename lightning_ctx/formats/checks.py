"""Checks on a whole file, whatever its format. A refusal names the file, the row and the cause."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import (
    MAX_CLASSES,
    MAX_DETECTIONS_PER_IMAGE,
    Annotations,
    Array,
    Boxes,
)
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.formats import evidence
from lightning_ctx.formats.table import AnnotationTable, DetectionTable, Table
from lightning_ctx.formats.values import (
    MAX_PIXELS,
    RELATIVE,
    Where,
    check_finite,
    check_scores,
    could_be_corners,
    refuse,
    wrong_layout,
)


def check_class_count(path: Path, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{path}: more classes than the limit of {MAX_CLASSES:,}")


def _check_table(table: Table) -> None:
    check_class_count(table.path, len(table.classes))
    boxes, where = table.boxes, table.where
    check_finite(boxes, where)
    if table.relative:
        cause = "the box is in pixels, where shares of the image's size from 0 to 1 belong"
        refuse(np.abs(boxes) > 5 * RELATIVE, where, boxes, cause)
    for image in table.images:
        if not (0 <= image.width <= MAX_PIXELS and 0 <= image.height <= MAX_PIXELS):
            size = f"{image.width:g} x {image.height:g}"
            raise InputError(f"{table.path}: image {image} has the impossible size {size}")
    for entry in table.classes:
        if abs(entry.number or 0) >= 10**18:
            raise InputError(f"{table.path}: the class id {entry.number} is too large")


def check_annotations(table: AnnotationTable) -> None:
    _check_table(table)
    refuse(table.boxes[:, 2:] < 0, table.where, table.boxes, "the box {} has a negative size")
    if table.area is not None:
        bad = (table.area < 0) | np.isinf(table.area)
        refuse(bad, table.where, table.area, "the area {} is negative or infinite")


def check_detections(table: DetectionTable) -> None:
    _check_table(table)
    check_scores(table.scores, table.where)


def check_crowding(path: Path, rows: Boxes) -> None:
    counts = rows.counts()
    if counts.max(initial=0) > MAX_DETECTIONS_PER_IMAGE:
        image = rows.images.file_names[counts.argmax()] or rows.images.ids[counts.argmax()]
        raise crowded(path, image)


def crowded(path: Path, image: str) -> InputError:
    limit = f"{MAX_DETECTIONS_PER_IMAGE:,}"
    return InputError(f"{path}: image {image} has more detections than the limit of {limit}")


def check_against_objects(
    sure: Boxes, overlap: Array, annotations: Annotations, where: Where
) -> None:
    """Refuse boxes that find the objects far better when read another way."""
    found, boxes = np.count_nonzero(overlap), sure.boxes
    if not len(sure) or not len(annotations):
        return
    readings = {}
    if could_be_corners(boxes):
        readings["corners (xyxy)"] = from_corners(boxes)
    if found < len(sure) / 4:
        starts = boxes[:, :2] - boxes[:, 2:] / 2
        readings["centres and sizes (cxcywh)"] = np.hstack([starts, boxes[:, 2:]])
    for layout, reading in readings.items():
        _, other = evidence.nearest_objects(replace(sure, boxes=reading), annotations)
        if np.count_nonzero(other) >= found and evidence.clearly_better(other, overlap):
            raise wrong_layout(boxes, where, int(np.argmax(other - overlap)), layout)


def warn_if_astray(path: Path, overlap: Array, annotations: Annotations) -> None:
    found, possible = np.count_nonzero(overlap), min(len(overlap), len(annotations))
    if possible and found <= possible / 50:
        say(
            f"warning: {path}: only {found} of the {len(overlap):,} surest boxes lie on an object; "
            "are they for these images, at their full size?"
        )


def warn_if_partial(path: Path, rows: Boxes, annotations: Annotations) -> None:
    with_objects = annotations.counts() > 0
    bare = np.count_nonzero(with_objects & (rows.counts() == 0))
    if 2 * bare > np.count_nonzero(with_objects):
        say(
            f"warning: {path}: {bare:,} images with objects have no detections, so those objects "
            "count as missed; did the detector run on all of the annotations' images?"
        )
