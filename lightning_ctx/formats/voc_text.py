"""Text with VOC's corners, in rows of `WORD score x1 y1 x2 y2`.

The devkit and Darknet write a file for each class, whose rows begin with an image's name.
`map_out/` has a file for each image, whose rows begin with a class's name; its labels have no
score, and may end with `difficult`.
"""

import re
from array import array
from collections import Counter
from collections.abc import Collection
from itertools import islice, starmap
from pathlib import Path
from typing import Literal

import numpy as np

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE, Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import checks, text_rows
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    Distinct,
    Edit,
    ImageEntry,
    as_key,
    plain_name,
)
from lightning_ctx.formats.values import RELATIVE
from lightning_ctx.formats.voc import classes_named, from_voc, to_voc

Kind = Literal["devkit", "map_out detections", "map_out labels"]
SAMPLE = 500  # lines
CORNERS = 4
_PREFIX = re.compile(r"(comp\d+\S*?_)?det_[^_]+_(?=.)", re.IGNORECASE)  # comp4_det_test_
_DIFFICULT = re.compile(r"\sdifficult$", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def _prefix(path: Path) -> str:
    match = _PREFIX.match(path.stem)
    return match[0] if match else ""


def _are_numbers(fields: list[str]) -> bool:
    try:
        list(map(float, fields))
    except ValueError:
        return False
    return True


def kind_of(paths: list[Path], class_names: Collection[str] = ()) -> Kind | None:
    """None for YOLO rows, which are all numbers and hold no pixels."""
    if paths and all(_prefix(path).lower().startswith("comp") for path in paths):
        return "devkit"
    sampled = (text for path in paths for _, text in islice(text_rows.lines(path), SAMPLE))
    texts = list(islice(sampled, SAMPLE))
    rows = [_DIFFICULT.sub("", text).split() for text in texts]
    rows = [row for row in rows if len(row) > CORNERS and _are_numbers(row[-CORNERS:])]
    if not rows:
        return None
    in_pixels = any(min(map(float, row[-2:])) > RELATIVE for row in rows)
    if not in_pixels and _are_numbers([row[0].replace(",", "") for row in rows]):
        return None
    scores = [row[-CORNERS - 1] for row in rows if len(row) > CORNERS + 1]
    scores = [score for score in scores if _are_numbers([score])]
    if 2 * len(scores) <= len(rows):
        return None if _are_numbers([row[0] for row in rows]) else "map_out labels"
    if _are_numbers(rows[0][:1]) and not any(0 <= float(score) <= 1 for score in scores):
        return None  # YOLO rows in pixels
    return "map_out detections" if _words_are_classes(paths, texts, class_names) else "devkit"


def _words_are_classes(paths: list[Path], texts: list[str], class_names: Collection[str]) -> bool:
    """Known names tell best. Failing those, images have digits in their names, and are many."""
    words = {plain_name(text.rsplit(None, CORNERS + 1)[0]) for text in texts}
    stems = {plain_name(path.stem.removeprefix(_prefix(path))) for path in paths}
    known = {plain_name(name) for name in class_names if not name.isdigit()}

    def likeness_to_classes(names: set[str]) -> tuple[float, bool, int]:
        return len(names & known) / len(names), not all(map(_DIGIT.search, names)), -len(names)

    return likeness_to_classes(words) > likeness_to_classes(stems)


def _read(
    folder: Path, paths: list[Path], kind: Kind
) -> tuple[text_rows.Rows, list[str], Array, Array]:
    """The rows' numbers, the distinct words, each row's word, and whether it is difficult."""
    count = CORNERS if kind == "map_out labels" else CORNERS + 1
    words, word, difficult = Distinct(), array("q"), array("b")
    seen: Counter[str] = Counter()

    def split(text: str) -> list[str]:
        if kind == "map_out labels":
            text, marks = _DIFFICULT.subn("", text)
            difficult.append(marks)
        name, *fields = text.rsplit(None, count)  # a name may hold spaces
        word.append(words.place(name))
        if kind == "devkit":
            seen[name] += 1
            if seen[name] > MAX_DETECTIONS_PER_IMAGE:
                raise checks.crowded(folder, name)
        return fields

    rows = text_rows.read_rows(paths, split, limited=kind == "map_out detections")
    if (rows.columns < count).any():
        row = int(np.argmax(rows.columns < count))
        wanted = {"devkit": "image score", "map_out detections": "name score"}.get(kind, "name")
        raise InputError(
            f"{rows.where(row)}: {rows.columns[row] + 1} columns, where `{wanted} x1 y1 x2 y2` "
            "belongs"
        )
    return rows, words.values(), np.array(word, np.int64), np.array(difficult, bool)


def read_annotations(
    folder: Path, paths: list[Path], listed: list[ClassEntry] | None
) -> AnnotationTable:
    rows, words, word, difficult = _read(folder, paths, "map_out labels")
    classes, label = classes_named(words, listed)
    return AnnotationTable(
        path=folder,
        images=text_rows.images_of(folder, paths),
        classes=classes,
        image=rows.file,
        label=label[word],
        boxes=from_voc(rows.span(0, CORNERS)),
        where=rows.where,
        crowd=difficult,
        lists_classes=bool(listed),
    )


def read_detections(folder: Path, paths: list[Path], kind: Kind) -> DetectionTable:
    rows, words, word, _ = _read(folder, paths, kind)
    places, file_of = None, {}
    if kind == "devkit":
        file_of = _class_files(folder, paths)
        images, image = [ImageEntry(name, name) for name in words], word
        classes, label = list(file_of), rows.file
    else:
        read, places = text_rows.without_reruns(folder, rows, word, rows.span(0, CORNERS + 1))
        rows = rows.take(read)
        images, image = text_rows.images_of(folder, paths), rows.file
        keys = map(as_key, words)
        classes = [ClassEntry(k) if isinstance(k, int) else ClassEntry(name=k) for k in keys]
        label = word[read]

    def rewrite(out: Path, edit: Edit) -> None:
        corners = to_voc(edit.boxes)

        def file_for(entry: ClassEntry) -> str:
            return file_of.get(entry) or _new_file(out, _prefix(paths[0]), entry)

        def added(
            image: ImageEntry, entry: ClassEntry, box: Array, score: float
        ) -> tuple[str, str]:
            numbers = " ".join(map(repr, [score, *to_voc(box[None])[0].tolist()]))
            if kind == "devkit":
                return file_for(entry), f"{image.file_name} {numbers}"
            return image.file_name, f"{entry.as_written} {numbers}"

        def edited(row: int, name: str, text: str) -> tuple[str, str]:
            fields = text.rsplit(None, CORNERS + 1)
            fields[1] = repr(float(edit.scores[row]))
            if edit.moved[row]:
                fields[2:] = map(repr, corners[row].tolist())
            if edit.relabelled[row]:
                entry = edit.classes[edit.label[row]]
                if kind == "devkit":  # the class is the file, so the row moves to another
                    name = file_for(entry)
                else:
                    fields[0] = str(entry.as_written)
            return name, " ".join(fields)

        new = starmap(added, edit.added.rows() if edit.added else ())
        text_rows.rewrite(folder, paths, out, edit, edited, places, new)

    boxes = from_voc(rows.span(1, CORNERS))
    return DetectionTable(
        folder, images, classes, image, label, boxes, rows.where, scores=rows.at(0), rewrite=rewrite
    )


def _class_files(folder: Path, paths: list[Path]) -> dict[ClassEntry, str]:
    file_of: dict[ClassEntry, str] = {}
    for path, name in zip(paths, text_rows.names_in(folder, paths), strict=True):
        entry = ClassEntry(name=path.stem.removeprefix(_prefix(path)))
        if file_of.setdefault(entry, name) != name:
            raise InputError(f"{folder}: {file_of[entry]} and {name} are for one class")
    return file_of


def _new_file(out: Path, prefix: str, entry: ClassEntry) -> str:
    name = f"{prefix}{entry.name}.txt"
    if Path(name).name != name:
        raise InputError(f"{out}: the class {entry} cannot be a file's name")
    return name
