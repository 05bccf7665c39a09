"""Link each frame's rows to the tracks of the frames before it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import overlapping_pairs
from lightning_ctx.linking.pairing import pair_off, with_new_numbers

LEAST_IOU = 0.3  # with a track's last box, or with where its velocity takes that
LONGEST_GAP = 8  # frames in which a track may be missed
INERTIA = 0.5  # the share of a track's velocity that a new box leaves standing
FADING = 0.8  # of a track's score for each frame that passes, so that a fresher one goes first


class Tracks(NamedTuple):
    """The latest row of each track that may yet go on."""

    ids: Array
    cells: Array
    frames: Array
    boxes: Array  # (T, 4) xywh
    velocities: Array  # (T, 4) a frame
    scores: Array


class Tracker:
    """Keeps only the tracks that may yet go on, so its memory does not grow with the frames.

    Example:
        tracker = Tracker()
        track_ids = tracker.step(frame=0, boxes=boxes, cells=labels, scores=scores)
    """

    def __init__(self) -> None:
        whole, boxes = np.empty(0, np.int64), np.empty((0, 4))
        self.tracks, self.started = Tracks(whole, whole, whole, boxes, boxes, np.empty(0)), 0

    def step(self, frame: int, boxes: Array, cells: Array, scores: Array) -> Array:
        """(N,) each row's track. Frames must rise. A row joins only a track of its own cell."""
        tracks = self.tracks
        elapsed = frame - tracks.frames
        predicted = tracks.boxes + tracks.velocities * elapsed[:, None]
        cells_in_reach = np.where(elapsed <= LONGEST_GAP + 1, tracks.cells, -1)
        guesses = np.concatenate([tracks.boxes, predicted])
        guess_cells = np.concatenate([cells_in_reach, cells_in_reach])
        pairs = overlapping_pairs(boxes, cells, guesses, guess_cells, LEAST_IOU)
        pairs = replace(pairs, object=pairs.object % max(len(elapsed), 1))
        pairs = pair_off(pairs, scores, tracks.scores * FADING**elapsed)

        row, track = pairs.row, pairs.object
        ids = with_new_numbers(pairs, tracks.ids[track], len(boxes), self.started)
        self.started += len(boxes) - len(row)
        measured = (boxes[row] - tracks.boxes[track]) / elapsed[track, None]
        earlier, velocities = tracks.velocities[track], np.zeros_like(boxes)
        inertia = INERTIA * earlier.any(axis=1, keepdims=True)  # a new track has no velocity yet
        velocities[row] = measured + inertia * (earlier - measured)

        waiting = elapsed <= LONGEST_GAP
        waiting[track] = False
        latest = Tracks(ids, cells, np.full(len(ids), frame), boxes, velocities, scores)
        columns = zip(latest, tracks, strict=True)
        self.tracks = Tracks(*(np.concatenate([new, old[waiting]]) for new, old in columns))
        return ids


def find_tracks(rows: Detections) -> Array:
    """(N,) each row's track. The videos advance together, which takes fewer steps."""
    images = rows.images
    assert images.frames is not None
    frames = images.frames[rows.image]
    cells = images.groups[rows.image] * len(rows.classes) + rows.label
    order = rows.ranking()  # so that the order of a file's rows plays no part
    order = order[np.argsort(frames[order], kind="stable")]
    tracker, ids = Tracker(), np.empty(len(rows), np.int64)
    for its in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1) if len(rows) else ():
        ids[its] = tracker.step(frames[its[0]], rows.boxes[its], cells[its], rows.scores[its])
    return ids
