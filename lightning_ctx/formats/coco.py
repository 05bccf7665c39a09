"""COCO JSON: annotations, lists of results, Ultralytics' predictions, full files with scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from msgspec.structs import astuple

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import checks, json_rows
from lightning_ctx.formats.table import (
    ADDED,
    Added,
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    Distinct,
    Edit,
    ImageEntry,
    as_key,
    rows_of,
    stem,
)

Id = int | float | str
Document = dict[str, Raw]


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None  # all that LVIS gives for a name
    width: float | None = None
    height: float | None = None
    labelled: bool | None = None
    labeled: bool | None = None


class _Category(msgspec.Struct, gc=False):
    id: int
    name: str | int | None = None
    supercategory: str | int | None = None


class _Box(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """Not a tuple: a tuple for each row would keep the garbage collector busy."""

    x: float
    y: float
    width: float
    height: float


class _Row(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: _Box


class _Object(_Row, gc=False):
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class _Result(_Row, gc=False):
    score: float | None = None
    file_name: str | None = None


def read_images(path: Path) -> list[ImageEntry]:
    document = json_rows.outline(path)
    if isinstance(document, list) or "images" not in document:
        raise InputError(f"{path}: has no `images`, so it gives no image sizes")
    return _images(path, document)


def read_categories(path: Path) -> list[ClassEntry]:
    document = json_rows.outline(path)
    return [] if isinstance(document, list) else _categories(path, document)


def read_annotations(path: Path) -> AnnotationTable:
    document = json_rows.outline(path)
    if isinstance(document, list):
        raise InputError(
            f"{path}: a list of detections, not annotations; are the two files swapped?"
        )
    if "images" not in document:
        raise InputError(f"{path}: not COCO annotations: it has no `images`")
    rows = _rows(path, document)
    columns = _Columns(path, len(rows))
    area, crowd = np.empty(len(rows)), np.empty(len(rows), bool)
    ignored = np.zeros(len(rows), bool)
    for span, block in json_rows.blocks(path, rows, _Object):
        columns.add(span, block, [row.image_id for row in block])
        area[span] = [row.area for row in block]  # None becomes NaN
        crowd[span] = [row.iscrowd for row in block]
        if any(flags := [row.ignore for row in block]):
            ignored[span] = flags
    if count := np.count_nonzero(ignored & ~crowd):
        say(
            f'{path}: {count:,} objects with "ignore" count neither way, like crowds; '
            "pycocotools overwrites that key and counts them, so its figures differ"
        )

    listed = _images(path, document)
    images, image = _look_up_images(listed, [ImageEntry(id) for id in columns.images.values()])
    categories = _categories(path, document)
    classes, label = _look_up_classes(categories, columns.classes.values())
    image, label = image[columns.image], label[columns.label]
    where = rows_of(path)
    if len(images) > len(listed):
        row = int(np.argmax(image >= len(listed)))
        raise InputError(f"{where(row)}: image {images[image[row]]} is not in `images`")
    if categories and len(classes) > len(categories):
        row = int(np.argmax(label >= len(categories)))
        raise InputError(
            f"{where(row)}: class {classes[label[row]]} is not in `categories`"
            + _shift_hint(categories, [classes[place] for place in np.unique(label)])
        )
    return AnnotationTable(
        *(path, images, classes, image, label, columns.boxes, where),
        area=area,
        crowd=crowd | ignored,
        lists_classes=bool(categories),
    )


def _shift_hint(categories: list[ClassEntry], used: list[ClassEntry]) -> str:
    ids = {entry.number or 0 for entry in categories}
    for shift in 1, -1:
        if all(entry.number is not None and entry.number + shift in ids for entry in used):
            return (
                f"; the categories are listed from {min(ids)}, and the objects seem numbered from "
                f"{min(ids) - shift}: renumber one or the other"
            )
    return ""


def read_detections(path: Path) -> DetectionTable:
    content = json_rows.outline(path)
    document, rows = ({}, content) if isinstance(content, list) else (content, _rows(path, content))
    columns, scores, where = _Columns(path, len(rows)), np.empty(len(rows)), rows_of(path)
    for span, block in json_rows.blocks(path, rows, _Result):
        keys = [(row.image_id, row.file_name) if row.file_name else row.image_id for row in block]
        columns.add(span, block, keys)
        given = [row.score for row in block]
        scores[span] = given
        if np.isnan(scores[span]).any() and None in given:
            row = span.start + given.index(None)
            hint = "; are these annotations, and the two files swapped?" if row == 0 else ""
            raise InputError(f"{where(row)}: has no score{hint}")

    used = [
        ImageEntry(*key if isinstance(key, tuple) else [key]) for key in columns.images.values()
    ]
    images, image = _look_up_images(_images(path, document), used)
    classes, label = _look_up_classes(_categories(path, document), columns.classes.values())
    return DetectionTable(
        *(path, images, classes, image[columns.image], label[columns.label], columns.boxes, where),
        scores=scores,
        rewrite=partial(_rewrite, path, document, rows),
        lists_images="images" in document,
        bare_json=not document,
        names_files=not document and all(map(_id_is_stem, images)),
    )


def _id_is_stem(image: ImageEntry) -> bool:
    return as_key(image.id) == as_key(stem(image.file_name))


class _Columns:
    """What objects and results have in common."""

    def __init__(self, path: Path, rows: int) -> None:
        self.path = path
        self.images, self.classes = Distinct(), Distinct()
        self.image, self.label = np.empty(rows, np.int64), np.empty(rows, np.int64)
        self.boxes = np.empty((rows, 4))

    def add(self, span: slice, block: list[Any], images: list[Any]) -> None:
        self.image[span] = self.images.places(images)
        self.label[span] = self.classes.places([row.category_id for row in block])
        checks.check_class_count(self.path, len(self.classes))
        numbers = chain.from_iterable(map(astuple, [row.bbox for row in block]))
        self.boxes[span] = np.fromiter(numbers, np.float64, 4 * len(block)).reshape(-1, 4)


def _member(path: Path, document: Document, key: str, kind: Any) -> list[Any]:
    text = document.get(key, Raw(b"null"))
    return json_rows.decode(path, f"`{key}`", text, list[kind] | None) or []


def _rows(path: Path, document: Document) -> list[Raw]:
    if "annotations" not in document:
        raise InputError(f"{path}: has no `annotations`")
    return _member(path, document, "annotations", Raw)


def _images(path: Path, document: Document) -> list[ImageEntry]:
    typed = _member(path, document, "images", _Image)
    untyped = _member(path, document, "images", dict[str, Any])
    return [
        ImageEntry(
            image.id,
            image.file_name or (image.coco_url or "").rpartition("/")[2],
            image.width or 0.0,
            image.height or 0.0,
            fields,
            labelled=image.labeled if image.labelled is None else image.labelled,
        )
        for image, fields in zip(typed, untyped, strict=True)
    ]


def _categories(path: Path, document: Document) -> list[ClassEntry]:
    def text(value: str | int | None) -> str | None:
        return None if value in (None, "") else str(value)

    return [
        ClassEntry(category.id, text(category.name), text(category.supercategory))
        for category in _member(path, document, "categories", _Category)
    ]


def _look_up_images(
    listed: list[ImageEntry], used: list[ImageEntry]
) -> tuple[list[ImageEntry], Array]:
    """The listed images followed by any others in use, and where each one in use is."""
    images = list(listed)
    places: dict[Any, int] = {as_key(image.id): place for place, image in enumerate(listed)}
    places |= {image.id: place for place, image in enumerate(listed)}
    found = []
    for image in used:
        place = places.get(image.id, places.get(as_key(image.id)))
        if place is None:
            place = len(images)
            images.append(image)
        elif image.file_name and not images[place].file_name:
            images[place] = replace(images[place], file_name=image.file_name)
        found.append(place)
    return images, np.array(found, np.int64)


def _look_up_classes(listed: list[ClassEntry], used: list[Id]) -> tuple[list[ClassEntry], Array]:
    """The listed classes followed by any others in use, and where each one in use is."""
    classes = list(listed)
    places: dict[Any, int] = {entry.number: place for place, entry in enumerate(listed)}
    keys = [as_key(value) for value in used]
    for key in keys:
        if key not in places:
            places[key] = len(classes)
            classes.append(ClassEntry(key) if isinstance(key, int) else ClassEntry(name=key))
    return classes, np.array([places[key] for key in keys], np.int64)


def _rewrite(path: Path, document: Document, rows: list[Raw], out: Path, edit: Edit) -> None:
    def edited() -> Iterator[list[dict[str, Any]]]:
        block: list[dict[str, Any]]
        for span, block in json_rows.blocks(path, rows, dict[str, Raw]):
            for row, score in zip(block, edit.scores[span].tolist(), strict=True):
                row["score"] = score
            moved = edit.moved[span]
            boxes = edit.boxes[span][moved].tolist()
            for row, box in zip(compress(block, moved), boxes, strict=True):
                row["bbox"] = box
            for place in np.flatnonzero(edit.relabelled[span]):
                entry = edit.classes[edit.label[span.start + place]]
                block[place]["category_id"] = entry.as_written
            yield list(compress(block, edit.keep[span]))
        if edit.added:
            yield from _added_rows(path, rows, edit.added)

    pieces = json_rows.encode_list(edited())
    if document:
        members: dict[str, Any] = {
            key: pieces if key == "annotations" else [bytes(text)] for key, text in document.items()
        }
        pieces = json_rows.encode_object(members)
    json_rows.write(out, pieces)


def _added_rows(path: Path, rows: list[Raw], added: Added) -> Iterator[list[dict[str, Any]]]:
    """With those of COCO's other keys that the file's first row has."""
    keys = json_rows.decode(path, "row 1", rows[0], dict[str, Raw]).keys()
    last_id = 0
    if "id" in keys:
        for _, block in json_rows.blocks(path, rows, dict[str, Any]):
            last_id = max([last_id, *(row["id"] for row in block if type(row.get("id")) is int)])
    for id, (image, entry, box, score) in enumerate(added.rows(), last_id + 1):
        row = {"image_id": image.id, "category_id": entry.as_written, "bbox": box.tolist()}
        area = float(box[2] * box[3])
        more = {"id": id, "file_name": image.file_name, "area": area, "iscrowd": 0}
        yield [row | {"score": score, ADDED: True} | {k: more[k] for k in more if k in keys}]
