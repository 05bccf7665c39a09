"""Overlaps of xywh boxes, in NumPy. The batched torch forms are in `networks/geometry.py`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, expand_ranges

PAIRS_AT_ONCE = 1 << 15  # their columns stay in the CPU's cache


def to_corners(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def from_corners(corners: Array) -> Array:
    return np.concatenate([corners[..., :2], corners[..., 2:] - corners[..., :2]], axis=-1)


def to_centres(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2] + boxes[..., 2:] / 2, boxes[..., 2:]], axis=-1)


def from_centres(boxes: Array) -> Array:
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., 2:]], axis=-1)


def iou(boxes: Array, others: Array, crowd: Array | bool = False) -> Array:
    """IoU of boxes that broadcast. Against a crowd it is the share of the box inside the crowd."""
    x, y, w, h = (boxes[..., column] for column in range(4))
    other_x, other_y, other_w, other_h = (others[..., column] for column in range(4))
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

    def take(self, index: Array) -> Overlaps:
        return Overlaps(self.row[index], self.object[index], self.iou[index])

    def one_to_one(self, merit: Array) -> Overlaps:
        """The pairs that stand when the best one of a free row and a free object is taken in turn.

        Of pairs with equal `merit`, the earlier one goes first.
        """
        order = np.argsort(-merit, kind="stable")
        row, target = self.row[order], self.object[order]
        rows, objects = row.max(initial=0) + 1, target.max(initial=0) + 1
        left, taken = np.arange(len(order)), np.zeros(len(order), bool)
        while len(left):
            # A pair that is the best of both its row and its object would win in any order.
            best_of_row, best_of_object = np.full(rows, len(order)), np.full(objects, len(order))
            np.minimum.at(best_of_row, row[left], left)
            np.minimum.at(best_of_object, target[left], left)
            rivals = best_of_row[row[left]], best_of_object[target[left]]
            taken[left[(rivals[0] == left) & (rivals[1] == left)]] = True
            left = left[~(taken[rivals[0]] | taken[rivals[1]])]
        return self.take(np.sort(order[taken]))

    def best(self, rows: int) -> tuple[Array, Array]:
        """Each row's most overlapped object (-1 for none), and that IoU: (rows,) each."""
        order = np.argsort(self.iou, kind="stable")
        winner = np.full(rows, -1)
        np.maximum.at(winner, self.row[order], np.arange(len(order)))
        return np.append(self.object[order], -1)[winner], np.append(self.iou[order], 0.0)[winner]


def overlaps(boxes: Boxes, objects: Boxes, least: float, same_class: bool) -> Overlaps:
    """Every pair of a box and an object of its image with an IoU of `least` or more."""

    def cells(rows: Boxes) -> Array:
        return rows.image * len(rows.classes) + rows.label if same_class else rows.image

    crowd = objects.crowd if isinstance(objects, Annotations) else None
    return overlapping_pairs(boxes.boxes, cells(boxes), objects.boxes, cells(objects), least, crowd)


def overlapping_pairs(
    boxes: Array,
    cells: Array,
    objects: Array,
    object_cells: Array,
    least: float,
    crowd: Array | None = None,
) -> Overlaps:
    """The same for plain columns: only a box and an object of equal cell are compared."""
    found = []
    left, right = boxes[:, 0].copy(), boxes[:, 0] + boxes[:, 2]
    object_left, object_right = objects[:, 0].copy(), objects[:, 0] + objects[:, 2]
    for row, target in _candidates(cells, object_cells):
        if least > 0:  # most pairs lie side by side, which takes little to see
            meet = np.flatnonzero(
                (left[row] < object_right[target]) & (object_left[target] < right[row])
            )
            row, target = row[meet], target[meet]
        on_crowd = False if crowd is None else crowd[target]
        overlap = iou(boxes.take(row, axis=0), objects.take(target, axis=0), on_crowd)
        near = overlap >= least
        found.append((row[near], target[near], overlap[near]))
    return Overlaps(*(np.concatenate(column) for column in zip(*found, strict=True)))


def _candidates(cells: Array, object_cells: Array) -> Iterator[tuple[Array, Array]]:
    if len(cells) * len(object_cells) <= PAIRS_AT_ONCE:  # one frame, say
        yield np.divmod(np.flatnonzero(cells[:, None] == object_cells), max(len(object_cells), 1))
        return
    order = np.argsort(object_cells, kind="stable")
    sorted_cells = object_cells[order]
    starts = np.searchsorted(sorted_cells, cells)
    counts = np.searchsorted(sorted_cells, cells, side="right") - starts
    cuts = np.searchsorted(np.cumsum(counts), np.arange(PAIRS_AT_ONCE, counts.sum(), PAIRS_AT_ONCE))
    for rows in np.split(np.arange(len(cells)), cuts):
        yield np.repeat(rows, counts[rows]), order[expand_ranges(starts[rows], counts[rows])]
