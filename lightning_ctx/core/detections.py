"""A whole data set as columns: the types that pass from every reader to every model and metric.

Rows point at images and classes by position in `Images` and `Classes`, never by a file's own ids.
Boxes are xywh in pixels.
"""

from dataclasses import dataclass, field, fields, replace
from decimal import ROUND_FLOOR, Context
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_DETECTIONS_PER_IMAGE = 5_000
MAX_CLASSES = 10_000
HIGHEST_FLOOR = 0.99  # leaves room above it where every score is 1
IMAGES_AT_ONCE = 2_000  # where a large set is worked through in parts

# The form of the detections that gave a model its class numbers. "ids" is any list of results.
FittedOn = Literal[
    "ids", "names", "yolo text", "ultralytics from 0", "ultralytics from 1", "ultralytics coco ids"
]


@dataclass(frozen=True)
class Classes:
    ids: tuple[int, ...]  # category ids, ascending
    names: tuple[str, ...]
    supercategories: tuple[str | None, ...]
    detector_ids: tuple[int, ...] | None = None  # the detector's number for each, where it differs
    detector_names: tuple[str, ...] | None = None  # its name for each, where any differs
    fitted_on: FittedOn = field(default="ids", compare=False)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, index: list[int]) -> Classes:
        taken: dict[str, Any] = {
            name: tuple(column[place] for place in index)
            for name, column in vars(self).items()
            if isinstance(column, tuple)
        }
        return replace(self, **taken)


@dataclass(frozen=True, eq=False)
class Images:
    """In ascending order of id, because COCO evaluation breaks tied scores in that order."""

    ids: Array  # (I,) int64, or str where ids are names
    file_names: Array  # (I,) str, "" where unknown
    sizes: Array  # (I, 2) float64: width, height
    groups: Array  # (I,) int64: equal for near copies, such as the frames of one video
    frames: Array | None = (
        None  # (I,) int64 from 0, for video: the next frame of a group has 1 more
    )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, index: Array) -> Images:
        taken = {name: column[index] for name, column in vars(self).items() if column is not None}
        return Images(**taken)

    @classmethod
    def numbered(cls, sizes: Array) -> Images:
        """Unnamed, unrelated images of the given (width, height)."""
        number = np.arange(len(sizes))
        return cls(number + 1, np.full(len(sizes), ""), np.asarray(sizes, np.float64), number)


@dataclass(frozen=True, eq=False)
class Boxes:
    images: Images
    classes: Classes
    image: Array  # (N,) int64, position in `images`
    label: Array  # (N,) int64, position in `classes`
    boxes: Array  # (N, 4) float64

    def __len__(self) -> int:
        return len(self.image)

    def take(self, rows: Array | slice) -> Self:
        """Some rows, by index, mask or slice, over the same images and classes."""
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        taken: dict[str, Any] = {
            name: column[rows] for name, column in columns.items() if isinstance(column, np.ndarray)
        }
        return replace(self, **taken)

    def on_images(self, index: Array) -> Self:
        """The part of the set on the images at the given ascending positions."""
        position = np.full(len(self.images), -1)
        position[index] = np.arange(len(index))
        part = self.take(position[self.image] >= 0)
        return replace(part, images=self.images.take(index), image=position[part.image])

    def on_classes(self, index: list[int]) -> Self:
        """The part of the set in the classes at the given positions."""
        position = np.full(len(self.classes), -1)
        position[index] = np.arange(len(index))
        part = self.take(position[self.label] >= 0)
        return replace(part, classes=self.classes.take(index), label=position[part.label])

    def counts(self) -> Array:
        """(I,) the number of rows on each image."""
        return np.bincount(self.image, minlength=len(self.images))


@dataclass(frozen=True, eq=False)
class Annotations(Boxes):
    area: Array  # (N,) float64
    crowd: Array  # (N,) bool: crowds and difficult objects, which count neither way

    def objects_per_class(self) -> Array:
        return np.bincount(self.label[~self.crowd], minlength=len(self.classes))


@dataclass(frozen=True, eq=False)
class Detections(Boxes):
    """Rows keep the order of their file."""

    scores: Array  # (N,) float64
    class_scores: Array | None = None  # (N, C) float16, columns as in `classes`
    members: Array | None = None  # (N, M, 6) once linked; see members.py

    def reaching(self, score: float) -> Array:
        """(N,) bool, in float32, so that 0.1 reaches 0.1 whichever way it was stored."""
        return self.scores.astype(np.float32) >= np.float32(score)

    def floor(self) -> float:
        """Where the detector's output was cut: its lowest score, rounded down to two digits."""
        lowest = str(self.scores.min(initial=HIGHEST_FLOOR))
        return float(Context(prec=2, rounding=ROUND_FLOOR).create_decimal(lowest))

    def as_objects(self) -> Annotations:
        """These rows as true objects, so that other rows can be matched to them."""
        area, crowd = self.boxes[:, 2:].prod(axis=1), np.zeros(len(self), bool)
        return Annotations(
            self.images, self.classes, self.image, self.label, self.boxes, area, crowd
        )

    def followed_by(self, more: Detections) -> Self:
        """These rows and then those, which are on the same images and classes."""
        joined: dict[str, Any] = {
            name: np.concatenate([column, getattr(more, name)])
            for name, column in vars(self).items()
            if isinstance(column, np.ndarray)
        }
        return replace(self, **joined)

    def on_classes(self, index: list[int]) -> Self:
        part = super().on_classes(index)
        vectors = part.class_scores
        return part if vectors is None else replace(part, class_scores=vectors.take(index, axis=1))

    def ranking(self) -> Array:
        """(N,) rows by image, then best first. Ties go by content, so file order plays no part."""
        order = np.lexsort((-self.scores, self.image))
        same = (np.diff(self.scores[order]) == 0) & (np.diff(self.image[order]) == 0)
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        if len(tied):
            rows = order[tied]
            content = (*self.boxes[rows].T, self.label[rows], -self.scores[rows], self.image[rows])
            order[tied] = rows[np.lexsort(content)]
        return order


def ranks_in_runs(keys: Array) -> Array:
    """(N,) each element's place within its run of equal keys: [7, 7, 9] gives [0, 1, 0]."""
    position = np.arange(len(keys))
    starts = np.ones(len(keys), bool)
    starts[1:] = keys[1:] != keys[:-1]
    return position - np.maximum.accumulate(np.where(starts, position, 0))


def expand_ranges(starts: Array, lengths: Array) -> Array:
    """The ranges [start, start + length), one after another."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - ends + lengths, lengths)
