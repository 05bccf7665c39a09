"""YOLO text: a file for each image, with rows of `class cx cy w h [conf]` in shares of its size."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE, Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import checks, text_rows
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    Edit,
    ImageEntry,
    as_name,
    stem,
)
from lightning_ctx.formats.values import refuse


def swap_folder(path: Path, old: str, new: str) -> Path | None:
    """Ultralytics keeps `images/val/a.jpg` beside `labels/val/a.txt`: swap the last such part."""
    parts = list(path.absolute().parts)
    if old not in parts:
        return None
    parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def pair_by_stem(folder: Path, images: list[ImageEntry]) -> list[Path | None]:
    """Each image's label file in a folder. A label file without an image has no size."""
    labels = {as_name(path.stem): path for path in text_rows.text_files(folder)}
    stems = [stem(image.file_name) or str(image.id) for image in images]
    seen: set[str] = set()
    for name in stems:
        if name in seen and name in labels:
            raise InputError(f"{labels[name]}: several images go by the name {name!r}")
        seen.add(name)
    for name in sorted(labels.keys() - seen):
        raise InputError(f"{labels[name]}: no image goes by the name {name!r}, to give its size")
    return [labels.get(name) for name in stems]


def read_annotations(
    path: Path,
    images: list[ImageEntry],
    labels: list[Path | None],
    listed: list[ClassEntry] | None,
    keypoints: bool = False,
) -> AnnotationTable:
    """The objects in `labels`, which holds a file or None for each of `images`."""
    rows = text_rows.Rows()
    labelled = [(place, label) for place, label in enumerate(labels) if label]
    if not labelled:
        raise InputError(f"{path}: found no label file for any of {len(images):,} images")
    for _, label in labelled:
        rows.start(label)
        for line, text in text_rows.lines(label):
            values = text_rows.numbers(label, line, text.split())
            if keypoints:
                values = values[:5]
            rows.add(line, values if len(values) == 5 else _polygon_box(label, line, values))
    if len(labelled) < len(images):
        bare = len(images) - len(labelled)
        say(f"{path}: {bare:,} of {len(images):,} images have no label file, and so no objects")

    columns = rows.values(5)
    classes, label_column = _classes(columns[:, 0], rows)
    if listed:
        places = {entry.number: place for place, entry in enumerate(listed)}
        in_list = np.array([places.get(entry.number, -1) for entry in classes], np.int64)
        classes, label_column = listed, in_list[label_column]
        cause = f"class {{:g}} is not among the {len(listed)} names, counted from 0"
        refuse(label_column < 0, rows.where, columns[:, 0], cause)
    image = np.array([place for place, _ in labelled])[rows.file()]
    return AnnotationTable(
        *(path, images, classes, image, label_column, from_centres(columns[:, 1:]), rows.where),
        relative=True,
        lists_classes=bool(listed),
    )


def _polygon_box(path: Path, line: int, values: list[float]) -> list[float]:
    if len(values) < 7 or len(values) % 2 == 0:
        hint = "; are these detections, and the two folders swapped?" if len(values) == 6 else ""
        raise InputError(
            f"{path}, line {line}: {len(values)} columns, where `class cx cy w h` or a polygon "
            f"belongs{hint}"
        )
    if not all(map(math.isfinite, values)):  # min and max would pass over a NaN
        raise InputError(f"{path}, line {line}: the polygon holds a NaN or infinite number")
    (left, right), (top, bottom) = ((min(v), max(v)) for v in (values[1::2], values[2::2]))
    return [values[0], (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def read_detections(folder: Path, paths: list[Path]) -> DetectionTable:
    rows = text_rows.Rows()
    for path in paths:
        rows.start(path)
        for count, (line, text) in enumerate(text_rows.lines(path), 1):
            values = text_rows.numbers(path, line, text.split())
            if len(values) != 6:
                raise _wrong_columns(path, line, len(values))
            if count > MAX_DETECTIONS_PER_IMAGE:
                raise checks.crowded(folder, path.stem)
            rows.add(line, values)
    columns = rows.values(6)
    classes, label = _classes(columns[:, 0], rows)
    images = [ImageEntry(path.stem, path.name) for path in paths]
    return DetectionTable(
        *(folder, images, classes, rows.file(), label, from_centres(columns[:, 1:5]), rows.where),
        relative=True,
        scores=columns[:, 5].copy(),
        rewrite=partial(_rewrite, folder, paths),
    )


def _wrong_columns(path: Path, line: int, columns: int) -> InputError:
    if columns == 5:
        return InputError(
            f"{path}, line {line}: five columns, so no confidence; save confidences "
            "(Ultralytics: save_conf=True). If these are labels, the two folders are swapped"
        )
    return InputError(
        f"{path}, line {line}: {columns} columns, where `class cx cy w h conf` belongs"
    )


def _classes(column: Array, rows: text_rows.Rows) -> tuple[list[ClassEntry], Array]:
    whole = np.isfinite(column) & (column == np.rint(column)) & (column >= 0)
    refuse(~whole, rows.where, column, "the class {} is not a whole number from 0 up")
    numbers, label = np.unique(column, return_inverse=True)
    return [ClassEntry(int(number)) for number in numbers], label


def from_centres(boxes: Array) -> Array:
    with np.errstate(all="ignore"):  # infinite numbers are refused later, by row
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])


def _rewrite(folder: Path, paths: list[Path], out: Path, edit: Edit) -> None:
    centred = np.hstack([edit.boxes[:, :2] + edit.boxes[:, 2:] / 2, edit.boxes[:, 2:]])
    texts: dict[str, list[str]] = {path.name: [] for path in paths}
    rows = ((path.name, text.split()) for path in paths for _, text in text_rows.lines(path))
    for row, (score, (name, fields)) in enumerate(zip(edit.scores.tolist(), rows, strict=True)):
        if not edit.keep[row]:
            continue
        fields[5] = repr(score)
        if edit.moved[row]:
            fields[1:5] = map(repr, centred[row].tolist())
        if edit.relabelled[row]:
            fields[0] = str(edit.classes[edit.label[row]].number)
        texts[name].append(" ".join(fields))
    text_rows.write_folder(folder, out, texts)
