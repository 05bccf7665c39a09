"""Checks on a whole file, whatever its format. A refusal names the file, the row and the cause."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import (
    MAX_CLASSES,
    MAX_DETECTIONS_PER_IMAGE,
    Annotations,
    Array,
    Boxes,
    Detections,
)
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats.table import AnnotationTable, DetectionTable, Table
from lightning_ctx.formats.values import MAX_PIXELS, check_finite, check_scores, refuse

ROWS_TO_SEE_A_COPY, SCORE_ROUNDING, BOX_ROUNDING = 20, 0.001, 1.0
USUAL_CUT, ROWS_TO_SEE_A_CUT = 0.25, 20


def check_class_count(path: Path, classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(f"{path}: more classes than the limit of {MAX_CLASSES:,}")


def _check_table(table: Table) -> None:
    check_class_count(table.path, len(table.classes))
    check_finite(table.boxes, table.where)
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


def refuse_copies(paths: Sequence[Path | str], sources: Sequence[Detections]) -> None:
    """A source given twice, whatever its name, form and order of rows."""
    for (path, one), (other_path, other) in combinations(zip(paths, sources, strict=True), 2):
        if _same_rows(one, other):
            raise InputError(
                f"{other_path}: holds the same detections as {path}; give each source once"
            )


def _same_rows(one: Detections, other: Detections) -> bool:
    """Among many rows, rounding does not hide a copy."""
    if not len(one) or not np.array_equal(one.counts(), other.counts()):
        return False
    rounded = len(one) >= ROWS_TO_SEE_A_COPY

    def alike(own: Array, theirs: Array, rounding: float) -> bool:
        difference = own[np.lexsort((own, one.image))] - theirs[np.lexsort((theirs, other.image))]
        return bool(np.abs(difference).max() <= (rounding if rounded else 0))

    sides = zip(one.boxes.T, other.boxes.T, strict=True)
    return alike(one.scores, other.scores, SCORE_ROUNDING) and all(
        alike(own, theirs, BOX_ROUNDING) for own, theirs in sides
    )


def note_bare_images(path: Path, rows: Boxes, annotations: Annotations) -> None:
    """No file records whether a detector saw an image and found nothing, or never saw it."""
    with_objects = annotations.counts() > 0
    bare = np.count_nonzero(with_objects & (rows.counts() == 0))
    if len(rows) and 2 * bare > np.count_nonzero(with_objects):
        say(
            f"warning: {path}: {bare:,} images with objects have no detections, so those objects "
            "count as missed; if the detector ran on one split, give its folder or list with "
            "--images"
        )


def note_missing_weak_rows(path: Path, scores: Array) -> None:
    if len(scores) >= ROWS_TO_SEE_A_CUT and USUAL_CUT <= scores.min() < USUAL_CUT + 0.02:
        say(
            f"{path}: no score is under {USUAL_CUT}, where `yolo predict` cuts. Save the weak "
            "detections too (conf=0.001): they add AP, and rescoring can raise them. Ultralytics "
            "may print a higher AP for a cut file, as older releases draw the precision curve on "
            "to full recall"
        )
