"""Detections without annotations, read onto a model's classes: to be rescored, or fused."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array, Classes, Detections
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import checks, files, frame_order, image_lists, join, pictures, sources
from lightning_ctx.formats.class_lists import keypoint_numbers
from lightning_ctx.formats.join.frames import as_file_would_name, empty_frames
from lightning_ctx.formats.join.images import entries_for, to_images, with_sizes
from lightning_ctx.formats.rescoring import OpenDetections
from lightning_ctx.formats.table import ClassEntry, DetectionTable, ImageEntry

FEWEST_TO_SHARE = 10  # images. Two sources with so many have one in common


def _table(
    path: Path, model: Classes, images: Path | None, source: list[ImageEntry], classes: Path | None
) -> DetectionTable:
    file_names = [image.file_name for image in source]
    table = sources.detection_table(path, model.names, keypoint_numbers(classes), file_names)
    checks.check_detections(table)
    if size := image_lists.size_in(images):
        return replace(table, images=image_lists.sized(table.images, size))
    return table


def _used(table: DetectionTable) -> DetectionTable:
    """Without the images that have no rows."""
    used, inverse = np.unique(table.image, return_inverse=True)
    return replace(table, images=[table.images[place] for place in used], image=inverse)


def open_for_rescoring(
    path: Path,
    model_classes: Classes,
    *,
    images: Path | None,
    classes: Path | None = None,
    video: bool = False,
    group: str | None = None,
) -> OpenDetections:
    """Read every row onto a model's classes, to be written back in the same form.

    For `video`, frames without rows count too. The images get `frames` if they have an order.
    """
    source, listed = sources.image_list(images), sources.class_list(classes)
    with files.within_memory(path):
        table = _table(path, model_classes, images, source, classes)
        if video:
            return _open_video(table, model_classes, source, listed, group)
        table = _used(table)
        entries, rule = table.images, join.OWN_LIST
        if source and not any(image.has_size for image in entries):
            places, rule = join.places_in(table, source)
            entries = [pictures.with_size(source[place]) for place in places]
        shown, position = to_images(path, with_sizes(path, entries, source), grouped=False)
        rows = join.onto_model(table, shown, position, rule, model_classes, listed)
    return OpenDetections(rows, table)


def _open_video(
    table: DetectionTable,
    model: Classes,
    source: list[ImageEntry],
    listed: list[ClassEntry] | None,
    group: str | None,
) -> OpenDetections:
    path, places, rule = table.path, np.arange(len(table.images)), join.OWN_LIST
    if source:
        places, rule = join.places_in(table, source)
    entries = _sized_by(table, places, source or table.images)
    if source and table.lists_images:  # it could not name another frame
        entries = [entries[place] for place in places[places >= 0]]
        places = np.where(places >= 0, np.cumsum(places >= 0) - 1, -1)
    known = np.array([entry.has_size or entry.picture is not None for entry in entries], bool)
    known[places[table.image]] = True
    places = np.append(np.where(known, np.cumsum(known) - 1, -1), -1)[places]
    entries = with_sizes(path, list(compress(entries, known)), [])
    try:
        if not source and not table.lists_images:
            entries += empty_frames(path, entries, group)
        frames, position = to_images(path, entries, grouped=False)
        frames = frame_order.in_order(path, frames, entries_for(frames, entries), group)
        say(f"{path}: {frame_order.describe(frames)}")
    except frame_order.UnorderedError as reason:
        frames, position = to_images(path, entries, grouped=False)
        say(f"{reason}. A video model leaves such images as they are")
    position = np.append(position, -1)[places]
    rows = join.onto_model(table, frames, position, rule, model, listed)
    names = as_file_would_name(table, position, entries_for(frames, entries), frames, rule == "id")
    return OpenDetections(rows, table, names)


def _sized_by(table: DetectionTable, places: Array, entries: list[ImageEntry]) -> list[ImageEntry]:
    """The entries, with the sizes that the table gives for the images at those places."""
    sized = list(entries)
    for own, place in zip(table.images, places.tolist(), strict=True):
        if place >= 0 and own.has_size:
            sized[place] = replace(sized[place], width=own.width, height=own.height)
    return sized


def open_for_fusing(
    paths: Sequence[Path],
    numberings: Sequence[Classes],
    *,
    images: Path | None,
    classes: Path | Sequence[Path] | None = None,
) -> list[Detections]:
    """Each source by its own numbering, on the images that any of them has rows on."""
    source, lists = sources.image_list(images), sources.class_files(classes, len(paths))
    tables = []
    for path, model, own in zip(paths, numberings, lists, strict=True):
        with files.within_memory(path):
            tables.append(_table(path, model, images, source, own))
    entries = source or _images_of_all(tables)
    tables = list(map(_used, tables))
    matched = [join.places_in(table, entries) for table in tables]
    for table, (places, _) in zip(tables, matched, strict=True):
        entries = _sized_by(table, places, entries)
    used = np.unique(np.concatenate([places for places, _ in matched]))
    if not any(entry.fields for entry in entries):  # only a COCO file has ids of its own
        entries = _with_ids_of_a_source(entries, tables, [places for places, _ in matched], used)
    entries = with_sizes(paths[0], [entries[place] for place in used], [])
    shared, position = to_images(paths[0], entries, grouped=False)
    return [
        join.onto_model(table, shared, position[np.searchsorted(used, places)], rule, model, listed)
        for table, (places, rule), model, listed in zip(
            tables, matched, numberings, map(sources.class_list, lists), strict=True
        )
    ]


def _images_of_all(tables: list[DetectionTable]) -> list[ImageEntry]:
    """Without `--images`, the files that list or name their images come first."""

    def knows(table: DetectionTable) -> tuple[bool, bool]:
        return table.lists_images, any(image.file_name for image in table.images)

    first, *others = sorted(tables, key=knows, reverse=True)
    entries = list(first.images)
    for table in others:
        places, _ = join.places_in(table, entries, must_be_there=False)
        if min(len(entries), len(places)) >= FEWEST_TO_SHARE and (places < 0).all():
            raise InputError(
                f"{table.path}: shares no image with {first.path}: it has {table.images[0]} where "
                f"that has {entries[0]}; give --images a COCO file with their ids and names"
            )
        entries += compress(table.images, places < 0)
    return entries


def _with_ids_of_a_source(
    entries: list[ImageEntry], tables: list[DetectionTable], places: list[Array], used: Array
) -> list[ImageEntry]:
    """A source with ids beside its file names gives those that its user's pipeline expects."""
    for table, found in zip(tables, places, strict=True):
        ids = {place: one.id for place, one in zip(found.tolist(), table.images, strict=True)}
        numbered = all(isinstance(id, int) for id in ids.values())
        if numbered and len(set(ids.values())) == len(ids) == len(used):
            return [replace(one, id=ids.get(place, one.id)) for place, one in enumerate(entries)]
    return entries
