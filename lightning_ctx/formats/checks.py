"""Every check on values, whatever the format. A refusal names the file, the row and the cause."""

from collections.abc import Callable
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

MAX_PIXELS = 1e9  # past this a coordinate is garbage, and its square leaves float32's range
EDGE = 1.001  # pixels: toolkits clip to the last pixel or to the edge after it
RELATIVE = 2.0  # shares of an image's size stay below this, and pixels do not

Where = Callable[[int], str]


def refuse(bad: Array, where: Where, values: Array, cause: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        row, others = int(rows[0]), len(rows) - 1
        more = f" (and {others:,} more)" if others else ""
        raise InputError(f"{where(row)}: {cause.format(values[row].tolist())}{more}")


def check_class_count(path: Path, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{path}: more classes than the limit of {MAX_CLASSES:,}")


def _check_table(table: Table) -> None:
    check_class_count(table.path, len(table.classes))
    boxes, where = table.boxes, table.where
    if len(boxes) and not -MAX_PIXELS <= boxes.min() <= boxes.max() <= MAX_PIXELS:
        refuse(~np.isfinite(boxes), where, boxes, "the box {} holds a NaN or infinite number")
        refuse(np.abs(boxes) > MAX_PIXELS, where, boxes, "the box {} is larger than any image")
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
    scores = table.scores
    refuse(~np.isfinite(scores), table.where, scores, "the score is {}: NaN or infinite")
    refuse((scores < 0) | (scores > 1), table.where, scores, "the score {} is outside 0 to 1")


def check_class_scores(block: Array, first_row: int, where: Where) -> None:
    # As bits, float16 from 0 to 1 is a range of integers, which NumPy compares far faster.
    if block.dtype == np.float16 and block.view(np.uint16).max(initial=0) <= 0x3C00:
        return
    bad = ~((block >= 0) & (block <= 1))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        cause = f"the class score {block[row, column]} is NaN or outside 0 to 1"
        raise InputError(f"{where(first_row + row)}: {cause}")


def check_crowding(path: Path, rows: Boxes) -> None:
    counts = rows.counts()
    if counts.max(initial=0) > MAX_DETECTIONS_PER_IMAGE:
        image = rows.images.file_names[counts.argmax()] or rows.images.ids[counts.argmax()]
        raise crowded(path, image)


def crowded(path: Path, image: str) -> InputError:
    limit = f"{MAX_DETECTIONS_PER_IMAGE:,}"
    return InputError(f"{path}: image {image} has more detections than the limit of {limit}")


def check_negative_sizes(rows: Boxes, where: Where) -> None:
    """Darknet clips one corner of a box that lies wholly past the edge. No other is negative."""
    suspects = np.flatnonzero((rows.boxes[:, 2] < 0) | (rows.boxes[:, 3] < 0))
    boxes, sizes = rows.boxes[suspects], rows.images.sizes[rows.image[suspects]]
    start, extent = boxes[:, :2], boxes[:, 2:]
    clipped = (np.abs(start) < 0.01) | (np.abs(start + extent - sizes) <= EDGE)
    cause = "the box {} has a negative size"
    refuse((extent < 0) & ~clipped, lambda row: where(suspects[row]), boxes, cause)


def _wrong_layout(rows: Boxes, where: Where, row: int, layout: str) -> InputError:
    return InputError(
        f"{where(row)}: this box, {rows.boxes[row].tolist()}, and the others are {layout}; "
        "write [x, y, width, height] in pixels"
    )


def _could_be_corners(boxes: Array) -> bool:
    return bool(np.mean((boxes[:, 2] >= boxes[:, 0]) & (boxes[:, 3] >= boxes[:, 1])) >= 0.95)


def check_layout(rows: Boxes, where: Where) -> None:
    """Refuse boxes that the images' sizes show are not xywh pixels."""
    boxes = rows.boxes
    if not len(boxes):
        return
    small = boxes.max() <= RELATIVE and rows.images.sizes[rows.image].min() > 4 * RELATIVE
    if small and (boxes % 1).any():
        raise _wrong_layout(rows, where, 0, "from 0 to 1 (normalised)")
    if _could_be_corners(boxes):
        frame = rows.images.sizes[rows.image] * 1.05
        outside = (boxes[:, :2] + boxes[:, 2:] > frame).any(axis=1)
        corners_outside = (boxes[:, 2:] > frame).any(axis=1)
        if outside.mean() >= 0.2 and outside.sum() >= 3 + 4 * corners_outside.sum():
            raise _wrong_layout(rows, where, int(np.argmax(outside)), "corners (xyxy)")


def check_against_objects(
    sure: Boxes, overlap: Array, annotations: Annotations, where: Where
) -> None:
    """Refuse boxes that find the objects far better when read another way."""
    found, boxes = np.count_nonzero(overlap), sure.boxes
    if not len(sure) or not len(annotations):
        return
    readings = {}
    if _could_be_corners(boxes):
        readings["corners (xyxy)"] = from_corners(boxes)
    if found < len(sure) / 4:
        starts = boxes[:, :2] - boxes[:, 2:] / 2
        readings["centres and sizes (cxcywh)"] = np.hstack([starts, boxes[:, 2:]])
    for layout, reading in readings.items():
        _, other = evidence.nearest_objects(replace(sure, boxes=reading), annotations)
        if np.count_nonzero(other) >= found and evidence.clearly_better(other, overlap):
            raise _wrong_layout(sure, where, int(np.argmax(other - overlap)), layout)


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
