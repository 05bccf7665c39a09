"""A row's members: the boxes of the same object from other sources, or from other frames.

Each row has M slots, one for each source or each step in time. `Detections.members` is
(N, M, 6) float32, with the fields below. An empty slot is all zeros.
"""

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.geometry import to_corners

PRESENT, SCORE = 0, 1
OFFSETS = slice(2, 6)  # from the row's left, top, right and bottom, in its widths and heights
FIELDS = 6
FARTHEST = 4.0  # box sizes; a box without area would otherwise give no bound


def as_members(boxes: Array, chosen: Array, member_boxes: Array, member_scores: Array) -> Array:
    """The column for rows with these xywh `boxes`. `chosen` (N, M) is -1 for an empty slot."""
    row, slot = np.nonzero(chosen >= 0)
    member = chosen[row, slot]
    extent = np.tile(boxes[:, 2:], 2).clip(min=1)
    offsets = (to_corners(member_boxes)[member] - to_corners(boxes)[row]) / extent[row]
    filled = np.empty((len(row), FIELDS), np.float32)
    filled[:, PRESENT], filled[:, SCORE] = 1, member_scores[member]
    filled[:, OFFSETS] = offsets.clip(-FARTHEST, FARTHEST)
    members = np.zeros((*chosen.shape, FIELDS), np.float32)
    members[row, slot] = filled
    return members


def lowest_scores(members: Array) -> Array:
    """(N,) of each row's members: a hint of where the detector's output was cut."""
    return members[..., SCORE].min(axis=1, where=members[..., PRESENT] > 0, initial=1)
