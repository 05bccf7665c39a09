"""Labelled sets on disk: a raw file for each column, memory-mapped when opened."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import xxhash
from filelock import FileLock

from lightning_ctx.batch import Ranked
from lightning_ctx.core.detections import Annotations, Array, Classes, Detections, Images
from lightning_ctx.core.errors import say
from lightning_ctx.core.outputs import atomic
from lightning_ctx.data.labelled import LabelledSet, Linking

# Whole packages, so that a file that is added or moved within one stays in the key.
MAKERS = ("core", "formats", "linking", "metrics", "synthetic", "data")
ENTRY_NAME = re.compile(r"[0-9a-f]{32}")
SET_FOLDER, LOCK_FILE, INDEX_FILE = "set", "lock", "index.json"

# Plain numbers and text only: NumPy would take the bytes of an object column for pointers.
DType = Annotated[str, msgspec.Meta(pattern=r"^[<>|]([biuf][1248]|U\d+)$")]
IMAGES_BETWEEN_NOTES = 20_000


@dataclass(frozen=True)
class Parts:
    """What an entry is made from. The last two are as in `LabelledSet`."""

    annotations: Annotations
    runs: Iterable[tuple[Annotations, Detections]]  # of consecutive images
    linking: Linking = field(default_factory=Linking)
    rivals: dict[str, Detections] = field(default_factory=dict)


@dataclass(frozen=True)
class Index:
    classes: Classes
    columns: dict[str, tuple[DType, list[int]]]  # dtype and shape
    linking: Linking
    rivals: list[str]


def default_folder() -> Path:
    if chosen := os.environ.get("LIGHTNING_CTX_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lightning-ctx"


def digest(settings: Any, files: Iterable[Path] = ()) -> str:
    """A key for plain settings and for the names and content of files."""
    state = xxhash.xxh3_128(msgspec.json.encode(settings, order="sorted"))
    for path in files:
        state.update(f"{path.name}:{path.stat().st_size}:".encode(errors="replace"))
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                state.update(block)
    return state.hexdigest()


@cache
def _makers_digest() -> str:
    """Part of every key, so that a change to the code that fills the cache empties it."""
    packages = [Path(*import_module(f"lightning_ctx.{name}").__path__) for name in MAKERS]
    return digest(None, [path for package in packages for path in sorted(package.rglob("*.py"))])


def cached(folder: Path, key: str, make: Callable[[], Parts], most_bytes: int) -> LabelledSet:
    """Open the set with this key. One process builds it if need be, while the others wait."""
    entry = folder / digest([key, _makers_digest()])
    if (labelled := _open_if_whole(entry / SET_FOLDER, key)) is not None:
        with suppress(OSError):  # a cache may be shared read-only
            os.utime(entry)
        return labelled
    with FileLock(entry / LOCK_FILE):
        if (labelled := _open_if_whole(entry / SET_FOLDER, key)) is None:
            say(f"Caching the data in {entry}")
            with atomic(entry / SET_FOLDER) as draft:
                _write(draft, make())
            labelled = _open(entry / SET_FOLDER, key)
            _trim(folder, most_bytes)
    return labelled


def _trim(folder: Path, most_bytes: int) -> None:
    """Remove the entries unused for longest, but none that is being built or was just built.

    A run that has an entry open keeps its mapped files, even once they are removed.
    """
    entries = []
    for entry in folder.iterdir():
        if ENTRY_NAME.fullmatch(entry.name) and _is_entry(entry):
            with suppress(FileNotFoundError):  # another process is trimming too
                size = sum(file.stat().st_size for file in entry.rglob("*"))
                entries.append((entry.stat().st_mtime_ns, size, entry))
    total = 0
    for _, size, entry in sorted(entries, reverse=True):
        total += size
        if total > most_bytes:
            with suppress(OSError), FileLock(entry / LOCK_FILE, blocking=False):
                shutil.rmtree(entry)


def _is_entry(entry: Path) -> bool:
    return (entry / SET_FOLDER / INDEX_FILE).is_file()


def _write(folder: Path, parts: Parts) -> None:
    folder.mkdir()
    annotations = parts.annotations
    columns: dict[str, tuple[str, list[int]]] = {}

    def append(prefix: str, values: dict[str, Any]) -> None:
        for name, column in values.items():
            if isinstance(column, np.ndarray):
                blank = (column.dtype.str, [0, *column.shape[1:]])
                columns.setdefault(f"{prefix}.{name}", blank)[1][0] += len(column)
                with (folder / f"{prefix}.{name}").open("ab") as file:
                    file.write(np.ascontiguousarray(column).reshape(-1).view(np.uint8).data)

    append("images", vars(annotations.images))
    for key, rows in parts.rivals.items():
        append(key, vars(rows))
    first_image, classes = 0, annotations.classes
    for objects, detections in parts.runs:
        part = LabelledSet.of(objects, detections)
        objects, ranked, classes = part.annotations, part.ranked.detections, detections.classes
        append("annotations", vars(objects) | {"image": objects.image + first_image})
        append("detections", vars(ranked) | {"image": ranked.image + first_image})
        append("targets", part.targets)
        append("layout", {"counts": ranked.counts(), "file_order": part.file_order})
        first_image += len(objects.images)
        if first_image % IMAGES_BETWEEN_NOTES == 0:
            say(f"Cached {first_image:,} of {len(annotations.images):,} images")
    index = Index(classes, columns, parts.linking, list(parts.rivals))
    (folder / INDEX_FILE).write_bytes(msgspec.json.encode(index))


def _read_index(entry: Path) -> Index:
    return msgspec.json.decode((entry / INDEX_FILE).read_bytes(), type=Index)


def _open_if_whole(entry: Path, key: str) -> LabelledSet | None:
    try:
        whole = all(
            (entry / name).stat().st_size == np.dtype(dtype).itemsize * np.prod(shape)
            for name, (dtype, shape) in _read_index(entry).columns.items()
        )
        return _open(entry, key) if whole else None
    except FileNotFoundError, msgspec.DecodeError:
        return None


def _open(entry: Path, key: str) -> LabelledSet:
    index = _read_index(entry)
    groups: dict[str, dict[str, Array]] = {}
    for file, (dtype, shape) in index.columns.items():
        prefix, name = file.split(".")
        # An empty file cannot be mapped.
        column = np.memmap(entry / file, dtype, "r", shape=tuple(shape)) if shape[0] else None
        groups.setdefault(prefix, {})[name] = (
            np.empty(shape, dtype) if column is None else np.asarray(column)
        )
    images = Images(**groups["images"])
    detections = Detections(images, index.classes, **groups["detections"])
    return LabelledSet(
        Annotations(images, index.classes, **groups["annotations"]),
        Ranked(detections, np.append(0, np.cumsum(groups["layout"]["counts"]))),
        groups["targets"],
        groups["layout"]["file_order"],
        key,
        index.linking,
        {name: Detections(images, index.classes, **groups[name]) for name in index.rivals},
    )
