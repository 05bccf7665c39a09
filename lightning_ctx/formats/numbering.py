"""How one detector numbers its classes in each form that it writes.

YOLO toolkits count from 0 in text and in live results. Ultralytics' JSON counted from 0 up to
8.3.40, counts from 1 since, and gives COCO's own ids on COCO.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Classes, FittedOn
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats.table import ClassEntry, DetectionTable, has_names

# COCO numbers its 80 classes from 1 to 90, with gaps.
COCO_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
ASK_FOR_CLASSES = "list the detector's classes in its own order with --classes"
_COCO_INDEX = {id: index for index, id in enumerate(COCO_IDS)}


@dataclass(frozen=True)
class Numbering:
    """The number that a detector gives each class. Negative, and distinct, where it has none."""

    rule: str
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, rule: str, numbers: Iterable[int | None]) -> Numbering:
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


def text_numbers(classes: Classes, sources: Iterable[Classes]) -> tuple[int, ...]:
    """The numbers for YOLO text: a YOLO detector's if it has every class, else the labels' own."""
    for source in sources:
        numbers = live_numbers(source)
        if source.fitted_on not in ("ids", "names") and min(_without_parent(source, numbers)) >= 0:
            return numbers
    parents = len(classes) - len(_without_parent(classes, classes.ids))
    if classes.ids[0] == 0 and not parents:
        return classes.ids
    return tuple(max(place - parents, 0) for place in range(len(classes)))


def _yolo_numbers(classes: Classes) -> tuple[int, ...] | None:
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


def numbering_by_form(
    table: DetectionTable,
    used: Array,
    model: Classes,
    listed_from_zero: tuple[int, ...] | None,
    listed_ids: Numbering | None,
) -> Numbering:
    """How a file numbers a model's classes, where no objects can show it. Doubt is refused.

    `--classes`, if given, comes as each class's place in it, and as the ids that it holds.
    """
    fitted = Numbering("as at fitting", model.detector_ids or model.ids)
    by_yolo = table.relative or table.names_files
    if not used.any() or not (by_yolo or listed_ids or model.fitted_on not in ("ids", "names")):
        return fitted
    from_zero = listed_from_zero or _yolo_numbers(model)
    if from_zero is None:
        raise InputError(
            f"{table.path}: YOLO numbers classes by their place in a list, and the detections "
            f"that the model was fitted on did not; {ASK_FOR_CLASSES}"
        )
    options = _yolo_numberings("by --classes" if listed_ids else "in the model's order", from_zero)
    if table.relative:
        return options[0]

    def complete(option: Numbering) -> bool:
        return bool((option.places(table.classes)[used] >= 0).all())

    if table.names_files:  # the releases that write `file_name` count from 1
        recent = options[1:] if max(from_zero) + 1 == len(COCO_IDS) else options[1:2]
        options = recent if any(map(complete, recent)) else options
    elif listed_ids and listed_ids.numbers != from_zero and complete(listed_ids):
        fitted_on_json = model.fitted_on.startswith("ultralytics")
        options = [*options, listed_ids] if fitted_on_json else [listed_ids]
    if (
        model.fitted_on not in ("yolo text", "names")
        and _among(fitted, options)
        and complete(fitted)
    ):
        return fitted
    readings = {one.places(table.classes)[used].tobytes(): one for one in reversed(options)}
    *others, likeliest = [one for one in readings.values() if complete(one)] or options[:1]
    if others:
        raise InputError(
            f"{table.path}: cannot tell whether its classes are numbered {likeliest.rule} or "
            f"{others[-1].rule}; fit on detections in this form, or give --classes a COCO file "
            "whose categories have these ids"
        )
    return likeliest


def _among(numbering: Numbering, options: list[Numbering]) -> bool:
    return any(numbering.numbers == option.numbers for option in options)


def _yolo_numberings(rule: str, from_zero: tuple[int, ...]) -> list[Numbering]:
    """From 0, from 1 and, for 80 classes or fewer, by COCO's ids."""
    found = [
        Numbering(f"{rule}, from 0", from_zero),
        Numbering(f"{rule}, from 1", tuple(n + 1 if n >= 0 else n for n in from_zero)),
    ]
    if max(from_zero) < len(COCO_IDS):
        ids = tuple(COCO_IDS[n] if n >= 0 else n for n in from_zero)
        found.append(Numbering(f"{rule}, with COCO's 91 ids", ids))
    return found


def form_of(table: DetectionTable, classes: Classes, by_ultralytics: bool) -> FittedOn:
    """What a model must remember of the file that `classes` got their numbers from."""
    if has_names(table.classes):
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
