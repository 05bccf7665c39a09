"""Groups of near-copy images, which splits and intervals keep together."""

import re
from pathlib import Path
from typing import Any

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats.table import Distinct, ImageEntry, as_key, as_name, stem

DEFAULT_FIELD = "video_id"
# Roboflow calls a picture's copies cat_jpg.rf.3f9a, and a video's frames clip_mp4-0012_jpg.rf.3f9a.
ROBOFLOW_COPY = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+", re.IGNORECASE)
ROBOFLOW_FRAME = re.compile(r"(?<=_(mp4|mov|avi|mkv))-\d+$", re.IGNORECASE)
FEWEST_VIDEOS = 6  # fewer cannot be split, so their frames are grouped by layout alone
AUGMENTED_MARK = re.compile(
    r"([-_. ]+(aug|augmented|copy|[hv]?flip|flipped|mirrored|rot|rotated)([-_ ]?\d+)?)+$",
    re.IGNORECASE,
)


def find_groups(path: Path, images: list[ImageEntry], group: str | None) -> Array:
    """(I,) group numbers, from an image field or a file-name pattern. The rest stand alone."""
    name = group or DEFAULT_FIELD
    marks = group_marks(path, images, group)
    if not group and (originals := _originals(images)):
        name = f"{name} and file name" if any(marks) else "file name"
        marks = [
            mark if mark not in (None, "") else own
            for mark, own in zip(marks, originals, strict=True)
        ]
    distinct = Distinct()
    groups = distinct.places(
        (place,) if mark in (None, "") else as_key(str(mark)) for place, mark in enumerate(marks)
    )
    if len(distinct) < len(images) or group:
        formed = "1 group" if len(distinct) == 1 else f"{len(distinct):,} groups"
        say(f"{path}: {len(images):,} images form {formed} by {name}")
    return groups


def group_marks(path: Path, images: list[ImageEntry], group: str | None) -> list[Any]:
    """What each image's field, or the pattern in its name, says. None where it says nothing."""
    marks = [image.fields.get(group or DEFAULT_FIELD) for image in images]
    return _captures(path, images, group) if group and all(m is None for m in marks) else marks


def _originals(images: list[ImageEntry]) -> list[str | None] | None:
    """What each copy was made from, and each original's own name; None if there is no copy."""
    stems = [stem(image.file_name) for image in images]
    plain = [ROBOFLOW_COPY.sub("", name) if ".rf." in name else name for name in stems]
    videos = [ROBOFLOW_FRAME.sub("", name) for name in plain]
    if len(set(videos)) >= FEWEST_VIDEOS:
        plain = videos
    known, bare = set(plain), [AUGMENTED_MARK.sub("", name) for name in plain]
    # Such a mark may mean something else, as in 2019_aug_01, so its original must be there too.
    sources = [short if short in known else name for short, name in zip(bare, plain, strict=True)]
    copied = {source for source, name in zip(sources, stems, strict=True) if source != name}
    return [source if source in copied else None for source in sources] if copied else None


def _captures(path: Path, images: list[ImageEntry], group: str) -> list[str | None]:
    problem = f"{path}: no image has the field {group!r}, and as a pattern for file names it"
    try:
        pattern = re.compile(group)
    except re.error as error:
        raise InputError(f"{problem} is not valid: {error}") from None
    if not pattern.groups:
        raise InputError(f"{problem} has no (group) to take")
    matches = [pattern.search(as_name(image.file_name)) for image in images]
    if images and not any(matches):
        raise InputError(f"{problem} matches none, such as {images[0]}")
    return [match[1] if match else None for match in matches]
