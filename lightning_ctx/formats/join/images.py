"""Which image is which: by file stem where both sides have one, else by id."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Array, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import evidence, pictures
from lightning_ctx.formats.groups import find_groups
from lightning_ctx.formats.table import (
    DetectionTable,
    ImageEntry,
    Table,
    as_key,
    as_name,
    endings,
    stem,
)

MISSING, AMBIGUOUS = -1, -2


def _index(keys: Iterable[Any]) -> dict[Any, int]:
    places: dict[Any, int] = {}
    for place, key in enumerate(keys):
        if key != "":
            places[key] = AMBIGUOUS if key in places else place
    return places


class ImageIndex:
    """Finds a place in a list of images."""

    def __init__(self, ids: list[Any], file_names: list[str]) -> None:
        stems = [stem(name) for name in file_names]
        self.has_names, self._stem_at = any(stems), stems
        self._names, self._stems = _index(map(as_name, file_names)), _index(stems)
        self._nested = {
            place: name for place, name in enumerate(file_names) if "/" in as_name(name)
        }
        self._stem_numbers = _index(map(as_key, stems))
        self._ids = _index(map(as_key, ids)) | _index(id for id in ids if isinstance(id, str))

    @classmethod
    def of(cls, images: list[ImageEntry]) -> ImageIndex:
        return cls([image.id for image in images], [image.file_name for image in images])

    @cached_property
    def _path_ends(self) -> dict[str, int]:
        """The ends of paths, also as `yolo val` flattens them: night/im0 and night_im0."""
        places: dict[str, int] = {}
        for place, name in self._nested.items():
            for end in endings(name)[:-1]:
                for key in end, end.replace("/", "_"):
                    places[key] = place if places.get(key, place) == place else AMBIGUOUS
        return places

    @cached_property
    def _top_stems(self) -> dict[str, int]:
        return _index("" if p in self._nested else own for p, own in enumerate(self._stem_at))

    def shares_stem(self, place: int) -> bool:
        return self._stems.get(self._stem_at[place]) == AMBIGUOUS

    def by_id(self, id: Any) -> int:
        return self._ids.get(id, self._ids.get(as_key(id), MISSING))

    def by_name(self, name: str) -> int:
        """By the path's longest known end, then stem, then number: 000017 may be written 17."""
        name, own_stem = as_name(name), stem(name)
        parts = name.split("/")
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            if ending in self._names:
                return self._names[ending]
        if self._nested:
            if "/" not in name and own_stem in self._top_stems:
                return self._top_stems[own_stem]
            for ending in endings(name):
                if ending in self._path_ends and ("/" in ending or ending not in self._stems):
                    return self._path_ends[ending]
        for key in name, own_stem:
            if key in self._stems:
                return self._stems[key]
        return self._stem_numbers.get(as_key(own_stem), MISSING)

    def id_as_stem(self, id: Any) -> int:
        if isinstance(id, str):
            return self.by_name(id)
        return self._stem_numbers.get(as_key(id), MISSING)

    def find(self, image: ImageEntry) -> int:
        place = self.by_id(image.id)
        if image.file_name and self.has_names:
            named = self.by_name(image.location)
            agrees = place >= 0 and self._stem_at[place] == stem(image.file_name)
            settled = named == AMBIGUOUS and agrees and image.has_size  # a full file's own id
            return place if settled else named
        if place == MISSING and image.file_name:
            return self.by_id(stem(image.file_name))
        return place


def match_images(
    table: Table, index: ImageIndex, merit: Callable[[Array], Array]
) -> tuple[Array, str]:
    """Each of the table's images' place in the index (-1 for none), and the rule that gave it.

    A bare `image_id` may be an id or, from Ultralytics, a file stem. Where the two readings
    differ, `merit` scores a sample of rows under each.
    """
    places = np.array([index.find(image) for image in table.images], np.int64)
    used = np.bincount(table.image, minlength=len(places)) > 0
    named = index.has_names and any(image.file_name for image in table.images)
    rule = "file stem" if named else "id"
    if index.has_names and not named:
        stems = np.array([index.id_as_stem(image.id) for image in table.images], np.int64)
        if _prefer_stems(table, places, stems, used, merit):
            places, rule = stems, "file stem"
    if isinstance(table, DetectionTable) and table.names_files:  # base names, whatever the folder
        bare = np.array(["/" not in as_name(image.file_name) for image in table.images], bool)
        shared = np.array([place >= 0 and index.shares_stem(place) for place in places], bool)
        places = np.where(bare & shared, AMBIGUOUS, places)
    if (unclear := used & (places == AMBIGUOUS)).any():
        row = int(np.argmax(unclear[table.image]))
        image = table.images[table.image[row]]
        raise InputError(
            f"{table.where(row)}: several images go by the name {image}; give detections that "
            "name the subfolder, as the text of `yolo val save_txt=True save_conf=True` does"
        )
    if named:
        _refuse_merging(table, places, used)
    return np.maximum(places, MISSING), rule


def _prefer_stems(
    table: Table, ids: Array, stems: Array, used: Array, merit: Callable[[Array], Array]
) -> bool:
    has_id, has_stem = used & (ids >= 0), used & (stems >= 0)
    if (stems == ids)[has_stem].all():
        return not has_id.any() and bool((stems[used] == AMBIGUOUS).any())
    if not has_id.any():
        return True
    as_ids, as_stems = merit(ids), merit(stems)
    if evidence.clearly_better(as_ids, as_stems):
        return False
    if evidence.clearly_better(as_stems, as_ids):
        return True
    if has_id[used].all() != has_stem[used].all():
        return bool(has_stem[used].all())
    if (as_ids >= as_stems).all() or (as_ids <= as_stems).all():
        return bool(as_stems.sum() > as_ids.sum())
    row = int(np.argmax((ids != stems)[table.image]))
    raise InputError(
        f"{table.where(row)}: image_id {table.images[table.image[row]]} may be an image's id or "
        "another's file stem, and the boxes do not show which; if they are for these images, "
        "give each row its `file_name`"
    )


def _refuse_merging(table: Table, places: Array, used: Array) -> None:
    """Two files of one stem, such as a/1.jpg and b/1.jpg, must not land on one image."""
    first: dict[int, ImageEntry] = {}
    for place in np.flatnonzero(used & (places >= 0)):
        image = table.images[place]
        if not image.file_name:
            continue
        other = first.setdefault(int(places[place]), image)
        if as_name(other.file_name) != as_name(image.file_name):
            raise InputError(f"{table.path}: {other} and {image} both match one image")


def with_sizes(path: Path, images: list[ImageEntry], source: list[ImageEntry]) -> list[ImageEntry]:
    """Fill in missing sizes from the images' own pictures, or from `source`."""
    if all(image.has_size for image in images):
        return images
    index, sized = ImageIndex.of(source), []
    for image in map(pictures.with_size, images):
        if not image.has_size and (place := index.find(image)) >= 0:
            known = pictures.with_size(source[place])
            image = replace(image, width=known.width, height=known.height)
        if not image.has_size:
            remedy = "--images does not give it" if source else "give the images with --images"
            raise InputError(f"{path}: image {image} has no size; {remedy}")
        sized.append(image)
    return sized


def entries_for(images: Images, entries: list[ImageEntry]) -> list[ImageEntry]:
    """The entry that each of `images` was made from."""
    by_key = {as_key(entry.id): entry for entry in reversed(entries)}
    by_spelling = {entry.id: entry for entry in reversed(entries)}
    return [by_spelling.get(id) or by_key[as_key(id)] for id in images.ids.tolist()]


def to_images(
    path: Path, entries: list[ImageEntry], group: str | None = None, grouped: bool = True
) -> tuple[Images, Array]:
    """The entries in order of id, and each one's position. An image listed twice counts once."""
    ids: list[Any] = [as_key(image.id) for image in entries]
    spelled = [as_name(image.id) if isinstance(image.id, str) else str(key)
               for image, key in zip(entries, ids, strict=True)]  # fmt: skip
    if any(isinstance(id, str) for id in ids) or len(set(ids)) < len(set(spelled)):
        ids = spelled
    distinct, first, position = np.unique(
        np.array(ids) if ids else np.empty(0, np.int64), return_index=True, return_inverse=True
    )
    for place in np.flatnonzero(first[position] != np.arange(len(ids))):
        one, other = entries[first[position[place]]], entries[place]
        if (one.file_name, one.width, one.height) != (other.file_name, other.width, other.height):
            raise InputError(f"{path}: the images {one} and {other} share the id {ids[place]}")
    kept = [entries[place] for place in first]
    images = Images(
        ids=distinct,
        file_names=np.array([image.file_name for image in kept], str),
        sizes=np.array([(image.width, image.height) for image in kept], np.float64).reshape(-1, 2),
        groups=find_groups(path, kept, group) if grouped else np.arange(len(kept)),
    )
    return images, position
