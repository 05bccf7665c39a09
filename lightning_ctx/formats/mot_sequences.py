"""MOTChallenge's folders: `NAME/seqinfo.ini`, `NAME/det/det.txt`, `NAME/gt/gt.txt`."""

import codecs
import configparser
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import files, pictures, text_rows
from lightning_ctx.formats.frame_order import FRAME_FIELD, FrameName, frame_names
from lightning_ctx.formats.groups import DEFAULT_FIELD
from lightning_ctx.formats.table import ImageEntry, as_name

Part = Literal["det", "gt"]
INFO, CLASS_LIST = "seqinfo.ini", "labels.txt"  # the second is CVAT's
MOST_FRAMES = 2_000_000  # of a sequence: 18 hours at 30 a second
HEAD_BYTES, FILES_TO_TRY = 1024, 3
_WHOLE, _NUMBER = rb'"? *-?\d+(\.0*(e\+00)?|\.\d+e\+0[1-9])? *"?', rb'"? *[-+.eE\d]+ *"?'
# It begins with a frame and an id, unlike a YOLO row that has commas.
_ROW = re.compile(rb"^(%b[,;]){2}(%b[,;]){3}" % (_WHOLE, _NUMBER), re.MULTILINE)
_PUBLIC_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 has each video once for each


@dataclass(frozen=True)
class MotSequence:
    name: str
    rows: Path
    info: Path | None
    length: int = 0  # 0 where unknown, as are the sizes
    width: int = 0
    height: int = 0
    folder: str = "img1"
    suffix: str = ".jpg"

    @property
    def video(self) -> str:
        return _PUBLIC_DETECTOR.sub("", self.name)

    def frames(self, count: int, like: FrameName, first: int = 1) -> list[ImageEntry]:
        """Frames 1 to `count`, named like another from the number `first`."""
        names = (like.with_number(first + frame) for frame in range(count))
        return [
            ImageEntry(name, name, self.width, self.height, self._fields(frame))
            for frame, name in enumerate(names, 1)
        ]

    def _fields(self, frame: int) -> dict[str, object]:
        return {DEFAULT_FIELD: self.video, FRAME_FIELD: frame}

    def picture_name(self) -> FrameName:
        """How its pictures are called: most sets write six digits, and DanceTrack eight."""
        folder = self.info.parent / self.folder if self.info else None
        found = files.listing(folder, pictures.SUFFIXES) if folder and folder.is_dir() else []
        digits = found[0].stem if found and found[0].stem.isdecimal() else "000001"
        return FrameName(f"{self.name}/{self.folder}/", digits, self.suffix)


def _has_rows(path: Path) -> bool:
    """By its first lines, of which some may be a header."""
    with path.open("rb") as file:
        return bool(_ROW.search(file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)))


def _homes(folder: Path) -> list[Path]:
    """The folders of sequences: this one, or those in it."""

    def is_home(place: Path) -> bool:
        has_rows_inside = any((place / name).is_file() for name in ("det/det.txt", "gt/gt.txt"))
        loose = any((place / name).is_file() for name in ("det.txt", "gt.txt"))
        return has_rows_inside or ((place / INFO).is_file() and not loose)

    if is_home(folder):
        return [folder]
    with os.scandir(folder) as entries:
        inside = [entry.name for entry in entries if entry.is_dir() and entry.name[0] != "."]
    return [folder / name for name in sorted(inside) if is_home(folder / name)]


def is_mot(path: Path) -> bool:
    if path.is_file():
        named = path.name in (INFO, "det.txt", "gt.txt")
        return named or (path.suffix.lower() == ".txt" and _has_rows(path))
    if not path.is_dir():
        return False
    with os.scandir(path) as entries:
        texts = sorted(e.name for e in entries if e.name.endswith(".txt") and e.name[0] != ".")
    return bool(_homes(path)) or any(is_mot(path / name) for name in texts[:FILES_TO_TRY])


def lists_frames(path: Path) -> bool:
    """Whether, as `--images`, it has a seqinfo.ini for each sequence."""
    homes = _homes(path) if path.is_dir() else [path.parent] if path.name == INFO else []
    return bool(homes) and all((home / INFO).is_file() for home in homes)


def sequences(path: Path, part: Part | None) -> list[MotSequence]:
    """Those of a file, a sequence's folder, a folder of these, or a folder of `NAME.txt`."""
    if path.name == INFO:
        return sequences(path.parent, part)
    if not path.is_dir():
        return [_sequence(path)]
    if not (homes := _homes(path)):
        found = [f for f in text_rows.text_files(path, nested=False) if f.name != CLASS_LIST]
        own = [file for file in found if file.name == f"{part}.txt"]  # both may lie in one folder
        found = own or found
        return [_sequence(file, alone=len(found) == 1) for file in found]
    wanted = [home / f"{part or 'det'}/{part or 'det'}.txt" for home in homes]
    if part and (missing := [file for file in wanted if not file.is_file()]):
        raise InputError(f"{missing[0]}: no such file")
    return list(map(_sequence, wanted))


def _sequence(rows: Path, alone: bool = True) -> MotSequence:
    """A file that is not `alone` has other sequences beside it, and its name is its sequence's."""
    folder = rows.absolute().parent
    home = folder.parent if folder.name in ("det", "gt") else folder
    info = home / INFO
    if not (info.is_file() and alone):
        name = home.name if rows.stem in ("det", "gt") else rows.stem
        return MotSequence(as_name(name), rows, None)
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(files.read_text(info))
        given = parser["Sequence"]
        numbers = [int(given[key]) for key in ("seqLength", "imWidth", "imHeight")]
    except KeyError as error:
        raise InputError(f"{info}: has no {error}") from None
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{info}: {' '.join(str(error).split())[:200]}") from None
    if min(numbers) < 1 or numbers[0] > MOST_FRAMES:
        raise InputError(f"{info}: sizes must be above 0, and seqLength 1 to {MOST_FRAMES:,}")
    length, width, height = numbers
    name, folder_name = given.get("name") or home.name, given.get("imDir", "img1")
    suffix = given.get("imExt", ".jpg")
    return MotSequence(as_name(name), rows, info, length, width, height, folder_name, suffix)


def once_each(found: list[MotSequence]) -> list[MotSequence]:
    return list({sequence.video: sequence for sequence in reversed(found)}.values())[::-1]


def read_images(path: Path) -> list[ImageEntry]:
    homes = _homes(path) if path.is_dir() else [path.parent]
    found = once_each([_sequence(home / "det/det.txt") for home in homes])
    return [frame for one in found for frame in one.frames(one.length, one.picture_name())]


def input_files(path: Path) -> list[Path]:
    """The text behind `path`, and its sequences' pictures."""
    found = [path] if path.is_file() else files.listing(path, [".txt", *pictures.SUFFIXES], True)
    for sequence in sequences(path, None):
        found += filter(None, [sequence.info])
        found += filter(Path.is_file, [sequence.rows.with_name(CLASS_LIST)])
    return list(dict.fromkeys(found))


def names_among(found: list[MotSequence], file_names: Sequence[str]) -> list[tuple[FrameName, int]]:
    """For each sequence, a frame of it among the `file_names`, and the number of its first frame.

    A sequence that is not among them gets names that match nothing.
    """
    series: dict[str, FrameName] = {}
    for name in filter(None, frame_names([ImageEntry(name, name) for name in file_names])):
        if name.series not in series or name.number < series[name.series].number:
            series[name.series] = name

    def is_of(sequence: MotSequence, name: FrameName) -> bool:
        parts = [_PUBLIC_DETECTOR.sub("", part.rstrip("_-. ")) for part in name.before.split("/")]
        both_named = sequence.info and sequence.folder in parts[1:]
        return sequence.video in parts or (len(found) == len(series) == 1 and not both_named)

    named = []
    for sequence in found:
        own = FrameName(f"{sequence.name}_", "1", sequence.suffix)
        name = next((name for name in series.values() if is_of(sequence, name)), own)
        named.append((name, min(name.number, 1)))
    return named
