"""Video: a row's members are the boxes of its track in nearby frames."""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections, Images, expand_ranges
from lightning_ctx.core.members import PRESENT, as_members
from lightning_ctx.linking.tracker import LONGEST_GAP, find_tracks

REACH = (1, 2, 3, 5, 8, 13)  # frames from a row to its members
OWN_SLOT, PREVIOUS_SLOT = 0, 1
EXTENSION = 2  # frames by which a track is carried on past each of its ends
SLOPE_ROWS = 4  # at an end, from which its velocity is taken
# An added row starts with a share of its track's score; past an end, divided by the distance.
GAP_SHARE, END_SHARE = 0.5, 0.3
FRAME_BITS = 32


@dataclass(frozen=True)
class Video:
    """How a model reads frames."""

    live: bool  # only the past
    least_continuity: float = 0.0  # frames under this are left as they are; see continuity.py

    @property
    def steps(self) -> tuple[int, ...]:
        """For each slot, its frame less the row's."""
        return (0, *(-step for step in REACH), *(() if self.live else REACH))


def link_frames(rows: Detections, video: Video) -> Detections:
    """The same rows with their members. Unless live, rows for what tracks missed follow them.

    `rows.images` gives each frame's video in `groups` and its place in `frames`.
    """
    rows = replace(rows, class_scores=None)
    assert rows.images.frames is not None
    keys = time_keys(find_tracks(rows), rows.images.frames[rows.image])
    order = np.argsort(keys)
    pool, pool_keys = rows.take(order), keys[order]
    if not video.live:
        for added, added_keys in (_gap_rows(pool, pool_keys), _end_rows(pool, pool_keys)):
            exists = added.image >= 0  # the video may have ended, or a frame have been dropped
            rows, keys = rows.followed_by(added.take(exists)), np.append(keys, added_keys[exists])
    chosen = places_of(keys[:, None] + np.array(video.steps), pool_keys)
    return replace(rows, members=as_members(rows.boxes, chosen, pool.boxes, pool.scores))


def is_added(linked: Detections) -> Array:
    """(N,) bool: rows that the detector did not give."""
    assert linked.members is not None
    return linked.members[:, OWN_SLOT, PRESENT] == 0


def time_keys(owners: Array, frames: Array) -> Array:
    """One number for a track, or a video, at a frame. Adding to it moves in time."""
    return (owners << FRAME_BITS) + frames


def places_of(wanted: Array, sorted_keys: Array) -> Array:
    """The place of each wanted key, or -1."""
    places = np.searchsorted(sorted_keys, wanted)
    return np.where(np.append(sorted_keys, np.iinfo(np.int64).max)[places] == wanted, places, -1)


def frames_after(images: Images, image: Array, steps: Array) -> Array:
    """The image that comes so many frames after each given one in its video, or -1."""
    assert images.frames is not None
    keys = time_keys(images.groups, images.frames)
    order = np.argsort(keys)
    return np.append(order, -1)[places_of(keys[image] + steps, keys[order])]


def _gap_rows(tracks: Detections, keys: Array) -> tuple[Detections, Array]:
    """A row on the straight line across each gap, and its key. `keys` ascend."""
    distances = np.diff(keys)
    missed = np.where(distances <= LONGEST_GAP + 1, distances - 1, 0)
    before = np.repeat(np.arange(len(missed)), missed)
    steps = expand_ranges(np.ones_like(missed), missed)
    start, end = tracks.take(before), tracks.take(before + 1)
    rows = replace(
        start,
        image=frames_after(tracks.images, start.image, steps),
        boxes=start.boxes + (steps / distances[before])[:, None] * (end.boxes - start.boxes),
        scores=GAP_SHARE * np.minimum(start.scores, end.scores),
    )
    return rows, keys[before] + steps


def _end_rows(tracks: Detections, keys: Array) -> tuple[Detections, Array]:
    """Rows that carry each track of two or more rows on at its velocity, and their keys."""
    _, first, lengths = np.unique(keys >> FRAME_BITS, return_index=True, return_counts=True)
    first, lengths = first[lengths > 1], lengths[lengths > 1]
    last, span = first + lengths - 1, np.minimum(lengths - 1, SLOPE_ROWS)
    ends = np.repeat(np.append(first, last), EXTENSION)
    inner = np.repeat(np.append(first + span, last - span), EXTENSION)
    distances = np.tile(np.arange(1, EXTENSION + 1), 2 * len(first))
    steps, rows = distances * np.sign(ends - inner), tracks.take(ends)
    velocities = (rows.boxes - tracks.boxes[inner]) / (keys[ends] - keys[inner])[:, None]
    boxes = rows.boxes + steps[:, None] * velocities
    boxes[:, 2:] = boxes[:, 2:].clip(min=1)
    image = frames_after(tracks.images, rows.image, steps)
    scores = END_SHARE * rows.scores / distances
    return replace(rows, image=image, boxes=boxes, scores=scores), keys[ends] + steps
