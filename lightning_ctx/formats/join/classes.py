"""Which class is which: by name where both sides have names, else by the detector's numbering."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array, Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import checks, evidence
from lightning_ctx.formats.evidence import Votes
from lightning_ctx.formats.join.synonyms import borne_out, with_synonyms
from lightning_ctx.formats.numbering import (
    ASK_FOR_CLASSES,
    COCO_IDS,
    Numbering,
    live_numbers,
    numbering_by_form,
)
from lightning_ctx.formats.table import (
    ClassEntry,
    DetectionTable,
    Table,
    counted_from_zero,
    has_names,
    plain_name,
)

ENOUGH_VOTES = 10


def to_classes(path: Path, entries: list[ClassEntry]) -> tuple[Classes, Array]:
    """The entries in order of id, and each one's position. Bare names are numbered from 1."""
    checks.check_class_count(path, len(entries))
    last = max((entry.number for entry in entries if entry.number is not None), default=0)
    bare = sorted({entry.name or "" for entry in entries if entry.number is None})
    given = {name: last + place for place, name in enumerate(bare, 1)}
    numbers = [given[e.name or ""] if e.number is None else e.number for e in entries]
    by_id: dict[int, ClassEntry] = {}
    for number, entry in zip(numbers, entries, strict=True):
        if by_id.setdefault(number, entry).name != entry.name:
            raise InputError(f"{path}: the classes {by_id[number]} and {entry} share id {number}")
    ids = sorted(by_id)
    classes = Classes(
        ids=tuple(ids),
        names=tuple(by_id[id].name or str(id) for id in ids),
        supercategories=tuple(by_id[id].supercategory for id in ids),
    )
    return classes, np.searchsorted(ids, numbers).astype(np.int64)


def entries_of(classes: Classes) -> list[ClassEntry]:
    return [
        ClassEntry(id, None if name == str(id) else name)
        for id, name in zip(classes.ids, classes.names, strict=True)
    ]


def by_name(entries: list[ClassEntry], classes: Classes) -> Array:
    """Each entry's position in `classes`, or -1.

    Roboflow's parent category may share its name with a real one, which comes after it.
    """
    loose = {plain_name(name): place for place, name in enumerate(classes.names)}
    exact = {name: place for place, name in enumerate(classes.names)}
    repeated = len(exact) < len(classes)
    for place, name in enumerate(classes.detector_names or ()):
        if name != classes.names[place]:
            exact[name] = loose[plain_name(name)] = place
    both = {pair: place for place, pair in enumerate(zip(classes.ids, classes.names, strict=True))}
    names = [entry.name or str(entry.number) for entry in entries]
    places = [exact.get(name, loose.get(plain_name(name), -1)) for name in names]
    if repeated and len(set(names)) < len(names):
        pairs = zip(entries, names, places, strict=True)
        places = [both.get((entry.number or 0, name), place) for entry, name, place in pairs]
    return np.array(places, np.int64)


def places_by_name(classes: Classes, names: Mapping[int, str]) -> dict[int, int]:
    """A live detector's {number: name} as {number: position in a model's classes}.

    Names decide where the model has any. Numbers whose class the model lacks are left out.
    """
    entries = [ClassEntry(number, name) for number, name in names.items()]
    if has_names(entries) and has_names(entries_of(classes)):
        places = by_name(entries, classes)
    else:
        places = Numbering("", live_numbers(classes)).places(entries)
    return {n: place for n, place in zip(names, places.tolist(), strict=True) if place >= 0}


def _numbering(rule: str, places: Array, numbers: Sequence[int | None], count: int) -> Numbering:
    given = [-1 - place for place in range(count)]
    for place, number in zip(places.tolist(), numbers, strict=True):
        if place >= 0 and number is not None:
            given[place] = number
    return Numbering(rule, tuple(given))


def _known_numbering(classes: Classes, model: Classes) -> Numbering:
    entries = entries_of(model)
    named = has_names(entries) and has_names(entries_of(classes))
    places = by_name(entries, classes) if named else Numbering("", classes.ids).places(entries)
    return _numbering("as at fitting", places, model.detector_ids or model.ids, len(classes))


def _usual_numberings(classes: Classes) -> list[Numbering]:
    ids, count = classes.ids, len(classes)
    found = [
        Numbering("by id", ids),
        Numbering("counted from 0", tuple(range(count))),
        Numbering("counted from 1", tuple(range(1, count + 1))),
        Numbering("counted from 0 after a parent class", tuple(range(-1, count - 1))),
        Numbering("as the id less 1", tuple(id - 1 for id in ids)),
        Numbering("as the id plus 1", tuple(id + 1 for id in ids)),
    ]
    if count <= len(COCO_IDS):  # Darknet's JSON gives these ids to any set's classes
        found.append(Numbering("by COCO's 91 ids", COCO_IDS[:count]))
    if ids and ids[0] >= 0 and ids[-1] <= 91:
        places = found[0].places([ClassEntry(id) for id in COCO_IDS])
        found.append(_numbering("as COCO's 80 classes", places, range(len(COCO_IDS)), count))
    return found


def _listed_numberings(classes: Classes, listed: list[ClassEntry]) -> list[Numbering]:
    places, numbers = by_name(listed, classes), [entry.number or 0 for entry in listed]
    options = {"by --classes": numbers, "by --classes, from 1": [n + 1 for n in numbers]}
    if len(listed) <= len(COCO_IDS):
        options["by --classes, with COCO's 91 ids"] = list(COCO_IDS[: len(listed)])
    return [_numbering(rule, places, given, len(classes)) for rule, given in options.items()]


def with_detector_names(
    table: DetectionTable,
    used: Array,
    classes: Classes,
    listed: list[ClassEntry] | None,
    model: Classes | None,
    votes: Votes,
    provisional: Array,
) -> Classes:
    """`provisional` marks classes that are there only because the detector names them."""
    if model and model.detector_names and model.names == classes.names:
        return replace(classes, detector_names=model.detector_names)
    by_list = listed and all(entry.number is not None for entry in table.classes)
    entries = listed if listed and by_list else table.classes
    if not (has_names(entries) and has_names(entries_of(classes))):
        return classes
    places = by_name(entries, classes)
    about_entries = None if by_list else votes
    if by_list and (places >= 0).all() and provisional[places].any():
        found, _ = match_classes(table, used, classes, listed, model, votes)
        in_list = np.full(len(classes), -1)
        in_list[places] = np.arange(len(places))
        about_entries = Votes(in_list[found[votes.said]], votes.true)
    places[provisional[places]] = -1
    return with_synonyms(classes, entries, places, about_entries)


def check_synonyms(table: Table, classes: Classes, places: Array, votes: Votes) -> None:
    if classes.detector_names and not borne_out(classes, places, votes):
        pairs = zip(classes.detector_names, classes.names, strict=True)
        shown = ", ".join([f"{own!r} for {name!r}" for own, name in pairs if own != name][:5])
        raise InputError(
            f"{table.path}: some of the detector's classes are not among the annotations' classes, "
            f"and the overlaps do not bear out reading them by position ({shown}); give --classes "
            "the annotations' names in the detector's order"
        )


def match_classes(
    table: DetectionTable,
    used: Array,
    classes: Classes,
    listed: list[ClassEntry] | None,
    model: Classes | None,
    votes: Votes | None,
) -> tuple[Array, Numbering]:
    """Each of the table's classes' position in `classes`, and the numbering that gives it.

    `used` marks the table's classes that must be found. Without `votes` there are no annotations,
    and `classes` is a model's.
    """
    entries, owner = table.classes, "the model's" if votes is None else "the annotations'"
    numbers = [entry.number for entry in entries]
    named = has_names(entries_of(classes))
    known = [_known_numbering(classes, model)] if model else []
    places = by_name(entries, classes)
    own_names = named and has_names(entries) and (not listed or (places[used] >= 0).all())
    if None in numbers or own_names:
        numbering = _numbering("by name", places, numbers, len(classes))
        if None in numbers:
            numbering = Numbering("by name", known[0].numbers if known else classes.ids)
    elif votes is None:
        from_zero = own_ids = None
        if listed and named:
            from_zero = _listed_numberings(classes, counted_from_zero(listed))[0].numbers
            own_ids = _listed_numberings(classes, listed)[0]
        numbering = numbering_by_form(table, used, classes, from_zero, own_ids)
        places = numbering.places(entries)
    else:
        if listed and named:
            options = _listed_numberings(classes, counted_from_zero(listed))
            if not table.relative:  # YOLO text always counts from 0
                options = _listed_numberings(classes, listed) + options
                agreed = [one for one in known if one.numbers in [o.numbers for o in options]]
                options = agreed + options
            options.append(Numbering("by id", classes.ids))
        else:
            options = known + _usual_numberings(classes)
        numbering = _choose(table, used, classes, options, votes, trusted=bool(listed and named))
        places = numbering.places(entries)

    if (unknown := used & (places < 0)).any():
        bare_names = unknown & np.array([number is None for number in numbers])
        row = int(np.argmax((bare_names if bare_names.any() else unknown)[table.label]))
        shown = ", ".join(classes.names[:5]) + ", ..." * (len(classes) > 5)
        remedy = ASK_FOR_CLASSES
        if listed:
            strangers = np.flatnonzero(by_name(listed, classes) < 0)
            remedy = f"--classes has {len(listed)} names"
            remedy += f", and {listed[strangers[0]]} is not one of those" if len(strangers) else ""
        raise InputError(
            f"{table.where(row)}: class {entries[table.label[row]]}, read {numbering.rule}, is not "
            f"among {owner} classes ({shown}); {remedy}"
        )
    return places, numbering


def _choose(
    table: Table,
    used: Array,
    classes: Classes,
    options: list[Numbering],
    votes: Votes,
    trusted: bool,
) -> Numbering:
    """The first option, unless the votes clearly favour another. Doubt is refused."""
    distinct: dict[bytes, Numbering] = {}
    for option in options:
        distinct.setdefault(option.places(table.classes)[used].tobytes(), option)
    options = list(distinct.values())
    places = [option.places(table.classes) for option in options]
    complete = [index for index, found in enumerate(places) if (found[used] >= 0).all()]
    if not len(votes.said):
        return options[complete[0] if trusted and complete else 0]

    right = [found[votes.said] == votes.true for found in places]
    best = max(range(len(options)), key=lambda index: (right[index].sum(), index in complete))
    if 0 in complete and right[best].sum() - right[0].sum() < evidence.FEWEST_WINS:
        best = 0
    if best not in complete:
        return options[best]  # the caller names the row that it cannot place
    rivals = [index for index in complete if index != best] if best else []
    clear = all(evidence.clearly_better(right[best], right[index]) for index in rivals)
    if trusted:
        return options[best if clear else complete[0]]

    agreeing, total = int(right[best].sum()), len(votes.said)
    enough = 2 * agreeing >= total if best else 4 * agreeing >= total or total < ENOUGH_VOTES
    stray = _stray_class(votes, places[best], len(classes))
    if clear and enough and stray is None:
        return options[best]
    seen = f"at best {agreeing:,} of {total:,} boxes that lie on an object get its class"
    if stray is not None:
        seen = (
            f"boxes of class {table.classes[stray[0]]} lie on {classes.names[stray[1]]!r} objects"
        )
    raise InputError(
        f"{table.path}: cannot tell how the class numbers map to the annotations' classes "
        f"({seen}); if they are for these images, {ASK_FOR_CLASSES}"
    )


def _stray_class(votes: Votes, places: Array, count: int) -> tuple[int, int] | None:
    """A number that keeps to another class's objects, and they to it: a shuffled class list."""
    pairs, together = np.unique(votes.said * count + votes.true, return_counts=True)
    said, true = np.divmod(pairs, count)
    either = np.maximum(np.bincount(votes.said)[said], np.bincount(votes.true)[true])
    stray = (places[said] != true) & (together >= ENOUGH_VOTES) & (together >= 0.8 * either)
    return (int(said[stray][0]), int(true[stray][0])) if stray.any() else None


def describe(numbering: Numbering, classes: Classes, table: Table) -> str:
    renamed = zip(classes.detector_names or classes.names, classes.names, strict=True)
    synonyms = "".join(f", {own!r} as {name!r}" for own, name in renamed if own != name)
    if numbering.numbers == classes.ids or numbering.rule == "by name":
        return numbering.rule + synonyms
    in_file = {entry.number for entry in table.classes}
    numbered = zip(numbering.numbers, classes.names, strict=True)
    pairs = [f"{number}={name}" for number, name in numbered if number in in_file]
    shown = pairs if len(pairs) <= 6 else [*pairs[:3], "...", pairs[-1]]
    return f"{numbering.rule} ({', '.join(shown)}){synonyms}"
