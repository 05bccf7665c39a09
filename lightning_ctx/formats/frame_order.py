"""Which video each image is a frame of, and its place there: by `frame_id`, or by its name."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Array, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats.groups import group_marks
from lightning_ctx.formats.table import ImageEntry, as_key, as_name, stem

FRAME_FIELD = "frame_id"
MOST_FRAMES = 2**31 - 1  # of a video: two years at 30 a second
LONGEST_PAUSE = 1_000  # frames. No model reads so far, so a longer one counts as this
SHORTEST_CLIP = 5  # frames. A number that counts to less is rather a camera's
_DIGITS = re.compile(r"(?<![0-9])[0-9]{1,18}(?![0-9])")
_ROBOFLOW_HASH = re.compile(r"\.rf\.\w+$")


class UnorderedError(InputError):
    """Nothing says in which order the images were taken."""


@dataclass(frozen=True)
class FrameName:
    """`night/clip_0012.jpg` in parts: `night/clip_`, `0012` and `.jpg`."""

    before: str
    digits: str
    after: str

    @property
    def number(self) -> int:
        return int(self.digits)

    @property
    def series(self) -> str:
        """What the names of one video's frames share."""
        return f"{self.before}#{_without_extensions(self.after)}"

    def with_digits(self, digits: str) -> str:
        return f"{self.before}{digits}{self.after}"

    def with_number(self, number: int) -> str:
        """Padded with zeros, if this name is."""
        return self.with_digits(str(number).zfill(len(self.digits) if self.digits[0] == "0" else 0))


@lru_cache(maxsize=64)  # a set's names have few endings
def _without_extensions(ending: str) -> str:
    return stem(_ROBOFLOW_HASH.sub("", stem(f"#{ending}")))[1:]


def frame_names(images: list[ImageEntry]) -> list[FrameName | None]:
    """The frame's number is the last in a name, unless that hardly counts, as in `0012_cam2`."""
    names = [as_name(image.file_name or _name_in_id(image)) for image in images]
    last = [_parted(name, -1) for name in names]
    if _frames_a_series(last) >= SHORTEST_CLIP:
        return last
    earlier = [_parted(name, -2) for name in names]
    return earlier if _frames_a_series(earlier) >= SHORTEST_CLIP else last


def _name_in_id(image: ImageEntry) -> str:
    return image.id if isinstance(image.id, str) and not image.id.isdigit() else ""


def _parted(name: str, which: int) -> FrameName | None:
    start = name.rfind("/") + 1
    end = start + len(_ROBOFLOW_HASH.sub("", stem(name)))
    runs = list(_DIGITS.finditer(name, start, end))
    if len(runs) < -which:
        return None
    return FrameName(name[: runs[which].start()], runs[which][0], name[runs[which].end() :])


def _frames_a_series(names: list[FrameName | None]) -> float:
    return len(names) / max(len({name.series if name else id for id, name in enumerate(names)}), 1)


def frame_id(path: Path, image: ImageEntry) -> int | None:
    given = image.fields.get(FRAME_FIELD)
    if given is None:
        return None
    number = as_key(str(given))
    if not isinstance(number, int) or not 0 <= number <= MOST_FRAMES:
        raise InputError(
            f"{path}: image {image} has the {FRAME_FIELD} {str(given)[:40]}, where a whole number "
            f"from 0 to {MOST_FRAMES:,} belongs"
        )
    return number


def videos(path: Path, images: list[ImageEntry], group: str | None) -> list[dict[int, int]]:
    """For each video, {a frame's number: its place in `images`}, ascending.

    An image without a number is a video of its own.
    """
    names, ids = frame_names(images), [frame_id(path, image) for image in images]
    by_series = _frames_a_series(names) > 1
    members: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, mark in enumerate(group_marks(path, images, group)):
        name = names[place]
        if mark not in (None, ""):
            members["marked", as_key(str(mark))].append(place)
        elif name and (by_series or ids[place] is None):
            members["series", name.series].append(place)
        else:
            members["folder", as_name(images[place].file_name).rpartition("/")[0]].append(place)

    found: list[dict[int, int]] = []
    for places in members.values():
        by_id = all(ids[place] is not None for place in places)
        numbered: dict[int, int] = {}
        for place in places:
            name = names[place]
            number = ids[place] if by_id else name.number if name else None
            if number is None:
                found.append({0: place})
            elif numbered.setdefault(number, place) != place:
                raise (InputError if by_id else UnorderedError)(
                    f"{path}: {images[numbered[number]]} and {images[place]} are both frame "
                    f"{number} of one video; a video_id or --group tells videos apart"
                )
        found += [dict(sorted(numbered.items()))] if numbered else []
    if 2 * sum(len(video) == 1 for video in found) > len(images) and None in ids:
        raise UnorderedError(
            f"{path}: the images have no order: no {FRAME_FIELD}, and no numbered names such as "
            "clip_9.jpg and clip_10.jpg"
        )
    return found


def usual_step(numbers: Array) -> int:
    """Between ascending frame numbers: 5 where every fifth frame was saved."""
    steps, counts = np.unique(np.diff(numbers), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 1


def in_order(path: Path, images: Images, entries: list[ImageEntry], group: str | None) -> Images:
    """`images` with their videos as groups, and their frames. `entries` has one for each."""
    groups, frames = np.zeros((2, len(images)), np.int64)
    for video, numbered in enumerate(videos(path, entries, group)):
        numbers, places = np.array(list(numbered)), list(numbered.values())
        steps = np.rint(np.diff(numbers) / usual_step(numbers)).clip(1, LONGEST_PAUSE)
        groups[places], frames[places] = video, np.append(0, np.cumsum(steps))
    if frames.max(initial=0) > MOST_FRAMES:
        raise InputError(f"{path}: a video is longer than the limit of {MOST_FRAMES:,} frames")
    return replace(images, groups=groups, frames=frames)


def describe(frames: Images) -> str:
    videos = len(np.unique(frames.groups))
    return f"{len(frames):,} frames of {videos:,} {'video' if videos == 1 else 'videos'}"
