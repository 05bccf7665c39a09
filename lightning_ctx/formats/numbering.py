"""How one detector numbers its classes in each form that it writes.

YOLO toolkits count from 0 in text and in live results. Ultralytics' JSON counted from 0 up to
8.3.40, counts from 1 since, and gives COCO's own ids on COCO.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Classes, FittedOn
from lightning_ctx.formats.table import ClassEntry, DetectionTable

# COCO numbers its 80 classes from 1 to 90, with gaps.
COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
_COCO_INDEX = {id: index for index, id in enumerate(COCO_IDS)}


@dataclass(frozen=True)
class Numbering:
    """The number that a detector gives each class. Negative, and distinct, where it has none."""

    rule: str
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, rule: str, numbers: Iterable[int | None]) -> "Numbering":
        given = enumerate(numbers)
        return cls(rule, tuple(-1 - place if n is None or n < 0 else n for place, n in given))

    def places(self, entries: list[ClassEntry]) -> Array:
        places: dict[int | None, int] = {n: place for place, n in enumerate(self.numbers)}
        return np.array([places.get(entry.number, -1) for entry in entries], np.int64)

    def applied_to(self, classes: Classes) -> Classes:
        own = None if self.numbers == classes.ids else self.numbers
        return classes if own == classes.detector_ids else replace(classes, detector_ids=own)


def live_numbers(classes: Classes) -> tuple[int, ...]:
    """The label of each of a model's classes in a live call. Negative for one that has none."""
    numbers = classes.detector_ids or classes.ids
    match classes.fitted_on:
        case "ultralytics from 1":
            return Numbering.of("", (number - 1 for number in numbers)).numbers
        case "ultralytics coco ids":
            return Numbering.of("", map(_COCO_INDEX.get, numbers)).numbers
    return numbers


def yolo_numbers(classes: Classes) -> tuple[int, ...] | None:
    """Each of a model's classes as YOLO counts it, from 0. None where that cannot be told."""
    numbers = live_numbers(classes)
    if classes.fitted_on not in ("ids", "names"):
        return numbers
    if classes.fitted_on == "ids" and numbers == COCO_IDS:
        return tuple(range(len(COCO_IDS)))
    given = sorted(number for number in _without_parent(classes, numbers) if number >= 0)
    if given[:1] == [0]:
        return numbers
    if classes.fitted_on == "ids" and given == list(range(1, len(given) + 1)):
        return Numbering.of("", (number - 1 for number in numbers)).numbers
    return None


def _without_parent(classes: Classes, numbers: tuple[int, ...]) -> tuple[int, ...]:
    """Roboflow's COCO files begin with a parent category, which its YOLO files lack."""
    has_parent = len(classes) > 1 and set(classes.supercategories[1:]) == {classes.names[0]}
    return numbers[1:] if has_parent else numbers


def ultralytics_numberings(rule: str, from_zero: tuple[int, ...]) -> dict[FittedOn, Numbering]:
    """What Ultralytics' JSON may call the classes that its text counts as `from_zero`."""
    found: dict[FittedOn, Numbering] = {
        "ultralytics from 0": Numbering(f"{rule}, from 0", from_zero),
        "ultralytics from 1": Numbering(
            f"{rule}, from 1", tuple(n + 1 if n >= 0 else n for n in from_zero)
        ),
    }
    if max(from_zero, default=0) < len(COCO_IDS):
        ids = tuple(COCO_IDS[n] if n >= 0 else n for n in from_zero)
        found["ultralytics coco ids"] = Numbering(f"{rule}, with COCO's 91 ids", ids)
    return found


def form_of(table: DetectionTable, classes: Classes, by_ultralytics: bool) -> FittedOn:
    """What a model must remember of the file that `classes` got their numbers from."""
    if any(entry.number is None for entry in table.classes):
        return "names"
    if table.relative:
        return "yolo text"
    if not by_ultralytics:
        return "ids"
    numbers = classes.detector_ids or classes.ids
    used = {entry.number for entry in table.classes}
    if 0 in used or (0 in _without_parent(classes, numbers) and not table.names_files):
        return "ultralytics from 0"
    given = {number for number in numbers if number > 0}
    has_gaps = len(given) < max(given, default=0)
    return "ultralytics coco ids" if has_gaps and given <= set(COCO_IDS) else "ultralytics from 1"
