"""`link_frames` and `continuity` for live video, a frame at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.members import as_members
from lightning_ctx.linking.continuity import WINDOW, agreement_sums, continuity_of
from lightning_ctx.linking.frames import Video, places_of, time_keys
from lightning_ctx.linking.tracker import Tracker


class Recent(NamedTuple):
    """The rows that may yet be members, in ascending order of key."""

    keys: Array
    frames: Array
    boxes: Array
    scores: Array


class Past:
    """What one camera has seen, as far back as a row's members reach.

    Example:
        past = Past(card.video)
        linked, continuity = past.link(frame=0, rows=rows)
    """

    def __init__(self, video: Video) -> None:
        self.steps, self.tracker = np.array(video.steps), Tracker()
        self.reach = -min(video.steps)
        whole = np.empty(0, np.int64)
        self.recent = Recent(whole, whole, np.empty((0, 4)), np.empty(0))
        # A ring of the window's frames, and their `agreement_sums`.
        self.frames, self.sums = np.zeros(WINDOW + 1, np.int64), np.zeros((WINDOW + 1, 2))

    def link(self, frame: int, rows: Detections) -> tuple[Detections, Array]:
        """One frame's rows with their members, and its continuity (1,). Frames must rise."""
        order, tracks = rows.ranking(), np.empty(len(rows), np.int64)
        ranked = rows.boxes[order], rows.label[order], rows.scores[order]
        tracks[order] = self.tracker.step(frame, *ranked)
        keys = time_keys(tracks, np.full(len(rows), frame))
        self._remember(Recent(keys, np.full(len(rows), frame), rows.boxes, rows.scores), frame)

        chosen = places_of(keys[:, None] + self.steps, self.recent.keys)
        members = as_members(rows.boxes, chosen, self.recent.boxes, self.recent.scores)
        linked = replace(rows, members=members)
        slot = frame % len(self.frames)
        self.frames[slot], self.sums[slot] = frame, agreement_sums(linked)[0]
        return linked, continuity_of((self.frames >= frame - WINDOW)[None] @ self.sums)

    def _remember(self, new: Recent, frame: int) -> None:
        rows = Recent(*map(np.concatenate, zip(self.recent, new, strict=True)))
        kept = np.flatnonzero(rows.frames >= frame - self.reach)
        kept = kept[np.argsort(rows.keys[kept], kind="stable")]
        self.recent = Recent(*(column.take(kept, axis=0) for column in rows))
