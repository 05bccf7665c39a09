"""Annotations with detections on them: of one detector, of several, or of a video."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Annotations, Classes, Detections, Images
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats import (
    checks,
    files,
    frame_order,
    image_lists,
    join,
    pictures,
    sources,
    sparse_labels,
)
from lightning_ctx.formats.class_lists import keypoint_numbers
from lightning_ctx.formats.join import extent
from lightning_ctx.formats.join.frames import with_unlabelled_frames
from lightning_ctx.formats.join.images import entries_for
from lightning_ctx.formats.table import AnnotationTable, DetectionTable, ImageEntry

MANY_BARE = 0.25  # the share of images without objects from which some may be unlabelled


def _annotation_table(
    path: Path, images: Path | None, classes: Path | None
) -> tuple[AnnotationTable, list[ImageEntry]]:
    with files.within_memory(path):
        table, source = sources.annotation_table(path, images, classes)
    if images and image_lists.is_list(images):
        table = extent.on_listed(table, images, image_lists.read_list(images))
    return table, source


def _detection_table(path: Path, objects: AnnotationTable, classes: Path | None) -> DetectionTable:
    names = [entry.name for entry in objects.classes if entry.name]
    keypoints = keypoint_numbers(objects.path, classes)
    with files.within_memory(path):
        return sources.detection_table(
            path, names, keypoints, [i.file_name for i in objects.images]
        )


def read_annotations(
    path: Path,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
) -> Annotations:
    """Read the true objects. With `model_classes` they are put on those classes, by name."""
    table, source = _annotation_table(path, images, classes)
    with files.within_memory(path):
        return join.to_annotations(extent.as_stills(table), source, group, model_classes)


def read_detections(
    path: Path,
    annotations: Annotations,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    model_classes: Classes | None = None,
) -> Detections:
    """Read detections onto the annotations' images and classes, rows in file order.

    `model_classes` gives a numbering that is already known. The annotations give every size, so
    `images` is not read.
    """
    names, file_names = annotations.classes.names, annotations.images.file_names.tolist()
    with files.within_memory(path):
        table = sources.detection_table(path, names, keypoint_numbers(classes), file_names)
        return join.onto_annotations(table, annotations, sources.class_list(classes), model_classes)


def read_pair(
    annotations_path: Path,
    detections_path: Path,
    *,
    images: Path | None = None,
    classes: Path | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
    video: bool = False,
    find_frames: bool = False,
) -> tuple[Annotations, Detections]:
    """Read both files. Annotations that list no classes also take in the detections' own.

    `images` is a folder, a list file, a COCO file or a size such as `640x480`. A list, or the
    folder of the split that the detector ran on, limits the set. For `video` the set is the
    labelled frames, as `read_video` finds them. `find_frames` orders what is evidently video.
    """
    options: dict[str, Any] = {"images": images, "classes": classes, "group": group}
    options["model_classes"] = model_classes
    if video:
        annotations, rows = read_video(annotations_path, detections_path, **options)
        labelled = np.searchsorted(rows.images.ids, annotations.images.ids)
        return annotations, replace(rows.on_images(labelled), images=annotations.images)
    annotations, (rows,) = read_sources(
        annotations_path, [detections_path], **options, find_frames=find_frames
    )
    return annotations, rows


def read_sources(
    annotations_path: Path,
    paths: Sequence[Path],
    *,
    images: Path | None = None,
    classes: Path | Sequence[Path] | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
    find_frames: bool = False,
    for_training: bool = False,
) -> tuple[Annotations, list[Detections]]:
    """As `read_pair`, for several detectors. Each source's `classes` hold its own numbering.

    `classes` is one list for all, or one for each. `for_training` refuses frames without labels.
    """
    lists = sources.class_files(classes, len(paths))
    objects, source = _annotation_table(annotations_path, images, lists[0])
    objects = extent.as_stills(objects)
    tables = [_detection_table(path, objects, own) for path, own in zip(paths, lists, strict=True)]
    if not objects.lists_images and (size := image_lists.size_in(images)):
        for table in tables:
            objects = extent.with_images_of(objects, table, size)
    annotations, found = _joined(objects, source, tables, lists, group, model_classes)
    checks.refuse_copies(paths, found)
    if images and images.is_dir() and not np.any([rows.counts() for rows in found], axis=0).all():
        in_folder = pictures.entries(pictures.picture_files(images), images)
        annotations, found = extent.on_split(annotations, found, images, in_folder)
    if len(paths) == 1:
        checks.note_bare_images(paths[0], found[0], annotations)
    for path, rows in zip(paths, found, strict=True):
        checks.note_missing_weak_rows(path, rows.scores)
    many_bare = np.mean(annotations.counts() == 0) >= MANY_BARE
    if find_frames or for_training or many_bare:
        frames = _evident_frames(objects, annotations, found[0], group, many_bare, for_training)
        if find_frames and frames is not None:
            return replace(annotations, images=frames), [replace(s, images=frames) for s in found]
    return annotations, found


def _joined(
    objects: AnnotationTable,
    source: list[ImageEntry],
    tables: list[DetectionTable],
    lists: Sequence[Path | None],
    group: str | None,
    model: Classes | None,
    video: bool = False,
) -> tuple[Annotations, list[Detections]]:
    lists_classes = objects.lists_classes or model is not None
    if not lists_classes:
        for table in tables:
            objects = extent.with_classes_of(objects, table)
    annotations, found = join.to_annotations(objects, source, group, model, not video), []
    for table, listed in zip(tables, map(sources.class_list, lists), strict=True):
        with files.within_memory(table.path):
            found.append(
                join.onto_annotations(table, annotations, listed, model, lists_classes, video)
            )
    if model is None:
        return extent.on_classes_in_use(annotations, found, lists_classes)
    return annotations, found


def _evident_frames(
    objects: AnnotationTable,
    annotations: Annotations,
    rows: Detections,
    group: str | None,
    many_bare: bool,
    for_training: bool,
) -> Images | None:
    """The images in order, if they are a video that was not given as one."""
    path, entries = objects.path, entries_for(annotations.images, objects.images)
    try:
        frames = frame_order.in_order(path, annotations.images, entries, group)
    except InputError:
        return None
    annotations, rows = replace(annotations, images=frames), replace(rows, images=frames)
    if not sparse_labels.follow_one_another(rows):
        return None
    bare = (annotations.counts() == 0) & [entry.labelled is not True for entry in entries]
    if many_bare and sparse_labels.bare_frames_are_unlabelled(annotations, rows, bare):
        problem = (
            f"{path}: {np.count_nonzero(bare):,} frames of a video have no objects where the "
            "detector is sure of some, so they seem unlabelled; give --video, or list the "
            "labelled frames in a text file for --images"
        )
        if for_training:
            raise InputError(problem)
        say(f"warning: {problem}")
    elif for_training:
        say(
            f"{path}: the images look like consecutive frames. `fit --video` on one detector also "
            "reads the neighbouring frames, and `--video --live` only the earlier ones"
        )
    return frames


def read_video(
    annotations_path: Path,
    detections_path: Path,
    *,
    images: Path | None = None,
    classes: Path | Sequence[Path] | None = None,
    group: str | None = None,
    model_classes: Classes | None = None,
) -> tuple[Annotations, Detections]:
    """The annotations on the labelled frames, and the detections on all frames, in order.

    A frame has no labels if the annotations do not list it, mark it `"labelled": false` or have
    no file for it; and if it has no object where the detections show that it must have some.
    """
    path, (classes,) = annotations_path, sources.class_files(classes, 1)
    objects, source = _annotation_table(path, images, classes)
    table = _detection_table(detections_path, objects, classes)
    objects = with_unlabelled_frames(objects, source or sources.image_list(images), table, group)
    annotations, (rows,) = _joined(
        objects, source, [table], [classes], group, model_classes, video=True
    )
    entries = entries_for(annotations.images, objects.images)
    frames = frame_order.in_order(path, annotations.images, entries, group)
    annotations, rows = replace(annotations, images=frames), replace(rows, images=frames)

    labelled = np.array([entry.labelled is not False for entry in entries])
    bare = np.array([entry.labelled is None for entry in entries]) & (annotations.counts() == 0)
    if sparse_labels.bare_frames_are_unlabelled(annotations, rows, bare):
        labelled &= ~bare
        say(
            f"{path}: {np.count_nonzero(bare):,} frames have no objects where the detector is "
            "sure of some, so they are taken as unlabelled, not as empty"
        )
    say(f"{path}: {frame_order.describe(frames)}, {np.count_nonzero(labelled):,} of them labelled")
    if not sparse_labels.follow_one_another(rows):
        say(
            f"{detections_path}: the boxes hardly follow from one frame to the next, so --video "
            "may add little; did the detector run on every frame?"
        )
    checks.note_missing_weak_rows(detections_path, rows.scores)
    return annotations.on_images(np.flatnonzero(labelled)), rows
