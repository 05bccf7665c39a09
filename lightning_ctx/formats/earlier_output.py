"""A folder is replaced whole, so it may hold nothing but an earlier result for the same rows."""

from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, Classes, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.formats import sources, text_folders, text_rows
from lightning_ctx.formats.table import DetectionTable

STILL_ON_ITS_BOX = 0.3  # IoU, after --refine-boxes
MOST_ROWS = 0.9


def refuse_replacing(out: Path, table: DetectionTable) -> None:
    """Names alone would not do: true labels and another detector's rows have the same ones."""
    if text_folders.is_replaceable(out):
        return
    present = text_folders.files_under(out)
    own = {*text_rows.text_files(out), text_rows.class_list_in(out)}
    strangers = [path for path in present if path not in own]
    if strangers or not _holds_rows_of(out, table):
        raise InputError(
            f"{out}: holds files that are not an earlier result for these detections, such as "
            f"{(strangers or present)[0].name}; name a new or empty folder"
        )


def _holds_rows_of(out: Path, table: DetectionTable) -> bool:
    try:
        with redirect_stderr(StringIO()):  # its notes are not about the input
            old = sources.detection_table(
                out, [entry.name or "" for entry in table.classes], table.keypoint_numbers
            )
    except InputError:
        return False
    places = {image.file_name: place for place, image in enumerate(table.images)}
    position = np.array([places.get(image.file_name, -1) for image in old.images], np.int64)
    if (position < 0).any():
        return False
    source = _as_objects(table, table.image, table.boxes)
    rows = replace(source, image=position[old.image], boxes=old.boxes)
    if (rows.counts() > source.counts()).any():
        return False
    return len(rows) == len(source) or _mostly_on(rows, source)


def _as_objects(table: DetectionTable, image: Array, boxes: Array) -> Annotations:
    images, blank = Images.numbered(np.ones((len(table.images), 2))), np.zeros(len(image), int)
    return Annotations(images, Classes((), (), ()), image, blank, boxes, blank, blank > 0)


def _mostly_on(rows: Boxes, source: Annotations) -> bool:
    found = np.unique(overlaps(rows, source, STILL_ON_ITS_BOX, same_class=False).row)
    return bool(len(found) >= MOST_ROWS * np.count_nonzero((rows.boxes[:, 2:] > 0).all(axis=1)))
