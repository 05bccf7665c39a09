"""The frames of a video that one file does not list: those without labels, or without rows."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import frame_order, pictures
from lightning_ctx.formats.frame_order import FRAME_FIELD, frame_names
from lightning_ctx.formats.groups import DEFAULT_FIELD
from lightning_ctx.formats.join.images import MISSING, ImageIndex
from lightning_ctx.formats.table import AnnotationTable, DetectionTable, ImageEntry, as_key, stem

NEAR = 8  # frames to each side of a known one that are made up. No row is added farther away


def with_unlabelled_frames(
    objects: AnnotationTable, listed: list[ImageEntry], table: DetectionTable, group: str | None
) -> AnnotationTable:
    """Add the frames of the labelled videos that only `--images` or the detections show."""
    frames = objects.images
    if not any(image.file_name for image in table.images) and not any(i.fields for i in listed):
        frames = frames + _between_ids(objects.path, frames, table, group)
    if len(frames) == len(objects.images):
        frames = frames + _unlisted(frames, listed)
        frames = frames + _unlisted(frames, table.images)
    more = [replace(image, labelled=False) for image in frames[len(objects.images) :]]
    return replace(objects, images=objects.images + more)


def _unlisted(known: list[ImageEntry], others: list[ImageEntry]) -> list[ImageEntry]:
    """Those of `others` that are new, and whose names or `video_id` put them in a known video.

    A frame is new by its video and number: its bare name may be that of another video's frame.
    """
    index, names = ImageIndex.of(known), frame_names(known + others)
    siblings = {
        name.series: (image, name) for image, name in zip(known, names, strict=False) if name
    }
    series = ImageIndex([""] * len(siblings), [f"{name}.jpg" for name in siblings])
    examples = list(siblings.values())
    taken = {(name.series, name.digits) for name in names[: len(known)] if name}
    times = set(filter(None, map(_time_of, known)))
    videos = {video for video, _ in times}
    found = []
    for image, name in zip(others, names[len(known) :], strict=True):
        has_free_id = bool(image.fields) and index.by_id(image.id) == MISSING
        if (time := _time_of(image)) and time[0] in videos and image.has_size:
            if time not in times:
                found.append(image if has_free_id else replace(image, id=image.file_name))
        elif name and (place := series.by_name(f"{name.series}.jpg")) >= 0:
            sibling, its_name = examples[place]
            if (its_name.series, name.digits) not in taken:
                new = _named_like(sibling, its_name.with_digits(name.digits))
                found.append(replace(new, id=image.id) if has_free_id else new)
    return found


def _time_of(image: ImageEntry) -> tuple[str, str] | None:
    frame = image.fields.get(FRAME_FIELD)
    return None if frame is None else (str(image.fields.get(DEFAULT_FIELD)), str(frame))


def _named_like(sibling: ImageEntry, file_name: str) -> ImageEntry:
    """Another frame of the sibling's video, and so of its size."""
    sibling = pictures.with_size(sibling)
    fields = {key: value for key, value in sibling.fields.items() if key != FRAME_FIELD}
    return ImageEntry(file_name, file_name, sibling.width, sibling.height, fields)


def _between_ids(
    path: Path, known: list[ImageEntry], table: DetectionTable, group: str | None
) -> list[ImageEntry]:
    """Where ids count along with the frames, those between two labelled frames are frames too."""
    index = ImageIndex.of(known)
    ids = [as_key(image.id) for image in table.images if index.find(image) == MISSING]
    strangers = np.sort([id for id in ids if isinstance(id, int) and index.id_as_stem(id) < 0])
    if not len(strangers):
        return []
    names, found, unplaced = frame_names(known), [], 0
    for video in frame_order.videos(path, known, group):
        for (first, place), (last, next_place) in pairwise(video.items()):
            image, name = known[place], names[place]
            low, high = as_key(image.id), as_key(known[next_place].id)
            if not (isinstance(low, int) and isinstance(high, int) and low < high):
                continue
            between = strangers[slice(*np.searchsorted(strangers, (low, high)))].tolist()
            step, uneven = divmod(last - first, high - low)
            if uneven or high - low > frame_order.LONGEST_PAUSE:
                unplaced += len(between)
                continue
            for id in range(low + 1, high):
                fields = image.fields | {FRAME_FIELD: first + (id - low) * step}
                file_name = name.with_number(name.number + (id - low) * step) if name else ""
                if image.fields.get(FRAME_FIELD) is None:
                    del fields[FRAME_FIELD]
                if index.by_id(id) == MISSING:
                    found.append(replace(image, id=id, file_name=file_name, fields=fields))
    if unplaced > max(len(found), len(known)):
        raise InputError(
            f"{table.path}: {unplaced:,} images seem to be frames without labels, and nothing "
            "gives their order; give --images a COCO file that lists every frame"
        )
    return found


def empty_frames(path: Path, known: list[ImageEntry], group: str | None) -> list[ImageEntry]:
    """The frames that numbered names skip: `yolo predict` saves no file where it finds nothing."""
    names, found = frame_names(known), []
    for video in frame_order.videos(path, known, group):
        if all(known[place].fields.get(FRAME_FIELD) is not None for place in video.values()):
            continue
        step = frame_order.usual_step(np.array(list(video)))
        for (first, place), (last, _) in pairwise(video.items()):
            skipped, name = range(first + step, last, step), names[place]
            if name and not (last - first) % step:
                for number in sorted({*skipped[:NEAR], *skipped[-NEAR:]}):
                    found.append(_named_like(known[place], name.with_number(number)))
    return found


def as_file_would_name(
    table: DetectionTable, position: Array, entries: list[ImageEntry], frames: Images, by_id: bool
) -> list[ImageEntry]:
    """Each frame in the table's own terms. `position` is the frame of each of the table's images.

    One that the table lacks is named after another of its video.
    """
    own = dict(zip(position.tolist(), table.images, strict=True))
    siblings = {frames.groups[place]: place for place in own if place >= 0}
    named = []
    for place, entry in enumerate(entries):
        sibling = siblings.get(frames.groups[place])
        if place in own or sibling is None:
            named.append(own.get(place, entry))
            continue
        example, stems = own[sibling], (stem(entries[sibling].file_name), stem(entry.file_name))
        file_name = stems[1].join(example.file_name.rsplit(stems[0], 1)) if stems[0] else ""
        if by_id or (example.id == entries[sibling].id and entry.fields and not table.names_files):
            id = entry.id
        elif isinstance(example.id, str):
            id = stems[1].join(example.id.rsplit(stems[0], 1))
        else:
            id = as_key(stems[1])
        if id == example.id or (example.file_name and file_name in ("", example.file_name)):
            id, file_name = entry.id, example.file_name and f"{stems[1] or entry.id}.txt"
        named.append(ImageEntry(id, file_name))
    return named
