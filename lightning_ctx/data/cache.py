"""Labelled sets on disk: a raw file for each column, memory-mapped when opened."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import xxhash
from filelock import FileLock

from lightning_ctx.batch import Ranked
from lightning_ctx.core.detections import Annotations, Array, Classes, Detections, Images
from lightning_ctx.core.errors import say
from lightning_ctx.core.outputs import atomic, remove_drafts
from lightning_ctx.data.labelled import LabelledSet

# A set's annotations, then its runs of consecutive images with their detections.
Parts = tuple[Annotations, Iterable[tuple[Annotations, Detections]]]

PACKAGE = Path(__file__).parents[1]
MAKERS = (
    *("core/detections.py", "core/geometry.py", "metrics/matching.py", "formats/**/*.py"),
    *("data/cache.py", "data/labelled.py", "data/sources.py", "data/targets.py"),
    *("synthetic/detector.py", "synthetic/scenes.py"),
)


# Plain numbers and text only: NumPy would take the bytes of an object column for pointers.
DType = Annotated[str, msgspec.Meta(pattern=r"^[<>|]([biuf][1248]|U\d+)$")]
IMAGES_BETWEEN_NOTES = 20_000


@dataclass(frozen=True)
class Index:
    classes: Classes
    columns: dict[str, tuple[DType, list[int]]]  # dtype and shape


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
    return digest(None, [path for pattern in MAKERS for path in sorted(PACKAGE.glob(pattern))])


def cached(folder: Path, key: str, make: Callable[[], Parts]) -> LabelledSet:
    """Open the set with this key. One process builds it if need be, while the others wait."""
    entry = folder / digest([key, _makers_digest()]) / "set"
    if not _is_whole(entry):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_name("lock")):
            if not _is_whole(entry):
                say(f"Caching the data in {entry.parent}")
                remove_drafts(entry.parent)
                with atomic(entry) as draft:
                    _write(draft, *make())
    return _open(entry, key)


def _write(
    folder: Path, annotations: Annotations, parts: Iterable[tuple[Annotations, Detections]]
) -> None:
    folder.mkdir()
    columns: dict[str, tuple[str, list[int]]] = {}

    def append(prefix: str, values: dict[str, Any]) -> None:
        for name, column in values.items():
            if isinstance(column, np.ndarray):
                blank = (column.dtype.str, [0, *column.shape[1:]])
                columns.setdefault(f"{prefix}.{name}", blank)[1][0] += len(column)
                with (folder / f"{prefix}.{name}").open("ab") as file:
                    file.write(np.ascontiguousarray(column).reshape(-1).view(np.uint8).data)

    append("images", vars(annotations.images))
    first_image, classes = 0, annotations.classes
    for objects, detections in parts:
        part = LabelledSet.of(objects, detections)
        objects, ranked, classes = part.annotations, part.ranked.detections, detections.classes
        append("annotations", vars(objects) | {"image": objects.image + first_image})
        append("detections", vars(ranked) | {"image": ranked.image + first_image})
        append("targets", part.targets)
        append("layout", {"counts": ranked.counts(), "file_order": part.file_order})
        first_image += len(objects.images)
        if first_image % IMAGES_BETWEEN_NOTES == 0:
            say(f"Cached {first_image:,} of {len(annotations.images):,} images")
    (folder / "index.json").write_bytes(msgspec.json.encode(Index(classes, columns)))


def _read_index(entry: Path) -> Index:
    return msgspec.json.decode((entry / "index.json").read_bytes(), type=Index)


def _is_whole(entry: Path) -> bool:
    try:
        return all(
            (entry / name).stat().st_size == np.dtype(dtype).itemsize * np.prod(shape)
            for name, (dtype, shape) in _read_index(entry).columns.items()
        )
    except (FileNotFoundError, msgspec.DecodeError):
        return False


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
    images = Images(*(groups["images"][field.name] for field in fields(Images)))
    detections = Detections(images, index.classes, **groups["detections"])
    return LabelledSet(
        Annotations(images, index.classes, **groups["annotations"]),
        Ranked(detections, np.append(0, np.cumsum(groups["layout"]["counts"]))),
        groups["targets"],
        groups["layout"]["file_order"],
        key,
    )
