"""Detection archives: `.npz` files of plain arrays, with a full class vector for each row."""

import math
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic
from lightning_ctx.formats import checks, files
from lightning_ctx.formats.frame_order import FRAME_FIELD
from lightning_ctx.formats.groups import DEFAULT_FIELD
from lightning_ctx.formats.table import (
    ADDED,
    Added,
    ClassEntry,
    DetectionTable,
    Distinct,
    Edit,
    ImageEntry,
    as_key,
    rows_of,
)
from lightning_ctx.formats.values import check_class_scores

FORMAT = 1  # an archive without `format` is of this one
MAX_ARCHIVE_BYTES = 32 << 30
MAX_ARCHIVE_EXPANSION = 500  # class vectors may be nearly all zeros
VALUES_AT_ONCE = 1 << 21
NUMBERS, IDS, TEXT = "fiu", "fiuU", "U"  # kinds of dtype
NOT_BY_ROW = (
    "class_ids",
    "class_names",
    "image_ids",
    "file_names",
    "image_sizes",
    "video_ids",
    "frame_ids",
)

# What zipfile, zlib and NumPy's header parser raise on damaged bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path}: cut off or not an .npz archive ({error})") from None


@dataclass(frozen=True)
class _Member:
    """An array whose header has been checked and whose values are still unread."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def values(self, count: int) -> Array:
        return np.frombuffer(self.stream.read(count * self.dtype.itemsize), self.dtype, count)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if npy.read_magic(stream) == (1, 0):
        return npy.read_array_header_1_0(stream)
    return npy.read_array_header_2_0(stream)


def _member(
    path: Path, archive: zipfile.ZipFile, name: str, kinds: str, shape: tuple[int | None, ...]
) -> _Member:
    if f"{name}.npy" not in archive.namelist():
        raise InputError(f"{path}: the archive has no `{name}`")
    stream = archive.open(f"{name}.npy")
    found, by_column, dtype = _header(stream)
    if dtype.kind not in kinds:
        wanted = "text" if kinds == TEXT else "numbers"
        held = "pickled objects, which are never loaded" if dtype.hasobject else dtype
        raise InputError(f"{path}: `{name}` must hold {wanted}, not {held}")
    if found == (0,) and shape[:1] == (0,):  # np.array([]) of an empty list of rows
        found = tuple(size or 0 for size in shape)
    fits = len(found) == len(shape) and min(found, default=0) >= 0
    if not fits or any(size not in (None, got) for size, got in zip(shape, found, strict=True)):
        expected = " x ".join("N" if size is None else str(size) for size in shape) or "()"
        raise InputError(f"{path}: `{name}` has shape {found}, not {expected}")
    return _Member(stream, found, dtype, by_column)


def _array(path: Path, archive: zipfile.ZipFile, name: str, kinds: str, *shape: Any) -> Array:
    member = _member(path, archive, name, kinds, shape)
    files.refuse_size(path, member.bytes, files.MAX_FILE_BYTES)
    files.refuse_bomb(path, path.stat().st_size, member.bytes)
    values = member.values(math.prod(member.shape))
    return values.reshape(member.shape, order="F" if member.by_column else "C")


def _refuse_unpacking(path: Path, size: int) -> None:
    files.refuse_size(path, size, MAX_ARCHIVE_BYTES)
    files.refuse_bomb(path, path.stat().st_size, size, MAX_ARCHIVE_EXPANSION)


def read_detections(path: Path) -> DetectionTable:
    with _opened(path) as archive:
        array, names = partial(_array, path, archive), archive.namelist()
        if "format.npy" in names and (found := array("format", NUMBERS).item()) != FORMAT:
            raise InputError(f"{path}: archive format {found} is unknown; upgrade lightning-ctx")
        scores = array("score", NUMBERS, None).astype(np.float64)
        boxes = array("bbox", NUMBERS, len(scores), 4).astype(np.float64, order="C")
        image_ids, images = Distinct(), []
        if {"image_ids.npy", "file_names.npy", "image_sizes.npy"} <= set(names):
            ids = array("image_ids", IDS, None).tolist()
            file_names = array("file_names", TEXT, len(ids)).tolist()
            sizes = array("image_sizes", NUMBERS, len(ids), 2).tolist()
            listed = zip(ids, file_names, sizes, strict=True)
            images = [ImageEntry(id, name, *size) for id, name, size in listed]
            for field in DEFAULT_FIELD, FRAME_FIELD:
                if f"{field}s.npy" in names:
                    values = array(f"{field}s", IDS, len(ids)).tolist()
                    for entry, value in zip(images, values, strict=True):
                        entry.fields[field] = value
            _refuse_repeats(path, "image_ids", image_ids, ids)
        image = _places(image_ids, array("image_id", IDS, len(scores)))
        images += [ImageEntry(id) for id in image_ids.values()[len(images) :]]

        class_ids, class_names, class_scores = Distinct(), [], None
        if "class_ids.npy" in names or "class_scores.npy" in names:
            columns = array("class_ids", NUMBERS, None)
            checks.check_class_count(path, len(columns))
            _refuse_repeats(path, "class_ids", class_ids, columns.tolist())
            if "class_names.npy" in names:
                class_names = array("class_names", TEXT, len(columns)).tolist()
            if "class_scores.npy" in names:
                class_scores = _ClassScores(path, (len(scores), len(columns)))
        label = _places(class_ids, array("category_id", NUMBERS, len(scores)))

    where, classes = rows_of(path), []
    if class_scores and len(class_ids) > len(columns):
        row = int(np.argmax(label >= len(columns)))
        number = class_ids.values()[label[row]]
        raise InputError(f"{where(row)}: class {number} is not in `class_ids`")
    for place, number in enumerate(map(as_key, class_ids.values())):
        if not isinstance(number, int):
            raise InputError(f"{path}: the class id {number} is not a whole number")
        classes.append(ClassEntry(number, class_names[place] if place < len(class_names) else None))
    return DetectionTable(
        *(path, images, classes, image, label, boxes, where),
        scores=scores,
        class_scores=class_scores,
        lists_images=any(image.has_size for image in images),
        rewrite=partial(_rewrite, path),
    )


def _places(distinct: Distinct, column: Array) -> Array:
    values, inverse = np.unique(column, return_inverse=True)
    return distinct.places(values.tolist())[inverse]


def _refuse_repeats(path: Path, name: str, distinct: Distinct, ids: list[Any]) -> None:
    repeated = distinct.places(ids) != np.arange(len(ids))
    if repeated.any():
        raise InputError(f"{path}: `{name}` holds {ids[np.argmax(repeated)]} twice")


@dataclass(frozen=True)
class _ClassScores:
    path: Path
    shape: tuple[int, int]

    def read(self, rows: Array, columns: Array, width: int) -> Array:
        """(rows.sum(), width) float16. Column c of the file goes to `columns[c]`, unless -1."""
        with _opened(self.path) as archive:
            member = _member(self.path, archive, "class_scores", NUMBERS, self.shape)
            _refuse_unpacking(self.path, member.bytes)
            vectors = np.zeros((int(rows.sum()), width), np.float16)
            in_place = np.array_equal(columns, np.arange(width))
            kept_before = np.append(0, np.cumsum(rows))
            for span, part, block in self._blocks(member):
                check_class_scores(block, rows_of(self.path), span.start)
                into = vectors[kept_before[span.start] : kept_before[span.stop]]
                if in_place:
                    into[:, part] = block[rows[span]]
                else:
                    wanted = columns[part] >= 0
                    into[:, columns[part][wanted]] = block[rows[span]][:, wanted]
        return vectors

    def _blocks(self, member: _Member) -> Iterator[tuple[slice, slice, Array]]:
        """Parts of the matrix in the order that they are stored: their rows, columns and values."""
        rows, width = self.shape
        if member.by_column:
            for column in range(width):
                yield slice(0, rows), slice(column, column + 1), member.values(rows)[:, None]
            return
        step = max(1, VALUES_AT_ONCE // max(width, 1))
        for start in range(0, rows, step):
            count = min(step, rows - start)
            block = member.values(count * width).reshape(count, width)
            yield slice(start, start + count), slice(None), block


def _rewrite(path: Path, out: Path, edit: Edit) -> None:
    # Scores are float64 whatever they were, since rounding them would make ties.
    changed = {"score": edit.scores}
    with _opened(path) as source:
        if edit.moved.any():
            stored = _member(path, source, "bbox", NUMBERS, (None, 4)).dtype
            changed["bbox"] = edit.boxes.astype(np.promote_types(stored, np.float32))
        if edit.relabelled.any():
            numbers = np.array([entry.number or 0 for entry in edit.classes])
            old = _array(path, source, "category_id", NUMBERS, None)
            changed["category_id"] = np.where(edit.relabelled, numbers[edit.label], old)
        unpacked = sum(entry.file_size for entry in source.infolist())
        _refuse_unpacking(path, unpacked)
        if damaged := source.testzip():
            raise InputError(f"{path}: `{damaged}` is damaged")
    same_rows = edit.keep.all() and not edit.added
    with zipfile.ZipFile(path) as source, _created(out) as archive:
        more = _added_columns(path, source, edit.added) if edit.added else {}
        if more and f"{ADDED}.npy" not in source.namelist():
            changed[ADDED] = np.zeros(len(edit.keep), bool)
        for name in dict.fromkeys([*source.namelist(), *(f"{key}.npy" for key in changed)]):
            key = name.removesuffix(".npy")
            with archive.open(name, "w", force_zip64=True) as stream:
                if key in changed:
                    column = changed[key]
                elif same_rows or not _has_a_value_a_row(path, source, name, len(edit.keep)):
                    shutil.copyfileobj(source.open(name), stream)
                    continue
                else:
                    column = npy.read_array(source.open(name))
                column = column[edit.keep]
                if more:
                    blank = np.zeros((len(more[ADDED]), *column.shape[1:]), column.dtype)
                    column = np.concatenate([column, more.get(key, blank)])
                npy.write_array(stream, column)


def _added_columns(path: Path, source: zipfile.ZipFile, added: Added) -> dict[str, Array]:
    numbers = np.array([entry.number or 0 for entry in added.classes])[added.label]
    columns = {
        "image_id": np.array([added.images[image].id for image in added.image]),
        "category_id": numbers,
        "bbox": added.boxes,
        "score": added.scores,
        ADDED: np.ones(len(numbers), bool),
    }
    if "class_scores.npy" in source.namelist():
        own = numbers[:, None] == _array(path, source, "class_ids", NUMBERS, None)
        columns["class_scores"] = (own * added.scores[:, None]).astype(np.float16)
    return columns


def _has_a_value_a_row(path: Path, archive: zipfile.ZipFile, name: str, rows: int) -> bool:
    """The user's own arrays, such as track ids, lose the same rows as the boxes."""
    if not name.endswith(".npy") or name.removesuffix(".npy") in NOT_BY_ROW:
        return False
    shape, _, dtype = _header(archive.open(name))
    if shape[:1] == (rows,) and dtype.hasobject:
        raise InputError(
            f"{path}: `{name}` holds pickled objects, so no row can be dropped or added"
        )
    return shape[:1] == (rows,)


@contextmanager
def _created(path: Path) -> Iterator[zipfile.ZipFile]:
    with (
        atomic(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        yield archive


def write_archive(
    path: Path, detections: Detections, class_scores: Iterable[Array] | None = None
) -> None:
    """Write an archive that also names its images and classes, and so needs no other file.

    `class_scores` gives the vectors block by block, for a set that is not held in memory.
    """
    images, classes = detections.images, detections.classes
    class_ids = np.array(classes.ids, np.int64)
    arrays = {
        "format": np.array(FORMAT),
        "image_id": images.ids[detections.image],
        "bbox": detections.boxes,
        "category_id": class_ids[detections.label],
        "score": detections.scores,
        "class_ids": class_ids,
        "class_names": np.array(classes.names, str),
        "image_ids": images.ids,
        "file_names": images.file_names,
        "image_sizes": images.sizes,
    }
    if images.frames is not None:
        arrays |= {"video_ids": images.groups, "frame_ids": images.frames}
    if detections.class_scores is not None:
        class_scores = np.array_split(
            detections.class_scores, 1 + detections.class_scores.size // VALUES_AT_ONCE
        )
    with _created(path) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)
        if class_scores is not None:
            with archive.open("class_scores.npy", "w", force_zip64=True) as stream:
                shape = (len(detections), len(classes))
                header = {"descr": "<f2", "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(stream, header)
                for block in class_scores:
                    stream.write(block.astype("<f2").tobytes())
