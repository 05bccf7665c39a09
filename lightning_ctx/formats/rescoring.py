"""A detections file that is open to be written back with new scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import refuse_overwriting
from lightning_ctx.formats.earlier_output import refuse_replacing
from lightning_ctx.formats.table import Added, ClassEntry, DetectionTable, Edit, ImageEntry
from lightning_ctx.formats.values import check_output_numbers


@dataclass(frozen=True)
class OpenDetections:
    detections: Detections  # every row of the file, in its order, on the model's classes
    _table: DetectionTable
    _frames: Sequence[ImageEntry] = ()  # of a video: each image as the file would name it

    def write(self, out: Path, rescored: Detections, keep: Array | None = None) -> None:
        """Write the form that was read, changing only scores, and boxes or classes that differ.

        Rows past those that were read are marked as added. `keep` is a mask of the rows to write;
        the default is all of them.
        """
        table, before = self._table, self.detections
        check_output(table.path, out)
        given = slice(len(before))
        if not np.array_equal(rescored.image[given], before.image):
            raise ValueError("the rescored rows are not those that were read, in their order")
        check_output_numbers(out, rescored.scores, rescored.boxes)
        keep = np.ones(len(rescored), bool) if keep is None else np.asarray(keep, bool)
        scores, boxes = rescored.scores.astype(np.float64), rescored.boxes
        if table.relative:
            boxes = boxes / np.tile(before.images.sizes[rescored.image], 2)
        classes, new = self._classes_as_written(), len(before) + np.flatnonzero(keep[len(before) :])
        columns = rescored.image[new], rescored.label[new], boxes[new], scores[new]
        edit = Edit(
            scores=scores[given],
            boxes=boxes[given],
            moved=(rescored.boxes[given] != before.boxes).any(axis=1),
            classes=classes,
            label=rescored.label[given],
            relabelled=rescored.label[given] != before.label,
            keep=keep[given],
            added=Added(list(self._frames), classes, *columns) if len(new) else None,
        )
        for label in np.unique(edit.label[edit.relabelled]):
            if (edit.classes[label].number or 0) < 0:
                raise InputError(f"{table.path}: has no number for the class {edit.classes[label]}")
        if out.is_dir():
            refuse_replacing(out, table)
        table.rewrite(out, edit)

    def _classes_as_written(self) -> list[ClassEntry]:
        """The model's classes as this file numbers or spells them."""
        classes, own = self.detections.classes, self._table.classes
        numbered = all(entry.number is not None for entry in own)
        numbers = classes.detector_ids or classes.ids
        entries = [
            ClassEntry(number if numbered else None, name)
            for number, name in zip(numbers, classes.names, strict=True)
        ]
        places, rows = np.unique(self._table.label, return_index=True)
        for place, row in zip(places, rows, strict=True):
            entries[self.detections.label[row]] = own[place]
        return entries


def check_output(source: Path, out: Path) -> None:
    """Refuse an output that would replace its source, or whose name says another form."""
    refuse_overwriting(out, [source])
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{out}: lies inside {source}, whose subfolders are read as detections")
    suffix = out.suffix.lower()
    if source.is_dir():
        form, fits = "a folder", suffix not in (".json", ".gz", ".npz") and not out.is_file()
    elif source.suffix.lower() == ".npz":
        form, fits = "an .npz file", suffix == ".npz" and not out.is_dir()
    elif source.suffix.lower() == ".txt":
        form, fits = "a .txt file", suffix == ".txt" and not out.is_dir()
    else:
        form, fits = "a .json or .json.gz file", suffix != ".npz" and not out.is_dir()
    if not fits:
        raise InputError(f"{out}: the output takes the form of {source}, so name {form}")
