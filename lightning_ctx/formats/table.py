"""What a file says in its own terms, before its images and classes are joined to anything."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lightning_ctx.core.detections import Array

Key = int | str  # how a file refers to an image or a class

ADDED = "added"  # the key or the array that marks the rows that a model added
SWAPPED = "are the two swapped?"
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})(\.0*)?")
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")


def as_key(value: int | float | str) -> Key:
    """17, 17.0, "17" and "000017" are one id. Anything else is a name."""
    if isinstance(value, int) and abs(value) < 10**18:
        return value
    number = _WHOLE_NUMBER.fullmatch(str(value))
    return int(number[1]) if number else as_name(str(value))


def as_name(text: str) -> str:
    """One spelling for a name: macOS splits accents from their letters, Windows turns slashes."""
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def stem(file_name: str) -> str:
    return _EXTENSION.sub("", as_name(file_name).rpartition("/")[2])


def endings(file_name: str) -> list[str]:
    """a/b/c.jpg gives a/b/c, b/c and c."""
    parts = _EXTENSION.sub("", as_name(file_name)).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def plain_name(name: str) -> str:
    """A class's name, whatever its case and underscores."""
    return " ".join(as_name(name).casefold().replace("_", " ").split())


class Distinct:
    """Numbers values by first appearance, so that later work is per value and not per row."""

    def __init__(self) -> None:
        self._places: defaultdict[Any, int] = defaultdict(count().__next__)

    def __len__(self) -> int:
        return len(self._places)

    def place(self, value: Any) -> int:
        return self._places[value]

    def places(self, values: Iterable[Any]) -> Array:
        return np.fromiter(map(self._places.__getitem__, values), np.int64)

    def values(self) -> list[Any]:
        return list(self._places)


@dataclass(frozen=True)
class ImageEntry:
    id: Key | float
    file_name: str = ""
    width: float = 0.0  # 0 where unknown
    height: float = 0.0
    fields: dict[str, Any] = field(default_factory=dict)  # what groups can be named by
    picture: Path | None = None
    labelled: bool | None = None  # whether someone labelled it, where the annotations say

    def __str__(self) -> str:
        return repr(self.file_name or self.id)

    @property
    def location(self) -> str:
        """The longest path that is known for it."""
        return str(self.picture.absolute()) if self.picture else self.file_name

    @property
    def has_size(self) -> bool:
        return self.width > 0 and self.height > 0


@dataclass(frozen=True)
class ClassEntry:
    number: int | None = None
    name: str | None = None
    supercategory: str | None = None

    def __str__(self) -> str:
        return repr(self.number if self.name is None else self.name)

    @property
    def as_written(self) -> int | str | None:
        return self.name if self.number is None else self.number


def has_names(entries: list[ClassEntry]) -> bool:
    return any(entry.name not in (None, str(entry.number)) for entry in entries)


def counted_from_zero(listed: list[ClassEntry]) -> list[ClassEntry]:
    """A class list as YOLO numbers it: by position, and without Roboflow's parent category."""
    first, *rest = ordered = sorted(listed, key=lambda entry: entry.number or 0)
    if first.number == 0 and {entry.supercategory for entry in rest} == {first.name}:
        ordered = rest
    return [replace(entry, number=number) for number, entry in enumerate(ordered)]


@dataclass(frozen=True)
class Added:
    """Rows that a file did not have, in its own terms."""

    images: list[ImageEntry]
    classes: list[ClassEntry]
    image: Array  # (N,) position in `images`
    label: Array  # (N,) position in `classes`
    boxes: Array  # (N, 4) xywh
    scores: Array

    def rows(self) -> Iterator[tuple[ImageEntry, ClassEntry, Array, float]]:
        columns = self.image.tolist(), self.label.tolist(), self.boxes, self.scores.tolist()
        for image, label, box, score in zip(*columns, strict=True):
            yield self.images[image], self.classes[label], box, score


@dataclass(frozen=True)
class Edit:
    """What rescoring changes in a file, in the file's own units and class numbers."""

    scores: Array  # (N,)
    boxes: Array  # (N, 4) xywh
    moved: Array  # (N,) bool: rows whose box is new
    classes: list[ClassEntry]
    label: Array  # (N,) position in `classes`
    relabelled: Array  # (N,) bool
    keep: Array  # (N,) bool: the rows to write
    added: Added | None = None


class ClassScores(Protocol):
    """Class vectors, left on disk until the join says which rows and columns are wanted."""

    def read(self, rows: Array, columns: Array, width: int) -> Array: ...


@dataclass(frozen=True)
class Table:
    path: Path
    images: list[ImageEntry]
    classes: list[ClassEntry]
    image: Array  # (N,) position in `images`
    label: Array  # (N,) position in `classes`
    boxes: Array  # (N, 4) xywh
    where: Callable[[int], str]  # a row's file and place, for messages
    relative: bool = False  # boxes are shares of the image's size, not pixels


@dataclass(frozen=True, kw_only=True)
class AnnotationTable(Table):
    area: Array | None = None  # (N,), NaN where the file gives none
    crowd: Array | None = None
    lists_classes: bool = True  # False where the classes are only those that the objects show
    lists_images: bool = True  # False where the images are only those that have a label file


@dataclass(frozen=True, kw_only=True)
class DetectionTable(Table):
    scores: Array
    rewrite: Callable[[Path, Edit], None]
    class_scores: ClassScores | None = None
    keypoint_numbers: int | None = None  # what a data.yaml said follows a YOLO row's box
    lists_images: bool = False  # also those without rows, and rows can be on no others
    bare_json: bool = False  # a JSON list, with no images or categories beside it
    names_files: bool = False  # each `image_id` is its row's file stem, as in recent Ultralytics


def rows_of(path: Path) -> Callable[[int], str]:
    return lambda row: f"{path}, row {row + 1}"
