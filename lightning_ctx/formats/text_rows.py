"""Folders of text files with a row on each line: what YOLO, the VOC devkit and map_out share."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE, Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import checks, files, text_folders
from lightning_ctx.formats.table import Edit, ImageEntry

CLASS_LIST = "classes.txt"  # labelImg keeps it among the labels
ADDED_LIST = "added.json"
LINES_AT_ONCE = MAX_DETECTIONS_PER_IMAGE + 1
_NO_ROWS = re.compile(r"(classes|readme(\..*)?)\.txt", re.IGNORECASE)


def text_files(folder: Path, nested: bool = True) -> list[Path]:
    found = files.listing(folder, [".txt"], nested)
    return [path for path in found if not _NO_ROWS.fullmatch(path.name)]


def class_list_in(folder: Path) -> Path | None:
    found = (path for path in folder.iterdir() if path.name.lower() == CLASS_LIST)
    return min(found, default=None)


def names_in(folder: Path, paths: list[Path]) -> list[str]:
    """Each file's path from the folder, with forward slashes."""
    depth = len(folder.parts)
    return ["/".join(path.parts[depth:]) for path in paths]


def images_of(folder: Path, paths: list[Path]) -> list[ImageEntry]:
    """An image for each file. Its id is the file's path from the folder, less the extension."""
    return [ImageEntry(name.rpartition(".")[0], name) for name in names_in(folder, paths)]


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    for number, line in enumerate(files.read_lines(path), 1):
        if line := line.strip():
            yield number, line


@dataclass(frozen=True)
class Rows:
    """The numbers of each row, and the file and line that each came from."""

    paths: list[Path]
    values: Array  # every row's numbers, one after another
    start: Array  # (N,) where a row begins in `values`
    columns: Array  # (N,) how many numbers it has
    file: Array  # (N,) position in `paths`
    line: Array  # (N,)

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: Array) -> Rows:
        names = ("start", "columns", "file", "line")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def at(self, column: Array | int) -> Array:
        """(N,) one number of each row."""
        return self.values[np.minimum(self.start + column, len(self.values) - 1)]

    def span(self, first: int, count: int) -> Array:
        """(N, count) neighbouring numbers of each row."""
        return np.column_stack([self.at(column) for column in range(first, first + count)])

    def where(self, row: int) -> str:
        return f"{self.paths[self.file[row]]}, line {self.line[row]}"


def read_rows(
    paths: list[Path],
    split: Callable[[str], list[str]] = str.split,
    limited: bool = False,
    parted_by: str = "spaces",
) -> Rows:
    """`split` gives a line's numbers. If `limited`, each file holds one image's detections."""
    values, columns, line_numbers = array("d"), array("q"), array("q")
    counts = np.zeros(len(paths), np.int64)
    for place, path in enumerate(paths):
        unread = lines(path)
        while block := list(islice(unread, LINES_AT_ONCE)):
            if limited and len(block) == LINES_AT_ONCE:
                raise checks.crowded(path.parent, path.stem)
            numbers, texts = zip(*block, strict=True)
            rows = list(map(split, texts))
            try:
                values.extend(map(float, chain.from_iterable(rows)))
            except ValueError:
                for number, fields in zip(numbers, rows, strict=True):
                    _refuse_words(f"{path}, line {number}", fields, parted_by)
            columns.extend(map(len, rows))
            line_numbers.extend(numbers)
            counts[place] += len(rows)
    widths, file = np.array(columns, np.int64), np.repeat(np.arange(len(paths)), counts)
    start = np.cumsum(widths) - widths
    return Rows(paths, np.frombuffer(values), start, widths, file, np.array(line_numbers, np.int64))


def _refuse_words(place: str, fields: list[str], parted_by: str) -> None:
    for text in fields:
        try:
            float(text)
        except ValueError:
            hint = f"; write decimal points, and part numbers by {parted_by}"
            hint = hint if re.search(r"[,;\s]", text.strip()) else ""
            raise InputError(f"{place}: {text[:60]!r} is not a number{hint}") from None


def _first_like(content: Array) -> Array:
    """(N,) for each row of (N, K) numbers, the first that equals it."""
    _, first, inverse = np.unique(content, axis=0, return_index=True, return_inverse=True)
    return first[inverse.ravel()]


def distinct_labels(path: Path, rows: Rows, label: Array, boxes: Array) -> Array:
    """(N,) False for each line that repeats an object of its file."""
    distinct = _first_like(np.column_stack([rows.file, label, boxes])) == np.arange(len(rows))
    if not distinct.all():
        say(
            f"{path}: dropped {np.count_nonzero(~distinct):,} duplicate lines that repeat an "
            f"object, such as {rows.where(int(distinct.argmin()))}"
        )
    return distinct


def without_reruns(folder: Path, rows: Rows, *columns: Array) -> tuple[Array, Array]:
    """The rows to read, and each line's place among them.

    A second run into one folder appends to its files, whose first row then comes again.
    """
    content, number = np.column_stack([rows.file, *columns]), np.arange(len(rows))
    top = np.searchsorted(rows.file, rows.file)
    again = (content == content[top]).all(axis=1) & (number != top)
    suspects = np.flatnonzero(np.isin(rows.file, rows.file[again]))
    twin = number.copy()
    twin[suspects] = suspects[_first_like(content[suspects])]
    distinct = twin == number
    if not distinct.all():
        say(
            f"{folder}: {np.count_nonzero(~distinct):,} duplicate lines count once, such as "
            f"{rows.where(int(distinct.argmin()))}; a second run into one folder appends its "
            "detections, so they are there twice"
        )
    return np.flatnonzero(distinct), np.cumsum(distinct)[twin] - 1


def rewrite(
    folder: Path,
    paths: list[Path],
    out: Path,
    edit: Edit,
    edited: Callable[[int, str, str], tuple[str, str]],
    places: Array | None = None,
    added: Iterable[tuple[str, str]] = (),
) -> None:
    """Write the files again under `out`, with the class list if there is one.

    `edited` takes a row, its file's name and its text, and gives the new name and text. `places`
    is each line's row, where some lines repeat others. `added` has the names and texts of new
    rows. A row has no room for a mark, so a file beside them lists their lines.
    """
    texts: dict[str, list[str]] = {name: [] for name in names_in(folder, paths)}
    named = list(zip(texts, paths, strict=True))
    old = ((name, text) for name, path in named for _, text in lines(path))
    rows = range(len(edit.keep)) if places is None else places.tolist()
    for row, line in zip(rows, old, strict=True):
        if edit.keep[row]:
            name, text = edited(row, *line)
            texts.setdefault(name, []).append(text)
    added_lines: dict[str, list[int]] = {}
    for name, text in added:
        texts.setdefault(name, []).append(text)
        added_lines.setdefault(name, []).append(len(texts[name]))
    if added_lines:
        texts[ADDED_LIST] = [json.dumps(added_lines)]
    if class_list := class_list_in(folder):
        texts[class_list.name] = files.read_text(class_list).splitlines()
    text_folders.write(out, texts, signed=bool(added_lines))
