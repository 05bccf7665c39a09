"""Folders of text files with a row on each line: what YOLO and the VOC devkit have in common."""

import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic
from lightning_ctx.formats import files

CLASS_LIST = "classes.txt"  # labelImg keeps it among the labels
_NO_ROWS = re.compile(r"(classes|readme(\..*)?)\.txt", re.IGNORECASE)


def text_files(folder: Path) -> list[Path]:
    found = files.listing(folder, [".txt"])
    return [path for path in found if not _NO_ROWS.fullmatch(path.name)]


def class_list_in(folder: Path) -> Path | None:
    found = files.listing(folder, [".txt"])
    return next((path for path in found if path.name.lower() == CLASS_LIST), None)


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that hold something, with their numbers."""
    for number, line in enumerate(files.read_lines(path), 1):
        if line := line.strip():
            yield number, line


def numbers(path: Path, line: int, fields: list[str]) -> list[float]:
    try:
        return list(map(float, fields))
    except ValueError as error:
        text = str(error).partition(": ")[2][:60]
        hint = "; write decimal points, and part numbers by spaces" if "," in text else ""
        raise InputError(f"{path}, line {line}: {text} is not a number{hint}") from None


class Rows:
    """The numbers of each row, and the file and line that each came from."""

    def __init__(self) -> None:
        self._paths: list[Path] = []
        self._file, self._line, self._values = array("q"), array("q"), array("d")

    def start(self, path: Path) -> None:
        self._paths.append(path)

    def add(self, line: int, values: list[float]) -> None:
        self._file.append(len(self._paths) - 1)
        self._line.append(line)
        self._values.extend(values)

    def values(self, width: int) -> Array:
        return np.array(self._values).reshape(-1, width)

    def file(self) -> Array:
        """(N,) each row's file, counted in the order that they were started."""
        return np.array(self._file, np.int64)

    def where(self, row: int) -> str:
        return f"{self._paths[self._file[row]]}, line {self._line[row]}"


def write_folder(source: Path, out: Path, texts: dict[str, list[str]]) -> None:
    """Write files of lines as one folder, with the class list if `source` has one."""
    contents = {name: "".join(f"{line}\n" for line in rows) for name, rows in texts.items()}
    if names := class_list_in(source):
        contents[names.name] = files.read_text(names)
    with atomic(out) as draft:
        draft.mkdir()
        for name, content in contents.items():
            (draft / name).write_text(content, encoding="utf-8", newline="\n")
