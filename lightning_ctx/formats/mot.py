"""MOTChallenge text: `frame, id, x, y, width, height, score, class, ...`, counted from 1.

In `gt.txt` the score's place holds 0 for a row that is not to be counted.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.formats import files, mot_sequences, text_folders, text_rows
from lightning_ctx.formats.class_lists import read_class_list
from lightning_ctx.formats.frame_order import FRAME_FIELD
from lightning_ctx.formats.groups import DEFAULT_FIELD
from lightning_ctx.formats.mot_sequences import INFO, MOST_FRAMES, MotSequence
from lightning_ctx.formats.table import SWAPPED, AnnotationTable, ClassEntry, DetectionTable, Edit
from lightning_ctx.formats.values import refuse

FRAME, TRACK, BOX, SCORE, CLASS = 0, 1, slice(2, 6), 6, 7  # columns
ORIGIN = np.array([1, 1, 0, 0])
FREE_FRAMES, FRAMES_A_ROW = 100_000, 10  # the most that rows alone can vouch for
UNUSED, ADDED = -1, -2  # in the column of track ids
PERSON = 1
# On a vehicle, a non-motorised vehicle (MOT20), static, a distractor, a reflection.
DISTRACTORS = (2, 6, 7, 8, 12)
MARGINS_OUTSIDE, WIDEST_MARGIN = 0.05, 16  # the share that shows margins; past it a sigmoid is 1


def _fields(line: str) -> list[str]:
    """Parted by commas, or as a spreadsheet saves them."""
    separator = ";" if ";" in line else "," if "," in line else None
    return line.replace('"', "").rstrip(",;").split(separator)


def _read(found: list[MotSequence], columns: int) -> tuple[text_rows.Rows, Array, Array]:
    """The rows, each one's place among all sequences' frames, and each sequence's length."""
    rows = text_rows.read_rows([sequence.rows for sequence in found], _fields, parted_by="commas")
    wanted = ", ".join(["frame", "id", "x", "y", "width", "height", "score"][:columns])
    refuse(
        rows.columns < columns, rows.where, rows.columns, f"{{}} columns, where `{wanted}` belongs"
    )
    frames, lengths = rows.at(FRAME), np.array([sequence.length for sequence in found], np.int64)
    sound = (frames >= 1) & (frames <= MOST_FRAMES) & (frames == np.rint(frames))
    cause = f"the frame {{:.10g}} is not a whole number from 1 to {MOST_FRAMES:,}"
    refuse(~sound, rows.where, frames, cause)
    past = (frames > lengths[rows.file]) & (lengths[rows.file] > 0)
    refuse(past, rows.where, frames, f"the frame {{:.0f}} is past the seqLength in {INFO}")
    far = (lengths[rows.file] == 0) & (frames > FRAMES_A_ROW * len(rows) + FREE_FRAMES)
    refuse(
        far,
        rows.where,
        frames,
        f"the frame {{:.0f}} is absurdly late; if it is right, add a {INFO}",
    )
    np.maximum.at(lengths, rows.file, frames.astype(np.int64))
    first = np.cumsum(lengths) - lengths
    return rows, first[rows.file] + frames.astype(np.int64) - 1, lengths


def _boxes(rows: text_rows.Rows) -> Array:
    return rows.span(BOX.start, len(ORIGIN)) - ORIGIN


def _class_numbers(rows: text_rows.Rows) -> Array | None:
    """None where the column is missing, holds -1, or holds MOT15's world coordinates."""
    numbers = rows.at(CLASS)
    given = (rows.columns > CLASS) & (numbers >= 0) & (numbers < 2**31) & (numbers % 1 == 0)
    return numbers.astype(np.int64) if len(rows) and given.all() else None


def read_annotations(path: Path, listed: list[ClassEntry] | None) -> AnnotationTable:
    found = mot_sequences.once_each(mot_sequences.sequences(path, "gt"))
    rows, image, lengths = _read(found, columns=SCORE)
    flags = np.where(rows.columns > SCORE, rows.at(SCORE), 1)
    if (flags % 1).any() or any(sequence.rows.name == "det.txt" for sequence in found):
        raise InputError(f"{path}: detections with scores, not annotations; {SWAPPED}")
    numbers, crowd = _class_numbers(rows), flags == 0
    names = found[0].rows.with_name(mot_sequences.CLASS_LIST)
    listed = read_class_list(names) if names.is_file() else listed
    if numbers is None or (not names.is_file() and (numbers[~crowd] == PERSON).all()):
        kept = np.isin(PERSON if numbers is None else numbers, (PERSON, *DISTRACTORS))
        kept = np.broadcast_to(kept, len(rows))
        rows, image, crowd = rows.take(kept), image[kept], crowd[kept]
        name = listed[0].name if listed else "person"
        classes, label = [ClassEntry(PERSON, name)], np.zeros(len(rows), np.int64)
    elif listed:
        classes = [replace(entry, number=place) for place, entry in enumerate(listed, 1)]
        cause = f"class {{}} is not among the {len(listed)} names, counted from 1"
        refuse((numbers < 1) | (numbers > len(listed)), rows.where, numbers, cause)
        label = numbers - 1
    else:
        classes, label = _classes(numbers)
    frames = [
        frame
        for sequence, length in zip(found, lengths.tolist(), strict=True)
        for frame in sequence.frames(length, sequence.picture_name())
    ]
    lists_classes = classes[0].name is not None
    return AnnotationTable(
        *(path, frames, classes, image, label, _boxes(rows), rows.where),
        crowd=crowd,
        lists_classes=lists_classes,
    )


def _classes(numbers: Array) -> tuple[list[ClassEntry], Array]:
    distinct, label = np.unique(numbers, return_inverse=True)
    return [ClassEntry(number) for number in distinct.tolist()], label


def read_detections(
    path: Path, class_names: Collection[str], file_names: Sequence[str]
) -> DetectionTable:
    """Frames are named as they are among `file_names`, since the rows name none."""
    found = mot_sequences.sequences(path, "det")
    if any(sequence.rows.name == "gt.txt" for sequence in found):
        raise InputError(f"{path}: annotations, not detections; {SWAPPED}")
    if twice := [one.name for one in found if one not in mot_sequences.once_each(found)]:
        raise InputError(
            f"{path}: holds a video more than once, as in {twice[0]}; give a folder with one "
            "detector's sequences"
        )
    rows, image, lengths = _read(found, columns=SCORE + 1)
    scores, margins = rows.at(SCORE), _are_margins(path, rows)
    numbers = _class_numbers(rows)
    classes, label = _classes(np.full(len(rows), PERSON) if numbers is None else numbers)
    if numbers is None and len(class_names) == 1:
        classes = [ClassEntry(name=name) for name in class_names]
    named = mot_sequences.names_among(found, file_names)
    frames = [
        frame
        for sequence, length, name in zip(found, lengths.tolist(), named, strict=True)
        for frame in sequence.frames(length, *name)
    ]
    as_read = sigmoid(scores) if margins else scores

    def rewrite(out: Path, edit: Edit) -> None:
        if numbers is None and (edit.relabelled.any() or len(np.unique(edit.label)) > 1):
            raise InputError(f"{path}: has no column for classes")
        if margins:
            added = edit.added and replace(edit.added, scores=logit(edit.added.scores))
            new = np.where(edit.scores == as_read, scores, logit(edit.scores))
            edit = replace(edit, scores=new, added=added)
        _write(path, found, out, _edited(found, rows, edit, numbers is not None))

    return DetectionTable(
        *(path, frames, classes, image, label, _boxes(rows), rows.where),
        scores=as_read,
        rewrite=rewrite,
        lists_images=True,
    )


def _are_margins(path: Path, rows: text_rows.Rows) -> bool:
    """DPM's scores are an SVM's margins, from about -1 to 5."""
    scores = rows.at(SCORE)
    if len(scores) and (scores == UNUSED).all():
        raise InputError(f"{rows.where(0)}: every score is -1, so there is none to work with")
    if not len(scores) or np.mean((scores < 0) | (scores > 1)) < MARGINS_OUTSIDE:
        return False
    cause = "the score {:g} is neither from 0 to 1 nor a logit; scale all scores to 0 to 1"
    refuse(np.abs(scores) > WIDEST_MARGIN, rows.where, scores, cause)
    say(f"{path}: scores outside 0 to 1 are taken as logits; a threshold of 0.5 is a score of 0")
    return True


def _edited(
    found: list[MotSequence], rows: text_rows.Rows, edit: Edit, has_classes: bool
) -> list[list[str]]:
    """Each sequence's lines. Added rows join their frame, if the frames are in order."""
    texts: list[list[list[str]]] = [[] for _ in found]
    lines = (text for sequence in found for _, text in text_rows.lines(sequence.rows))
    for row, fields in enumerate(map(_fields, lines)):
        fields[SCORE] = repr(float(edit.scores[row]))
        if edit.moved[row]:
            fields[BOX] = map(repr, (edit.boxes[row] + ORIGIN).tolist())
        if edit.relabelled[row]:
            fields[CLASS] = str(edit.classes[edit.label[row]].number)
        if edit.keep[row]:
            texts[rows.file[row]].append(fields)
    if edit.added:
        places = {sequence.video: place for place, sequence in enumerate(found)}
        for frame, entry, box, score in edit.added.rows():
            place = places[frame.fields[DEFAULT_FIELD]]
            numbers = [frame.fields[FRAME_FIELD], ADDED, *(box + ORIGIN).tolist(), score]
            numbers += [entry.number] if has_classes else []
            width = rows.columns[np.searchsorted(rows.file, place)]
            texts[place].append(list(map(repr, numbers + [UNUSED] * (width - len(numbers)))))
        for place, text in enumerate(texts):
            if (np.diff(rows.at(FRAME)[rows.file == place]) >= 0).all():
                text.sort(key=lambda fields: float(fields[FRAME]))
    return [list(map(",".join, text)) for text in texts]


def _write(path: Path, found: list[MotSequence], out: Path, lines: list[list[str]]) -> None:
    if not path.is_dir():
        return write_atomic(out, text_folders.joined(lines[0]))
    texts = dict(zip(text_rows.names_in(path, [one.rows for one in found]), lines, strict=True))
    for info in filter(None, (sequence.info for sequence in found)):
        if info.is_relative_to(path.absolute()):
            texts[info.relative_to(path.absolute()).as_posix()] = files.read_text(info).splitlines()
    text_folders.write(out, texts, signed=True)
