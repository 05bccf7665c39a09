"""Which images and classes a labelled set has, where its annotations alone do not say."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import MAX_CLASSES, Annotations, Array, Detections
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats.join.classes import by_name, to_classes
from lightning_ctx.formats.join.images import AMBIGUOUS, MISSING, ImageIndex
from lightning_ctx.formats.table import (
    AnnotationTable,
    ClassEntry,
    DetectionTable,
    ImageEntry,
    has_names,
)


def on_listed(table: AnnotationTable, path: Path, listed: list[ImageEntry]) -> AnnotationTable:
    """The part of the table on the images of a list file."""
    places = np.array(list(map(ImageIndex.of(table.images).find, listed)), np.int64)
    if (places == AMBIGUOUS).any():
        image = listed[np.argmax(places == AMBIGUOUS)]
        raise InputError(f"{path}: several images of {table.path} go by the name {image}")
    wanted = np.unique(places[places >= 0])
    if not len(wanted):
        raise InputError(f"{path}: lists no image of {table.path}, but others such as {listed[0]}")
    if len(wanted) == len(table.images):
        return table
    _say_limited(path, len(wanted), len(table.images))
    return _on_images(table, wanted)


def as_stills(table: AnnotationTable) -> AnnotationTable:
    """Without the images that are marked as unlabelled. To YOLO, no label file means no objects."""
    unlabelled = np.array([image.labelled is False for image in table.images], bool)
    if not unlabelled.any():
        return table
    some = f"{table.path}: {np.count_nonzero(unlabelled):,} of {len(unlabelled):,} images"
    if table.relative:
        say(f"{some} have no label file, and so no objects")
        return table
    say(f"{some} are marked as unlabelled, and left out")
    return _on_images(table, np.flatnonzero(~unlabelled))


def _on_images(table: AnnotationTable, wanted: Array) -> AnnotationTable:
    rows = np.flatnonzero(np.isin(table.image, wanted))
    return replace(
        table,
        images=[table.images[place] for place in wanted],
        image=np.searchsorted(wanted, table.image[rows]),
        label=table.label[rows],
        boxes=table.boxes[rows],
        where=lambda row: table.where(int(rows[row])),
        area=None if table.area is None else table.area[rows],
        crowd=None if table.crowd is None else table.crowd[rows],
    )


def on_split(
    annotations: Annotations, sources: list[Detections], folder: Path, pictures: list[ImageEntry]
) -> tuple[Annotations, list[Detections]]:
    """A folder that holds every image with a detection is the split that the detector ran on.

    One that holds only some of them, as pictures for a report, limits nothing.
    """
    images = annotations.images
    index = ImageIndex(images.ids.tolist(), images.file_names.tolist())
    places = np.array(list(map(index.find, pictures)), np.int64)
    wanted = np.unique(places[places >= 0])
    detected = np.concatenate([rows.image for rows in sources])
    covers = len(detected) and np.isin(detected, wanted).all()
    if not covers or len(wanted) == len(images) or (places == AMBIGUOUS).any():
        return annotations, sources
    _say_limited(folder, len(wanted), len(images))
    annotations = annotations.on_images(wanted)
    return annotations, [replace(s.on_images(wanted), images=annotations.images) for s in sources]


def _say_limited(path: Path, kept: int, images: int) -> None:
    say(f"{path}: limits the set to {kept:,} of the annotations' {images:,} images")


def with_images_of(
    table: AnnotationTable, detections: DetectionTable, size: tuple[float, float]
) -> AnnotationTable:
    """Where the pictures are gone, only its detections show an image that has no label file."""
    index = ImageIndex.of(table.images)
    more = [
        ImageEntry(str(image.id), image.file_name or f"{image.id}.jpg", *size)
        for image in detections.images
        if index.find(image) == MISSING
    ]
    if not 0 < len(more) < len(detections.images):
        return table
    say(f"{table.path}: {len(more):,} images with detections have no label file, and so no objects")
    return replace(table, images=table.images + more)


def with_classes_of(table: AnnotationTable, detections: DetectionTable) -> AnnotationTable:
    """Annotations that list no classes make room for those that only the detections may show."""
    if has_names(table.classes):
        own, _ = to_classes(table.path, table.classes)
        new = by_name(detections.classes, own) < 0
        pairs = zip(detections.classes, new, strict=True)
        more = [ClassEntry(name=entry.name) for entry, is_new in pairs if is_new and entry.name]
        # Detections that share no name with the objects are not for this list of classes.
        return table if new.all() else replace(table, classes=table.classes + more)
    numbers = {entry.number for entry in detections.classes if entry.number is not None}
    if max(numbers, default=0) < MAX_CLASSES // 2:  # they may count from 1, so leave no gaps
        numbers |= set(range(max(numbers, default=0)))
    more = [ClassEntry(number) for number in numbers - {entry.number for entry in table.classes}]
    return replace(table, classes=table.classes + more)


def on_classes_in_use(
    annotations: Annotations, sources: list[Detections], lists_classes: bool
) -> tuple[Annotations, list[Detections]]:
    """Drop the classes that were added for the detections and proved needless."""
    names = annotations.classes.names
    synonyms = {
        own
        for rows in sources
        for own, name in zip(rows.classes.detector_names or names, names, strict=True)
        if own != name
    }
    wanted = np.array([lists_classes and name not in synonyms for name in names], bool)
    for rows in annotations, *sources:
        wanted[rows.label] = True
    if wanted.all() or not wanted.any():
        return annotations, sources
    places = np.flatnonzero(wanted).tolist()
    return annotations.on_classes(places), [rows.on_classes(places) for rows in sources]
