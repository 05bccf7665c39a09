"""YOLO text: a file for each image, with rows of `class cx cy w h [conf]` in shares of its size."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import to_centres
from lightning_ctx.formats import text_rows
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    Edit,
    ImageEntry,
)
from lightning_ctx.formats.values import refuse
from lightning_ctx.formats.yolo_shapes import BOX, detection_boxes, label_boxes


def read_annotations(
    path: Path,
    images: list[ImageEntry],
    labels: list[Path | None],
    listed: list[ClassEntry] | None,
    keypoint_numbers: int | None,
) -> AnnotationTable:
    """The objects in `labels`, which holds a file or None for each of `images`."""
    labelled = {place: label for place, label in enumerate(labels) if label}
    if not labelled:
        raise InputError(f"{path}: found no label file for any of {len(images):,} images")
    rows = text_rows.read_rows(list(labelled.values()))
    boxes = label_boxes(rows, keypoint_numbers)
    distinct = text_rows.distinct_labels(path, rows, rows.at(0), boxes)
    rows, boxes = rows.take(distinct), boxes[distinct]
    images = [
        one if place in labelled else replace(one, labelled=False)
        for place, one in enumerate(images)
    ]

    classes, label = _classes(rows)
    if listed:
        places = {entry.number: place for place, entry in enumerate(listed)}
        in_list = np.array([places.get(entry.number, -1) for entry in classes], np.int64)
        classes, label = listed, in_list[label]
        cause = f"class {{:g}} is not among the {len(listed)} names, counted from 0"
        refuse(label < 0, rows.where, rows.at(0), cause)
    image = np.array(list(labelled))[rows.file]
    return AnnotationTable(
        path, images, classes, image, label, boxes, rows.where, True, lists_classes=bool(listed)
    )


def read_detections(
    folder: Path, paths: list[Path], keypoint_numbers: int | None
) -> DetectionTable:
    rows = text_rows.read_rows(paths, limited=True)
    boxes, score_column, polygon = detection_boxes(rows, keypoint_numbers)
    scores = rows.at(score_column)
    read, places = text_rows.without_reruns(folder, rows, rows.at(0), boxes, scores)
    rows, boxes, scores = rows.take(read), boxes[read], scores[read]
    classes, label = _classes(rows)

    def rewrite(out: Path, edit: Edit) -> None:
        def edited(row: int, name: str, text: str) -> tuple[str, str]:
            fields, column = text.split(), score_column[read[row]]
            fields[column] = repr(float(edit.scores[row]))
            if edit.moved[row] and polygon[read[row]]:
                fields[1:column] = _stretched(fields[1:column], boxes[row], edit.boxes[row])
            elif edit.moved[row]:
                x, y, width, height = edit.boxes[row].tolist()
                fields[1:5] = map(repr, (x + width / 2, y + height / 2, width, height))
            if edit.relabelled[row]:
                fields[0] = str(edit.classes[edit.label[row]].number)
            return name, " ".join(fields)

        added: Iterable[tuple[str, str]] = ()
        if new := edit.added:
            if (score_column != 1 + BOX).any():
                raise InputError(f"{folder}: has keypoints or polygons, which an added row lacks")
            numbers = np.array([entry.number for entry in new.classes])[new.label]
            names = (new.images[image].file_name for image in new.image)
            added = zip(names, lines(numbers, new.boxes, new.scores), strict=True)
        text_rows.rewrite(folder, paths, out, edit, edited, places, added)

    return DetectionTable(
        path=folder,
        images=text_rows.images_of(folder, paths),
        classes=classes,
        image=rows.file,
        label=label,
        boxes=boxes,
        where=rows.where,
        relative=True,
        scores=scores,
        rewrite=rewrite,
        keypoint_numbers=keypoint_numbers,
    )


def lines(numbers: Array, boxes: Array, scores: Array) -> Iterator[str]:
    """Of detections whose xywh boxes are shares of their image's size."""
    values = np.column_stack([to_centres(boxes), scores])
    for number, row in zip(numbers.tolist(), values, strict=True):
        yield " ".join(map(repr, [number, *row.tolist()]))


def _stretched(polygon: list[str], old: Array, new: Array) -> list[str]:
    """A polygon's only box is its bounding box, so it moves with that."""
    points = np.array(polygon, np.float64).reshape(-1, 2)
    scale = np.divide(new[2:], old[2:], out=np.ones(2), where=old[2:] > 0)
    return list(map(repr, (new[:2] + (points - old[:2]) * scale).ravel().tolist()))


def _classes(rows: text_rows.Rows) -> tuple[list[ClassEntry], Array]:
    column = rows.at(0)
    whole = (column == np.rint(column)) & (column >= 0)
    refuse(~whole, rows.where, column, "the class {} is not a whole number from 0 up")
    numbers, label = np.unique(column, return_inverse=True)
    return [ClassEntry(int(number)) for number in numbers], label
