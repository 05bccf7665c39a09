"""Overlaps of xywh boxes, in NumPy. The batched torch forms are in `networks/geometry.py`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, expand_ranges

PAIRS_AT_ONCE = 1 << 20


def to_corners(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def from_corners(corners: Array) -> Array:
    return np.concatenate([corners[..., :2], corners[..., 2:] - corners[..., :2]], axis=-1)


def from_centres(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., 2:]], axis=-1)


def iou(boxes: Array, others: Array, crowd: Array | bool = False) -> Array:
    """IoU of boxes that broadcast. Against a crowd it is the share of the box inside the crowd."""
    x, y, w, h = np.moveaxis(boxes, -1, 0)
    other_x, other_y, other_w, other_h = np.moveaxis(others, -1, 0)
    width = np.minimum(x + w, other_x + other_w) - np.maximum(x, other_x)
    height = np.minimum(y + h, other_y + other_h) - np.maximum(y, other_y)
    shared = np.maximum(width, 0.0) * np.maximum(height, 0.0)
    union = np.where(crowd, w * h, w * h + other_w * other_h - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


@dataclass(frozen=True)
class Overlaps:
    """Pairs of a box and an object on its image, in ascending order of `row`, then `object`."""

    row: Array  # (P,)
    object: Array  # (P,) row of the annotations
    iou: Array  # (P,)

    def take(self, index: Array) -> "Overlaps":
        return Overlaps(self.row[index], self.object[index], self.iou[index])

    def best(self, rows: int) -> tuple[Array, Array]:
        """Each row's most overlapped object (-1 for none), and that IoU: (rows,) each."""
        order = np.argsort(self.iou, kind="stable")
        winner = np.full(rows, -1)
        np.maximum.at(winner, self.row[order], np.arange(len(order)))
        return np.append(self.object[order], -1)[winner], np.append(self.iou[order], 0.0)[winner]


def overlaps(boxes: Boxes, annotations: Annotations, least: float, same_class: bool) -> Overlaps:
    """Every pair of a box and an object with an IoU of `least` or more."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    for row, target in _candidates(boxes, annotations, same_class):
        overlap = iou(boxes.boxes[row], annotations.boxes[target], annotations.crowd[target])
        near = overlap >= least
        found.append((row[near], target[near], overlap[near]))
    return Overlaps(*(np.concatenate(column) for column in zip(*found, strict=True)))


def _candidates(
    boxes: Boxes, annotations: Annotations, same_class: bool
) -> Iterator[tuple[Array, Array]]:
    def cell(rows: Boxes) -> Array:
        return rows.image * len(rows.classes) + rows.label if same_class else rows.image

    order = np.argsort(cell(annotations), kind="stable")
    cells, wanted = cell(annotations)[order], cell(boxes)
    starts = np.searchsorted(cells, wanted)
    counts = np.searchsorted(cells, wanted, side="right") - starts
    cuts = np.searchsorted(np.cumsum(counts), np.arange(PAIRS_AT_ONCE, counts.sum(), PAIRS_AT_ONCE))
    for rows in np.split(np.arange(len(boxes)), cuts):
        yield np.repeat(rows, counts[rows]), order[expand_ranges(starts[rows], counts[rows])]
