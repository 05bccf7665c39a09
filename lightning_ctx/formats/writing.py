"""Write detections that no one file held, such as fused ones, in the form that a path names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Classes, Detections
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import check_writable, refuse_overwriting
from lightning_ctx.formats import json_rows, text_folders, yolo
from lightning_ctx.formats.archive import write_archive
from lightning_ctx.formats.numbering import text_numbers
from lightning_ctx.formats.table import as_key, endings, stem
from lightning_ctx.formats.values import check_output_numbers

JSON_SUFFIXES, ARCHIVE_SUFFIX = (".json", ".gz"), ".npz"


def check_new_output(out: Path, inputs: Sequence[Path | None]) -> None:
    """Refuse, before any work, an output that could not be written or would spoil an input."""
    refuse_overwriting(out, inputs)
    as_folder = out.suffix.lower() not in (*JSON_SUFFIXES, ARCHIVE_SUFFIX)
    if as_folder and out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"{out}: name a .json, .json.gz or .npz file, or a folder for YOLO text")
    for folder in filter(None, inputs):
        if as_folder and folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{out}: lies inside the input {folder}")
    check_writable(out, folder=as_folder)
    if out.is_dir() and not text_folders.is_replaceable(out):
        raise InputError(f"{out}: holds files that are not an earlier result; name a new folder")


def write_detections(out: Path, rows: Detections, numberings: Sequence[Classes] = ()) -> None:
    """COCO results and archives get the annotations' category ids.

    Text counts from 0, as the first YOLO detector among the sources' `numberings` does.
    """
    check_output_numbers(out, rows.scores, rows.boxes)
    if out.suffix.lower() == ARCHIVE_SUFFIX:
        write_archive(out, rows)
    elif out.suffix.lower() in JSON_SUFFIXES:
        json_rows.write(out, json_rows.encode_list(_results(rows)))
    else:
        _write_text(out, rows, np.array(text_numbers(rows.classes, numberings)))


def _results(rows: Detections) -> Iterator[list[dict[str, Any]]]:
    ids, category_ids = rows.images.ids.tolist(), rows.classes.ids
    keys = [as_key(id) for id in ids]
    ids = keys if len(set(keys)) == len(keys) else ids  # Ultralytics too writes 000017 as 17
    for start in range(0, len(rows), json_rows.ROWS_AT_ONCE):
        part = rows.take(slice(start, start + json_rows.ROWS_AT_ONCE))
        columns = (column.tolist() for column in (part.image, part.label, part.boxes, part.scores))
        yield [
            {
                "image_id": ids[image],
                "category_id": category_ids[label],
                "bbox": box,
                "score": score,
            }
            for image, label, box, score in zip(*columns, strict=True)
        ]


def _write_text(out: Path, rows: Detections, numbers: np.ndarray) -> None:
    names = _text_names(out, rows)
    texts: dict[str, list[str]] = {name: [] for name in names}
    boxes = rows.boxes / np.tile(rows.images.sizes[rows.image], 2)
    lines = yolo.lines(numbers[rows.label], boxes, rows.scores)
    for image, line in zip(rows.image.tolist(), lines, strict=True):
        texts[names[image]].append(line)
    text_folders.write(out, texts, signed=True)
    shown = [f"{numbers[label]}={rows.classes.names[label]}" for label in np.unique(rows.label)[:3]]
    say(f"{out}: classes count from 0 ({', '.join(shown)})")


def _text_names(out: Path, rows: Detections) -> list[str]:
    """Each image's stem; its path, where stems repeat."""
    pairs = zip(rows.images.file_names.tolist(), rows.images.ids.tolist(), strict=True)
    paths = [name or f"{id}.jpg" for name, id in pairs]
    names = list(map(stem, paths))
    if len(set(names)) < len(names):
        names = [endings(path)[0].lstrip("/") for path in paths]
    if len(set(names)) < len(names):
        raise InputError(f"{out}: two images would share a text file; write a .json file")
    return [f"{name}.txt" for name in names]
