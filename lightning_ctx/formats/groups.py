"""Groups of near-copy images, which splits and intervals keep together."""

import re
from pathlib import Path
from typing import Any

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.formats.table import Distinct, ImageEntry, as_key, as_name

DEFAULT_FIELD = "video_id"


def find_groups(path: Path, images: list[ImageEntry], group: str | None) -> Array:
    """(I,) group numbers, from an image field or a file-name pattern. The rest stand alone."""
    name = group or DEFAULT_FIELD
    marks: list[Any] = [image.fields.get(name) for image in images]
    if group and all(mark is None for mark in marks):
        marks = _captures(path, images, group)
    distinct = Distinct()
    groups = distinct.places(
        (place,) if mark in (None, "") else as_key(str(mark)) for place, mark in enumerate(marks)
    )
    if len(distinct) < len(images) or group:
        say(f"{path}: {len(images):,} images form {len(distinct):,} groups by {name}")
    return groups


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
