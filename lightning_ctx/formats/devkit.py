"""VOC devkit results, as Darknet writes them: a file a class, rows of `image score x1 y1 x2 y2`."""

import re
from array import array
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import checks, text_rows
from lightning_ctx.formats.table import ClassEntry, DetectionTable, Distinct, Edit, ImageEntry
from lightning_ctx.formats.values import RELATIVE
from lightning_ctx.formats.voc import from_voc, to_voc

_PREFIX = re.compile(r"(comp\d+\S*?_)?det_[^_]+_(?=.)", re.IGNORECASE)  # comp4_det_test_


def _prefix(path: Path) -> str:
    match = _PREFIX.match(path.stem)
    return match[0] if match else ""


def recognises(paths: list[Path]) -> bool:
    """YOLO rows also have six columns, but begin with a class number and end with a score."""
    if all(_prefix(path).lower().startswith("comp") for path in paths):
        return True
    fields = next((text.split() for path in paths for _, text in text_rows.lines(path)), [])
    try:
        score, _, _, right, bottom = map(float, fields[-5:])
    except ValueError:
        return False
    return len(fields) >= 6 and 0 <= score <= 1 and min(right, bottom) > RELATIVE


def read_detections(folder: Path, paths: list[Path]) -> DetectionTable:
    rows, images, image = text_rows.Rows(), Distinct(), array("q")
    classes = [ClassEntry(name=path.stem.removeprefix(_prefix(path))) for path in paths]
    files: dict[ClassEntry, Path] = {}
    counts: Counter[str] = Counter()
    for path, entry in zip(paths, classes, strict=True):
        if files.setdefault(entry, path) != path:
            raise InputError(f"{folder}: {files[entry].name} and {path.name} are for one class")
        rows.start(path)
        for line, text in text_rows.lines(path):
            name, *fields = text.rsplit(None, 5)  # an image's name may hold spaces
            if len(fields) < 5:
                raise InputError(
                    f"{path}, line {line}: {len(fields) + 1} columns, where "
                    "`image score x1 y1 x2 y2` belongs"
                )
            counts[name] += 1
            if counts[name] > MAX_DETECTIONS_PER_IMAGE:
                raise checks.crowded(folder, name)
            image.append(images.place(name))
            rows.add(line, text_rows.numbers(path, line, fields))
    values, named = rows.values(5), [ImageEntry(name, name) for name in images.values()]
    return DetectionTable(
        *(folder, named, classes, np.array(image, np.int64), rows.file()),
        boxes=from_voc(values[:, 1:]),
        where=rows.where,
        scores=values[:, 0].copy(),
        rewrite=partial(_rewrite, folder, files),
    )


def _rewrite(folder: Path, files: dict[ClassEntry, Path], out: Path, edit: Edit) -> None:
    corners, paths = to_voc(edit.boxes), list(files.values())
    texts: dict[str, list[str]] = {path.name: [] for path in paths}
    rows = ((path.name, text) for path in paths for _, text in text_rows.lines(path))
    for row, (score, (name, text)) in enumerate(zip(edit.scores.tolist(), rows, strict=True)):
        if not edit.keep[row]:
            continue
        fields = text.rsplit(None, 5)
        fields[1] = repr(score)
        if edit.moved[row]:
            fields[2:] = map(repr, corners[row].tolist())
        if edit.relabelled[row]:  # the class is the file, so the row moves to another
            entry = edit.classes[edit.label[row]]
            name = files[entry].name if entry in files else f"{_prefix(paths[0])}{entry.name}.txt"
            if Path(name).name != name:
                raise InputError(f"{out}: the class {entry} cannot be a file's name")
        texts.setdefault(name, []).append(" ".join(fields))
    text_rows.write_folder(folder, out, texts)
